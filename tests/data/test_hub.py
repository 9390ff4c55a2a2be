"""The hub's clients read their settings once, so each load here has a process of its own."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from rows_for_tests import load, png, vision_row, write_parquet
from stand_in_hub import TOKEN, Repo, StandInHub

from proctor import DataError
from proctor.toolkit import download

CARD = b"""---
configs:
- config_name: standard (10 options)
  data_files:
  - split: test
    path: standard (10 options)/test-*
- config_name: vision
  data_files:
  - split: test
    path: vision/test-*
---
"""
LOAD = """
import json, sys
from proctor import DataError
from proctor import Options
from proctor.core import registry
if "zipped" in sys.argv[2]:
    import datasets
    datasets.config.USE_PARQUET_EXPORT = False  # Or it asks a second host, the dataset viewer.
try:
    (dataset,) = registry.load("benchmarks", sys.argv[1])().load(sys.argv[2] or None, Options())
    found = {name: getattr(dataset.info, name) for name in ("source", "revision", "warnings")}
    found["ids"] = list(dataset.ids.values())
    found["images"] = [a.read().hex() for a in dataset.task(0).attachments]
except DataError as error:
    found = {"error": str(error)}
print(json.dumps(found))
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    with StandInHub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")

        def parquet(rows):
            return write_parquet(tmp_path / "scratch.parquet", rows).read_bytes()

        server.repos["MMMU/MMMU_Pro"] = Repo(
            {
                "README.md": CARD,
                "standard (10 options)/test-00000-of-00001.parquet": b"not wanted",
                "vision/test-00000-of-00002.parquet": parquet([vision_row(0)]),
                "vision/test-00001-of-00002.parquet": parquet([vision_row(1)]),
            }
        )
        row = {"id": "a", "question": "?", "image": "", "answer": "A"}
        server.repos["cais/hle"] = Repo(
            {
                "data/test-00000-of-00001.parquet": parquet(
                    [row | {"answer_type": "multipleChoice"}]
                )
            },
            gated=True,
        )
        yield server


def loaded(benchmark, source="", **environment):
    command = [sys.executable, "-c", LOAD, benchmark, source]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def test_only_the_chosen_config_is_downloaded_and_only_once(hub, tmp_path):
    repo = hub.repos["MMMU/MMMU_Pro"]
    first = loaded("mmmu_pro")
    assert first == {
        "source": "MMMU/MMMU_Pro",
        "revision": repo.commit,
        "warnings": [
            f"The pinned revision 563f3e84bb3b of MMMU/MMMU_Pro cannot be had, "
            f"so this is {repo.commit}."
        ],
        "ids": ["mmmu_pro_test_Art_0", "mmmu_pro_test_Art_1"],
        "images": [png(0).hex()],
    }
    assert loaded("mmmu_pro", f"MMMU/MMMU_Pro@{repo.commit}") == first | {"warnings": []}
    assert loaded("mmmu_pro", HF_HUB_OFFLINE="1") == first
    assert sorted(hub.downloads) == [name for name in repo.files if "standard" not in name]

    info = load("mmmu_pro", tmp_path / "hf" / "hub" / "datasets--MMMU--MMMU_Pro").info
    assert (info.source, info.revision) == ("MMMU/MMMU_Pro", repo.commit)

    hub.down = True
    assert "(HTTP 503), so the cached revision" in loaded("mmmu_pro")["warnings"][0]


def test_offline_a_revision_is_found_by_its_commit_and_no_other_stands_in(hub):
    first = loaded("mmmu_pro", "MMMU/MMMU_Pro")
    commit = first["revision"]
    assert loaded("mmmu_pro", f"MMMU/MMMU_Pro@{commit[:8]}", HF_HUB_OFFLINE="1") == first
    assert "in offline mode" in loaded("mmmu_pro", "MMMU/MMMU_Pro@v9", HF_HUB_OFFLINE="1")["error"]


def test_a_gated_dataset_says_how_to_get_a_token_and_a_cached_copy_needs_none(hub):
    assert "settings/tokens, and set HF_TOKEN" in loaded("hle")["error"]
    first = loaded("hle", HF_TOKEN=TOKEN)
    assert loaded("hle") == first
    assert first["ids"] == ["hle_0"]

    hub.repos["cais/hle"].files["README.md"] = b"A new revision."
    stale = loaded("hle")
    assert stale["revision"] == first["revision"] != hub.repos["cais/hle"].commit
    assert "gated and no token is set" in stale["warnings"][0]


