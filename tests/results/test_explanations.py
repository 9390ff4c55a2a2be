"""Why two scores differ: causes, requests, servers, the authors' rules and agents' figures."""

import json
import random
from fractions import Fraction

import pytest
from made_runs import cell_of, marked, record
from provider import Say

from proctor.benchmarks import authors_rules
from proctor.cli import main
from proctor.core.record import Step, Usage
from proctor.results.causes import Change, split
from proctor.results.compare import Results, compare, within
from proctor.results.summary import summarize
from proctor.store.logprobs import Candidate, Token
from proctor.witness import server_signs

FAILED = [
    Step(role="assistant", type="tool_call", tool="sh", arguments={"c": "x"}),
    Step(role="tool", type="tool_result", tool="sh", failed=True),
]


def compared(folder, before, after):
    cells = [cell_of(folder / name, side) for name, side in (("a", before), ("b", after))]
    return compare(*map(Results.read, cells))


def test_the_causes_add_up_to_the_gap_and_the_largest_comes_first(tmp_path):
    after = [record(f"t{n}", "?", metadata={"forfeit": "max_tokens"}) for n in range(12)]
    after += [record(f"t{n}", "X", trajectory=FAILED) for n in range(12, 20)]
    after += [record(f"t{n}", "XO"[n > 21]) for n in range(20, 50)]
    found = compared(tmp_path, [record(f"t{n}", "O") for n in range(50)], after)
    assert [(c.cause, len(c.lost)) for c in found.causes] == [
        ("cut_off", 12),
        ("tool_failed", 8),
        ("noise", 2),
    ]
    assert sum(cause.points for cause in found.causes) == pytest.approx(100 * found.difference)


def test_a_failure_that_only_happens_to_be_there_is_not_blamed(tmp_path):
    after = [record(f"t{n}", "XO"[n % 4 > 1], trajectory=FAILED * (n % 2)) for n in range(120)]
    found = compared(tmp_path, [record(f"t{n}", "O") for n in range(120)], after)
    assert [cause.cause for cause in found.causes] == ["different_answer"]


def test_a_rerun_is_seldom_blamed_on_anything():
    draw, blamed = random.Random(5), 0
    for _ in range(200):
        changes = []
        for n in range(80):
            cut = [draw.random() < 0.1 for _ in "ab"]
            a, b = (not one and draw.random() < 0.6 for one in cut)
            marks = tuple({"cut_off": Fraction(1)} if one else {} for one in cut)
            changes.append(Change(f"t{n}", Fraction(b - a), marks))
        blamed += any(cause.advice for cause in split(changes))
    assert blamed <= 10


def test_the_difference_is_given_by_category(tmp_path, capsys):
    def side(marks):
        groups = ({"category": "law" if n < 10 else "art"} for n in range(20))
        return [record(f"t{n}", marks[n], task_metadata=g) for n, g in enumerate(groups)]

    found = compared(tmp_path, side("O" * 20), side("X" * 10 + "O" * 10))
    assert {name: (s.b - s.a, s.p_value < 0.05) for name, s in found.categories.items()} == {
        "art": (0, False),
        "law": (-1, True),
    }
    assert main(["leaderboard", str(tmp_path / "b"), "--by", "category"]) == 0
    head, _, row = capsys.readouterr().out.splitlines()[:3]
    assert [[c.strip() for c in line.split("|")[5:7]] for line in (head, row)] == [
        ["art", "law"],
        ["100.0", "0.0"],
    ]


def sign(tokens, shift=0.0, cached=None):
    top = [Candidate(text, -1 - n - shift * (n % 2 * 2 - 1)) for n, text in enumerate("aabcde")]
    usage = Usage(prompt_tokens=tokens, cached_tokens=cached)
    return server_signs.Sign(usage, Token("a", -1, top))


@pytest.mark.parametrize(
    ("after", "finding"),
    [
        (sign(30, 0.09), ""),
        (sign(30, 0.25), "logprobs differ by 0.25 nats"),
        (sign(41), "+11 prompt tokens"),
        (sign(10, cached=20), ""),
    ],
)
def test_only_what_stands_above_noise_is_claimed_of_a_server(after, finding):
    said = " ".join(one.message for one in server_signs.differences([(sign(30), after)] * 5))
    assert (finding in said) if finding else not said


def test_requests_are_compared_and_a_baseline_says_why_it_failed(evals, provider):
    evals.quiz(8)
    evals.pytest("--run-id=before")
    provider.script = lambda request: Say("Let me see", finish="length")
    result = evals.pytest("--max-tokens=9", "--system-prompt=Be slow.", "--baseline=before")
    said = " ".join(result.stdout.str().split())
    assert "-100.0 points: cut off at the token limit. Raise --max-tokens" in said
    evals.proctor("compare", "before", "run").stdout.fnmatch_lines(
        [
            "  -100.0  cut off at the token limit: 8 lost, 0 gained",
            "The requests differ in their system prompt (8 of 8 rows read), as in q0:",
            "  + Be slow.",
            "  + max_tokens: 9",
            "  There is nothing to go on, since the requests differ.",
        ]
    )


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_a_resume_refuses_a_server_that_counts_the_same_prompts_otherwise(evals, provider, workers):
    evals.quiz(6)
    evals.pytest("--max-tasks=3", "--no-shuffle")
    provider.repeated = provider.script
    evals.pytest("--max-tasks=4", "--no-shuffle").assert_outcomes(passed=4)
    assert [request.body["max_tokens"] for request in provider.repeats] == [16] * 3
    provider.repeated = lambda request: Say("Answer: A", prompt_tokens=900)
    evals.pytest(*workers).stdout.fnmatch_lines(["*The server is not the one*chat template*"])
    assert evals.summaries()[0]["scored"] == 4
    evals.pytest("--no-preflight").assert_outcomes(passed=6)


