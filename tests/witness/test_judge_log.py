"""A judge's calls in the wire log, from a worker that cannot reach the run's folder."""

import base64
import hashlib

import pytest
from provider import MODEL, Fail, in_turn

from proctor.core.errors import ScorerError
from proctor.core.record import Record
from proctor.options import Options
from proctor.store import wire_log
from proctor.store.artifacts import AttemptFiles
from proctor.witness.deadline import Deadline
from proctor.witness.preflight import number_picture
from proctor.witness.shared import Shared
from proctor.witness.witness import Witness

PICTURE = number_picture(7)
URL = "data:image/png;base64," + base64.b64encode(PICTURE).decode()
SHOWN = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": URL}}]}]


@pytest.fixture
def remote(provider, tmp_path):
    options = Options.of(
        model=MODEL, base_url=provider.url, judge_model="j", judge_extra_body={"max_tokens": 4000}
    )
    return Witness(options, Shared(options, tmp_path / "run"), remote=True)


async def attempted(witness, scratch, task_id="t"):
    record = Record(task_id=task_id, cell="cell", score_status="scorer_error")
    about = {"model_name": "", "system_prompt": "", "has_images": False, "needs_model": True}
    files = AttemptFiles(scratch, "cell", task_id, 0)
    async with witness.calls(record, files, Deadline(), **about) as own:
        await own.complete({"messages": [{"role": "user", "content": "Which?"}]})
    return record


async def test_a_ruling_is_paid_for_once_unless_it_cannot_be_read(provider, remote, tmp_path):
    refusal = Fail(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    provider.script = in_turn("A", refusal, "unsure", "1")
    record = await attempted(remote, tmp_path)

    async def ask():
        async with remote.judge(record, tmp_path) as judge:
            return await judge.ask(SHOWN, int)

    with pytest.raises(ScorerError, match="cannot be read"):
        await ask()
    assert await ask() == 1
    record.judge_calls = []  # As if a kill had come before the record was saved.
    assert (await ask(), len(provider.requests)) == (1, 4)
    await remote.close()

    [attempt] = wire_log.read(tmp_path / "run", record.wire_log)
    assert attempt.digest == record.wire_digest
    assert [(spent.role, spent.requests) for spent in record.spending] == [
        ("model", 1),
        ("judge", 2),
    ]
    assert attempt.calls[-1].images == [hashlib.sha256(PICTURE).hexdigest()]
    assert [file.read_bytes() for file in (tmp_path / "run/images").iterdir()] == [PICTURE]


async def test_a_judge_that_fails_its_first_rows_alike_stops_the_run(provider, remote, tmp_path):
    provider.script = lambda request: Fail(403) if request.body["model"] == "j" else "A"
    permanent = []
    for task_id in "abcde":
        async with remote.judge(await attempted(remote, tmp_path, task_id), tmp_path) as judge:
            with pytest.raises(ScorerError) as caught:
                await judge.ask(SHOWN, int)
        permanent.append(caught.value.permanent)
    assert permanent == [False] * 4 + [True]
    await remote.close()
