"""`proctor audit` on a saved run that has since been spoiled in one way or another."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from provider import MODEL, Provider
from reader import seeing
from suite import ROOT, SUPPORT, strict_json

from proctor.api import gates
from proctor.cli import main
from proctor.results.summary import write_summary
from proctor.store import digest, open_cells
from proctor.witness.preflight import number_picture


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with Provider(seeing()) as provider:
        command = [sys.executable, "-m", "pytest", ROOT / "smokes", "-p", "no:cacheprovider"]
        command += ["--model", MODEL, "--base-url", provider.url, "--run-id=run", "--data=sample"]
        command += ["--runtime=host", "--harness=standins:command,standins:shrinking"]
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(SUPPORT)}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "results" / "run"


@pytest.fixture
def run(saved, tmp_path):
    """A copy, elsewhere and under another name."""
    return shutil.copytree(saved, tmp_path / "copy")


def failures(run):
    """With new summaries and a new digest, so that only the evidence can give an edit away."""
    cells = open_cells(run)
    for cell in cells:
        write_summary(cell)
    digest.seal(cells[0].run_dir)
    code = main(["audit", str(run)])
    audit = strict_json(run / "audit.json")
    assert code == (not audit["audit_passed"]) == bool(audit["audit_failure_count"])
    return {failure["check"]: failure["message"] for failure in audit["failures"]}


def first(run, pattern, harness="command"):
    return sorted(run.glob(f"*-{harness}-*/{pattern}"))[0]


def edit(run, change, harness="command", pattern="tasks/*.json"):
    file = first(run, pattern, harness)
    records = json.loads(file.read_text())
    change(records[0])
    file.write_text(json.dumps(records))


def test_a_run_and_its_cell_pass_wherever_they_are(run, capsys):
    assert failures(run) == {}
    assert "Audit passed: 6 of 6" in capsys.readouterr().out
    assert failures(first(run, "tasks").parent) == {}
    assert "Audit passed: 3 of 3" in capsys.readouterr().out


def test_output_leaves_the_run_as_it_is(run, tmp_path):
    (run / "audit.json").unlink()
    assert main(["audit", str(run), "--output", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "audit.md").is_file()
    assert not (run / "audit.json").exists()


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        lambda file: file.write_text('[{"task_id"'),
        lambda f: shutil.rmtree(f.parents[1]),
    ],
    ids=["deleted", "damaged", "whole cell"],
)
def test_a_missing_row_fails(run, spoil):
    spoil(first(run, "tasks/*.json"))
    assert list(failures(run)) == ["row_exists"]
    assert strict_json(run / "audit.json")["rows_expected"] == 6


@pytest.mark.parametrize("pattern", ["artifacts/*/logs/stdout.log", "logprobs/*.bin"])
def test_a_deleted_artifact_fails(run, pattern):
    file = first(run, pattern)
    file.unlink()
    found = failures(run)
    assert list(found) == ["artifacts_exist"]
    assert file.name in found["artifacts_exist"]


def test_an_edited_log_fails(run):
    first(run, "artifacts/*/logs/stdout.log").write_text("Answer: B")
    assert list(failures(run)) == ["artifacts_unchanged"]


def test_a_replaced_image_file_fails(run):
    proof = strict_json(first(run, "tasks/*.json"))[0]["metadata"]["image_proof"][0]
    (run / proof["path"]).write_bytes(number_picture(1234))
    assert list(failures(run)) == ["artifacts_unchanged", "image_proof"]


def test_the_proof_is_worked_out_again_from_the_stored_images(run):
    other = number_picture(1234)
    sha256 = hashlib.sha256(other).hexdigest()
    (run / "images" / f"{sha256}.png").write_bytes(other)

    def swap(record):
        record["exchanges"][0]["images"] = [sha256]
        record["artifact_manifest"]["files"][f"images/{sha256}.png"] = sha256

    edit(run, swap, "shrinking")
    found = failures(run)
    assert list(found) == ["image_proof", "images_delivered", "no_text_fallback", "calls_logged"]
    assert (
        "calls image_1 transformed, but the stored requests show it missing" in found["image_proof"]
    )


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda r: r["metadata"].update(container_engine="docker"), "container_engine"),
        (lambda r: r["metadata"].update(image_proof=[]), "images_delivered"),
        (lambda r: r["metadata"].update(image_proof=[7]), "image_proof"),
        (lambda r: r["exchanges"][0].update(fault="image_rejected"), "no_image_rejection"),
        (lambda r: r["exchanges"][0].update(completed=False), "provider_answered"),
        (lambda r: r["artifact_manifest"].update(files={}), "artifacts_saved"),
        (lambda r: r["gates"].update(mine={"status": "failed", "message": "no"}), "mine"),
    ],
)
def test_gates_run_again_whatever_the_record_says_of_them(run, change, check):
    edit(run, change)
    assert check in failures(run)


def test_a_path_outside_the_run_is_not_evidence(run):
    (run.parent / "outside").write_bytes(b"")
    empty = hashlib.sha256(b"").hexdigest()
    edit(run, lambda record: record["artifact_manifest"]["files"].update({"../outside": empty}))
    assert list(failures(run)) == ["artifacts_exist"]


def test_one_timeout_is_a_score_but_a_cell_of_them_proves_nothing(run):
    def time_out(record):
        record["metadata"].update(forfeit="timeout", failure_reason="timeout")
        verdict = {"method": "forfeit", "undecided": False}
        record.update(score=0.0, correct=False, predicted=None, score_metadata=verdict)

    one, *others = first(run, "tasks").iterdir()
    edit(run, time_out, pattern=f"tasks/{one.name}")
    assert failures(run) == {}
    for file in others:
        edit(run, time_out, pattern=f"tasks/{file.name}")
    assert list(failures(run)) == ["some_row_finished"]


def test_a_providers_words_stay_text_in_the_table(run):
    error = {"error": "<script>x</script> | [a](b)\n# \x1b[2J", "error_type": "server_error"}
    edit(run, lambda record: record.update(score_status="provider_error", error=error))
    assert "provider_error" in failures(run)
    table = (run / "audit.md").read_text()
    assert r"&lt;script&gt;x&lt;/script&gt; \| [a\](b) #" in table
    assert "\x1b" not in table


def test_a_cell_without_its_manifest_is_refused_not_skipped(run, capsys):
    first(run, "run_manifest.json").unlink()
    assert main(["audit", str(run)]) == 2
    assert "run_manifest.json" in capsys.readouterr().err


def test_a_gate_sees_the_status_that_it_saw_in_the_run(run, monkeypatch):
    seen = []

    def mine(record):
        seen.append((record.score_status, record.score))

    monkeypatch.setattr(gates, "BUILT_IN", (*gates.BUILT_IN, gates.Gate(mine)))
    edit(run, lambda record: record.update(score_status="provider_error", score=None, correct=None))
    failures(run)
    assert sorted(seen) == [("not_scored", None)] * 5 + [("provider_error", None)]