def test_an_entry_may_set_a_template_and_is_compared_in_the_order_named(evals, provider):
    (evals.path / "t.jinja").write_text("Briefly: {{ prompt }}")
    entries = [
        {"name": "z", "model": "m"},
        {"name": "a", "model": "m", "prompt_template": "t.jinja"},
    ]
    (evals.path / "models.json").write_text(json.dumps(entries))
    evals.quiz(3)
    evals.pytest("--models=models.json").assert_outcomes(passed=6)
    assert sum(request.text.startswith("Briefly") for request in provider.requests) == 3
    evals.proctor("compare", "run").stdout.fnmatch_lines(["A  *--z *", "B  *--a *", "  + Briefly*"])


def test_every_two_models_of_a_run_are_a_pair(tmp_path):
    cells = [marked(tmp_path, "O", model_name=name, model_position=-ord(name)) for name in "abcd"]
    pairs = ["".join(cell.manifest.model_name for cell in pair) for pair in within(cells)]
    assert pairs == ["dc", "db", "da", "cb", "ca", "ba"]


@pytest.mark.parametrize(
    "flags", [["--temperature=0", "--temperature", "1"], ["--reasoning-effort=low,high"]]
)
def test_what_only_looks_like_a_sweep_is_refused(evals, provider, flags):
    evals.quiz(1)
    evals.pytest(*flags).stderr.fnmatch_lines(["*one value*--models file*"])
    assert provider.requests == []


@pytest.mark.parametrize(
    ("rule", "reply", "letter"),
    [
        (authors_rules.mmlu_pro, "The answer is (B). No, the answer is (C).", "B"),
        (authors_rules.mmlu_pro, "Answer: B, or answer: C\nAnswer: D", "C"),
        (authors_rules.mmlu_pro, "B beats C here", "C"),
        (authors_rules.mmlu_pro, "none fits", ""),
        (authors_rules.mmmu_pro, "(A) is wrong. Answer: C", "C"),
        (authors_rules.mmmu_pro, "Not (C) but (B), as B. shows", "B"),
        (authors_rules.mmmu_pro, "it must surely be made of tin", "B"),
        (authors_rules.mmmu_pro, "tin", ""),
        (authors_rules.gpqa, "Take (A). The answer is (D).", "D"),
        (authors_rules.gpqa, "Answer: D", "D"),
    ],
)
def test_each_rule_reads_as_its_authors_do(rule, reply, letter):
    assert rule(reply, ["oak", "tin", "wool", "clay"]) == letter


def test_the_summary_sets_the_authors_reading_beside_ours(tmp_path):
    replies = {"X": "The answer is (A). The answer is (B).", "?": "hm", "O": "The answer is (A)."}
    rows = [record(m, m, raw_output=text, options=list("wxyz")) for m, text in replies.items()]
    summary = summarize(cell_of(tmp_path, rows, benchmark="mmlu_pro"))
    assert (summary["several_answers"], summary["metrics"]["authors_accuracy"]) == (1, 0.75)
    assert list(summary["metrics"]["authors_less_ours"].values()) == [1 / 3, 0.25 / 3, 0]


@pytest.mark.parametrize("benchmark", ["mmlu_pro", "mmmu_pro", "gpqa"])
def test_the_authors_reading_counts_every_planned_row(tmp_path, benchmark):
    rows = [record("a", "O", raw_output="The answer is (A).", options=list("wxyz"))]
    cell = cell_of(tmp_path, [*rows, record("b", "E")], ids=list("abcd"), benchmark=benchmark)
    found = summarize(cell)["metrics"]
    assert (found["authors_accuracy"], found["authors_accuracy_upper"]) == (0.25, 1)


def test_an_agent_is_counted_and_pass_all_k_needs_every_sample(tmp_path):
    rows = [record("t0", "O", 0, trajectory=FAILED * 2), record("t0", "O", 1)]
    rows += [record("t1", "O", 0), record("t1", "?", 1, metadata={"failure_reason": "timeout"})]
    summary = summarize(cell_of(tmp_path, rows))
    assert summary["pass_all_k"] == {"1": 0.75, "2": 0.5}
    agent = summary["agent"]
    assert (agent["calls_by_tool"], agent["endings"]) == ({"sh": 2}, {"answered": 3, "timeout": 1})
    assert (agent["totals"]["failed_calls"], agent["totals"]["repeated_calls"]) == (2, 1)
