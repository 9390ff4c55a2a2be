"""A real model behind a real server."""

import json

from llama import serving


def write_rows(evals, questions):
    rows = [
        {"id": f"q{n}", "question": text, "answer": "Paris"} for n, text in enumerate(questions)
    ]
    (evals.path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return ["-k", "custom", "--data=custom=rows.jsonl", "--prompt-style=plain"]


def test_a_prompt_past_the_context_has_no_score_and_opens_a_range(evals):
    question = "What is the capital of France? Reply in one word."
    long = [f"{'Read this line. ' * count}{question}" for count in (150, 2000)]
    rows = write_rows(evals, [question, *long])
    with serving("-np", "1") as server:
        result = evals.run(*rows, *server, "--max-tokens=32", "--concurrency=1")
    short, fits, too_long = evals.records()
    assert "Paris" in short["raw_output"]
    assert short["metadata"]["logprobs_capture_status"] == "captured"
    assert fits["gates"]["prompt_delivered"]["status"] == "passed"
    assert (too_long["score"], too_long["error"]["error_type"]) == (None, "context_overflow")
    (summary,) = evals.summaries()
    assert summary["accuracy_upper"] - summary["accuracy"] > 0.33
    result.stdout.fnmatch_lines(["*1 of 3 has no score*"])


def test_other_weights_settings_and_templates_are_noticed_and_other_batches_are_not(evals):
    things = ["France", "a cat", "the moon", "rice", "copper", "a violin"]
    asks = ["What is {}?", "Name one fact on {}.", "Is {} big?", "Spell {}.", "Why is {} known?"]
    rows = write_rows(evals, [ask.format(thing) for ask in asks for thing in things])
    rows += ["--max-tokens=2", "--no-preflight"]
    servers = {
        "run": (["-np", "1"], "f16", ""),
        "batches": (["-np", "4", "-b", "32", "-ub", "16"], "f16", "*Nothing stands above noise*"),
        "four_bits": ([], "q4", "*first token's logprobs differ by*"),
        "rope": (["--rope-freq-base", "10000"], "f16", "*first token's logprobs differ by*"),
        "template": (["--chat-template", "chatml"], "f16", "*prompt tokens, in 30 of 30 rows*"),
    }
    for name, (flags, weights, finding) in servers.items():
        with serving(*flags, weights=weights) as server:
            evals.run(*rows, *server, f"--run-id={name}", "--concurrency=2", timeout=600)
        if finding:
            evals.proctor("compare", "run", name).stdout.fnmatch_lines([finding])


def test_a_resume_on_other_weights_under_the_same_name_is_refused(evals):
    rows = write_rows(evals, [f"What is {n} and {n}?" for n in range(6)])
    rows += ["--max-tokens=2", "--no-shuffle"]
    for most, weights, scored in ((3, "f16", 3), (4, "f16", 4), (6, "q4", 4)):
        with serving(weights=weights) as server:
            result = evals.run(*rows, *server, f"--max-tasks={most}")
        assert evals.summaries()[0]["scored"] == scored
    result.stdout.fnmatch_lines(["*The server is not the one that gave*"])
