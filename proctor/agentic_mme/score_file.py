"""The official `{mode}_{model}_scored.json`, and each task's entry in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from proctor import Json, Record
from proctor.agentic_mme.metrics import LEVELS, TaskResult, mean
from proctor.agentic_mme.rubric import OPERATIONS, TaskRubric
from proctor.agentic_mme.toollog import SEARCH


@dataclass
class ExportedTask:
    stem: str
    level: str
    rubric: TaskRubric
    outcome: TaskResult
    events: list[Json]
    result: Json
    """As in its `result_scored.json`."""

    @property
    def calls(self) -> int:
        made: int = self.result["effective_tool_calls"]
        return made if self.outcome.calls is None else self.outcome.calls

    @property
    def checkpoints(self) -> Json:
        found: Json = self.result["eval"].get("checkpoint_results", {})
        return found


def result(case: ExportedTask, record: Record, rules: str) -> Json:
    outcome, gold = case.outcome, case.rubric.golden_answer
    answers = {"model_answer": outcome.answer, "golden_answer": gold.value}
    graded: Json = {}
    if record.score_metadata["track"] == "A":
        calls, human = outcome.calls or 0, outcome.reference_calls
        graded = {
            "checkpoint_results": dict(_checkpoints(record.score_metadata["checkpoints"], rules)),
            "scores": {
                "S": outcome.S,
                "V": outcome.V,
                "base": mean([outcome.S, outcome.V]) or 0.0,
                "penalty": outcome.penalty,
            },
            "efficiency": {
                "effective_tool_calls": calls,
                "reference_tool_calls": human,
                "excess_calls": max(0, calls - human),
            },
        }
    graded["final_answer_accuracy"] = answers | {
        "correct": outcome.correct,
        "golden_answer": str(gold.value).strip(),
        "match_type": gold.match_type or "contains",
    }
    return answers | {"eval": graded} | ({} if outcome.in_level else {"incomplete_run": True})


def _checkpoints(rows: Iterable[Json], rules: str) -> Iterator[tuple[str, Json]]:
    """Scripts tell the kinds apart by their keys: the final answer has `axis` alone."""
    for row in rows:
        entry = {"axis": row["axis"]}
        if not (row["kind"] == "answer" and row["axis"] == "V"):
            passed, evidence = bool(row[rules]), row[f"{rules}_evidence"]
            entry |= {"passed": passed, "hit_index": row[f"{rules}_event"], "details": evidence}
            detail = {"S": "search_check", "V_tool": "code_check", "V_true": "visual_check"}
            if row["kind"] in detail:
                entry[detail[row["kind"]]] = {"passed": passed}
        yield row["id"], entry


def usage(events: Iterable[Json]) -> dict[str, int]:
    return dict(Counter(event["tool_name"] for event in events).most_common())


def scores(every: Sequence[ExportedTask], unscored: Sequence[str | None] = ()) -> Json:
    """`unscored` has the level of each planned task with no score, or None if it is unknown."""
    cases = [case for case in every if case.outcome.in_overall]
    process = all(case.outcome.calls is not None for case in every)
    levels = {
        name: [case for case in every if case.level == name and case.outcome.in_level]
        for name in LEVELS
    }
    searches = _searches(cases) if process else {}
    return {
        "shard": 0,
        "num_shards": 1,
        "count": len(cases),
        "run_ids": [case.stem for case in cases],
        "overall_scores": _scores(cases, process, len(unscored)) | searches if cases else {},
        "level_scores": {
            name: _scores(some, process, sum(level in (name, None) for level in unscored))
            for name, some in levels.items()
            if some
        },
        "overthink_analysis": _overthinking(cases) if cases and process else {},
        "results": [case.result for case in cases],
    }


def _scores(cases: Sequence[ExportedTask], process: bool, unscored: int) -> Json:
    total, outcomes = len(cases), [case.outcome for case in cases]
    correct = sum(outcome.correct for outcome in outcomes)
    found: Json = {
        "total_cases": total,
        "final_answer_accuracy": round(correct / (total + unscored), 4),
        "final_answer_correct_count": correct,
    }
    if unscored:
        found["unscored_cases"] = unscored
        found["final_answer_accuracy_upper"] = round((correct + unscored) / (total + unscored), 4)
    if not process:
        return found
    for axis, values in (("S", [o.S for o in outcomes]), ("V", [o.V for o in outcomes])):
        found[f"avg_{axis}"] = round(mean(values) or 0.0, 4)
        found[f"total_{axis.lower()}_cases"] = sum(value is not None for value in values)
    calls = sum(case.calls for case in cases)
    tools = usage(event for case in cases for event in case.events)
    found |= {
        "avg_penalty": round(sum(outcome.penalty for outcome in outcomes) / total, 4),
        "total_tool_calls": calls,
        "avg_tool_calls_per_case": round(calls / total, 2),
        "unique_tool_types": len(tools),
        "tool_usage": tools,
        "perfect_cases": sum(outcome.process_quality == 1 for outcome in outcomes),
    }
    shares = [mean(entry.get("passed") for entry in c.checkpoints.values()) or 0 for c in cases]
    for percent in (50, 80):
        count = sum(share >= percent / 100 for share in shares)
        found[f"checkpoint_pass_rate_{percent}"] = round(count / total, 4)
        found[f"cases_pass_{percent}_checkpoints"] = count
    return found


def _searches(cases: Sequence[ExportedTask]) -> Json:
    verdicts = [
        bool(case.checkpoints.get(str(point.id), {}).get("passed"))
        for case in cases
        for point in case.rubric.process_evaluation.checkpoints
        if SEARCH in point.tool_names
    ]
    return {
        "search_checkpoints_total": len(verdicts),
        "search_checkpoints_passed": sum(verdicts),
        "search_checkpoint_pass_rate": round(mean(verdicts) or 0.0, 4),
    }


def _overthinking(cases: Sequence[ExportedTask]) -> Json:
    total = len(cases)
    pairs = [(case.calls, case.outcome.reference_calls) for case in cases]
    calls, human = (sum(side) for side in zip(*pairs, strict=True))
    points = [point for case in cases for point in case.rubric.process_evaluation.checkpoints]
    searches = sum(point.axis == "S" for point in points)
    human_tools: Counter[str] = Counter()
    for point in points:
        verifier = point.code_check.verifier.lower() if point.code_check else ""
        named = next((op for op in OPERATIONS if op in verifier), None)
        human_tools.update(named or tool for tool in point.tool_names)
    rated = [(made, needed) for made, needed in pairs if needed > 0]
    found: Json = {
        "human_total_reference_calls": human,
        "human_avg_reference_calls": round(human / total, 2),
        "human_total_s_checkpoints": searches,
        "human_avg_s_checkpoints": round(searches / total, 2),
        "human_tool_usage": dict(human_tools.most_common()),
        "model_total_calls": calls,
        "model_avg_calls": round(calls / total, 2),
        "total_excess_calls": calls - human,
        "avg_excess_calls": round((calls - human) / total, 2),
        "avg_overthink_ratio": round(mean(made / needed for made, needed in rated) or 0.0, 2),
        "cases_exceeded_max": sum(
            0 < case.rubric.process_evaluation.efficiency.max_tool_calls < case.calls
            for case in cases
        ),
    }
    signs = Counter((made > needed) - (made < needed) for made, needed in rated)
    for name, sign in (("overthink", 1), ("underthink", -1), ("optimal", 0)):
        found[f"cases_{name}"] = signs[sign]
        found[f"pct_{name}"] = round(signs[sign] / total * 100, 1)
    return found
