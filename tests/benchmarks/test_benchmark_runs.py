"""The benchmarks through pytest's command line."""

from rows_for_tests import load, png, tasks, write_jsonl

from proctor.data.images.prepare import prepare


def test_every_sample_runs_and_is_labelled_as_one(evals):
    known = [
        *tasks(load("mmmu_pro", "sample", data_config="standard10")),
        *(
            task
            for name in ("hle", "imo_answerbench", "custom")
            for task in tasks(load(name, "sample"))
        ),
    ]

    def answer(request):
        (task,) = (task for task in known if task.prompt in request.text)
        assert request.images == [prepare(image).data for image in task.attachments]
        return rf"Answer: \boxed{{{task.reference.strip('$')}}}" + "\nConfidence: 90%"

    evals.provider.script = answer
    arguments = ["--data", "sample", "--data-config", "standard (10 options)", "--no-preflight"]
    result = evals.run("-k", "not agentic", *arguments)
    result.assert_outcomes(passed=len(known))
    assert [(summary["cell"], summary["is_sample"]) for summary in evals.summaries()] == [
        (f"{name}-sample-direct_llm", True)
        for name in ("custom", "hle", "imo_answerbench", "mmmu_pro-standard10")
    ]
    assert evals.summaries()[1]["metrics"]


def test_awkward_ids_and_a_broken_image_cost_no_other_row(evals):
    ids = ["../up", "a/b", "a_b", "A_B", "con", "x" * 300, "same", "same", "题 1", "broken"]
    rows = [
        {"id": name, "question": "Colour?", "answer": "black", "image": "a.png"} for name in ids
    ]
    rows[-1]["image"] = "cut.png"
    (evals.path / "a.png").write_bytes(png(0))
    (evals.path / "cut.png").write_bytes(png(0)[:-20])
    path = write_jsonl(evals.path / "rows.jsonl", rows)
    evals.provider.script = lambda request: "Answer: Black."
    result = evals.run("-k", "custom", "--data", f"custom={path}", "--no-preflight", "-n", "2")
    result.assert_outcomes(passed=9, errors=1)
    result.stdout.fnmatch_lines(["*Some rows repeat an id*"])
    records = {record["task_id"]: record for record in evals.records()}
    assert set(records) == {*ids, "A_B-2", "same-2"} - {"A_B"}
    assert records["broken"]["metadata"]["failure_reason"] == "unreadable_image"


def test_both_settings_under_both_prompts_give_the_papers_overall_figure(evals):
    # Right at the first row of vision only when direct, and of standard only when reasoning.
    evals.provider.script = lambda request: (
        "Answer: A" if ("step by step" in request.text) == ("A. green" in request.text) else "No."
    )
    arguments = ["--data-config=vision", "--data-config=standard10", "--prompt-style=cot,direct"]
    result = evals.run(
        "-k", "mmmu_pro", "--data=sample", "--dataset-index=0,1", "--no-preflight", *arguments
    )
    result.assert_outcomes(passed=2, failed=6)
    result.stdout.fnmatch_lines(["*overall 50.0% [[]*"])