def test_what_cannot_be_had_is_explained(hub):
    assert "neither a path here nor a dataset" in loaded("custom", "some/typo")["error"]
    assert "no such revision" in loaded("mmmu_pro", "MMMU/MMMU_Pro@v9")["error"]
    assert "in offline mode" in loaded("mmmu_pro", HF_HUB_OFFLINE="1")["error"]


def test_a_hub_dataset_may_keep_its_images_beside_its_rows(hub):
    rows = b"file_name,question,answer\npictures/1.png,?,a\n"
    hub.repos["me/quiz"] = Repo({"test/metadata.csv": rows, "test/pictures/1.png": png(1)})
    assert loaded("custom", "me/quiz")["images"] == [png(1).hex()]


def test_datasets_reads_other_layouts_and_its_own_cache_is_enough(hub, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("rows.jsonl", '{"id": "007", "question": "?", "answer": "a"}\n')
    hub.repos["me/zipped"] = Repo({"test.zip": archive.getvalue()})
    first = loaded("custom", "me/zipped")
    assert (first["ids"], first["revision"]) == (["007"], hub.repos["me/zipped"].commit)
    shutil.rmtree(tmp_path / "hf" / "hub")
    hub.down = True
    assert loaded("custom", "me/zipped") == first


def test_arrow_files_give_their_images_when_asked(tmp_path):
    import pyarrow as pa

    table = pa.Table.from_pylist([vision_row(0), vision_row(1)])
    (tmp_path / "state.json").write_text("{}")
    with pa.ipc.new_stream(str(tmp_path / "data-00000-of-00001.arrow"), table.schema) as writer:
        writer.write(table)
    assert load("mmmu_pro", tmp_path).task(1).attachments[0].read() == png(1)


def test_selecting_one_benchmark_leaves_the_others_alone(evals, hub):
    evals.provider.script = lambda request: "Answer: A"
    evals.run("-k", "mmmu_pro", "-n", "2").assert_outcomes(passed=1, failed=1)
    assert not any(name.startswith("data/") for name in hub.downloads)
    (manifest,) = evals.run_dir.glob("*/run_manifest.json")
    dataset = json.loads(manifest.read_text())["dataset"]
    assert dataset["revision"] == hub.repos["MMMU/MMMU_Pro"].commit
    assert {png(0), png(1)} <= {image for r in evals.provider.requests for image in r.images}


def test_a_benchmark_reads_its_pinned_revision_and_a_run_resumes_on_its_own(evals, hub):
    repo = hub.repos["MMMU/MMMU_Pro"]
    evals.run("-k", "mmmu_pro").stdout.fnmatch_lines([f"*data revision {repo.commit[:12]}*"])
    repo.pinned = "563f3e84bb3b90893083a1f039cfa13077f2302b"
    assert (loaded("mmmu_pro")["revision"], loaded("mmmu_pro")["warnings"]) == (repo.pinned, [])
    before = evals.summaries()
    evals.run("-k", "mmmu_pro")
    assert evals.summaries() == before


@pytest.mark.parametrize("intact", [True, False])
def test_a_published_file_is_taken_only_with_its_hash(tmp_path, monkeypatch, intact):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    (file := tmp_path / "rows.csv").write_bytes(b"rows" if intact else b"edited")
    sha256 = hashlib.sha256(b"rows").hexdigest()
    if intact:
        assert download(file.as_uri(), sha256).read_bytes() == b"rows"
    else:
        with pytest.raises(DataError, match="not the file that was published"):
            download(file.as_uri(), sha256)


def test_a_run_of_several_sittings_is_audited_against_the_source_of_each(evals, hub):
    names = ["MathArena/hmmt_feb_2025", "MathArena/hmmt_nov_2025", "MathArena/hmmt_feb_2026"]
    for name in names:
        row = {"problem": f"How many letters has {name}?", "answer": "23"}
        hub.repos[name] = Repo({"train.jsonl": json.dumps(row).encode()})

    def proctor(*arguments):
        return evals.pytester.run(Path(sys.executable).with_name("proctor"), *arguments)

    run = ["run", "-k", "hmmt", "--model=scripted", f"--base-url={evals.provider.url}"]
    proctor(*run, "--run-id=run", "--no-preflight")
    data = [f"--data=hmmt={name}" for name in names]
    proctor("audit", "run", data[0]).stderr.fnmatch_lines(["*read from MathArena/hmmt_*Name that*"])
    assert proctor("audit", "run", "--strict", *data).ret == 0
