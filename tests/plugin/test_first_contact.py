"""What a newcomer's first commands say."""

import re

import pytest
from suite import ROOT

ROWS = "question,answer\nOne?,A\nTwo?,A\n"


def test_a_missing_endpoint_is_said_once_before_any_worker_starts(evals):
    result = evals.pytester.runpytest_subprocess(ROOT / "evals", "-k", "gpqa", "-n", "2")
    said = result.stdout.str() + result.stderr.str()
    assert (result.ret, said.count("--base-url are"), "workers" in said) == (4, 1, False)


@pytest.mark.parametrize(("typed", "meant"), [("mmmu-pro", "mmmu_pro"), ("gpqua", "gpqa")])
def test_a_misspelt_benchmark_is_named_and_nothing_is_loaded(evals, typed, meant):
    result = evals.run("-k", typed)
    result.stderr.fnmatch_lines([f"*Did you mean -k {meant}?"])


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_bare_data_goes_to_the_benchmark_that_k_names_and_resumes(evals, provider, workers):
    (evals.path / "rows.csv").write_text(ROWS)
    evals.run("-k", "custom", "--data", "rows.csv", *workers).assert_outcomes(passed=2)
    resumed = evals.pytester.runpytest_subprocess(
        ROOT / "evals", "--run-id=run", "--base-url", provider.url
    )
    resumed.assert_outcomes(passed=2)
    assert len(provider.requests) == 2


def test_bare_data_is_refused_for_two_benchmarks(evals):
    result = evals.run("-k", "custom or gpqa", "--data=rows.csv")
    result.stderr.fnmatch_lines(["*when -k names just one*"])


def test_the_count_of_collected_tests_is_the_count_of_rows(evals):
    result = evals.run("-k", "mmmu_pro", "--data=sample", "--collect-only")
    result.stdout.fnmatch_lines(["*collected 6 items"])


def test_the_help_opens_with_what_a_first_run_needs(evals):
    opening = "\n".join(evals.proctor("run", "--help").outlines[:12])
    assert [
        flag for flag in ("-k ", "--data ", "--model ", "--run-id ") if flag not in opening
    ] == []


def test_a_dry_run_estimates_the_disk_with_and_without_logprobs(evals):
    evals.quiz(100)

    def megabytes(*flags):
        said = evals.pytest("--dry-run", *flags).stdout.str()
        return float(re.search(r"grow by about ([\d.]+) MB", said)[1])

    assert megabytes() > 5 * megabytes("--no-logprobs") > 0
