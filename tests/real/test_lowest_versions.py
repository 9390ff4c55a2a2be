"""The main job on the lowest versions that pyproject.toml allows."""

import pytest
from llama import CACHE
from suite import ROOT


@pytest.mark.fresh_interpreter
def test_a_run_its_audit_and_its_report_work(evals, provider):
    def proctor(*arguments):
        return evals.pytester.run(CACHE / "lowest" / "bin" / "proctor", *arguments).ret

    listed = evals.pytester.run(CACHE / "lowest" / "bin" / "pip", "list", "--editable")
    assert str(ROOT) in listed.stdout.str()
    flags = evals.arguments("-k", "mmmu_pro or hle or imo", "--data=sample", "--min-accuracy=0")
    assert proctor("run", *flags, "-n2") == 0
    assert {record["score_status"] for record in evals.records()} == {"valid_scored"}
    assert proctor("audit", "run") == 0
    assert proctor("report", "run", "--html=page.html", "--parquet=rows.parquet") == 0
