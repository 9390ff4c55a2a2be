"""`proctor rescore`: new verdicts on a run's saved replies, with no call to its model."""

import argparse
import asyncio
from functools import cache

from msgspec.structs import replace

from proctor.api.scorer import Scorer, load_scorer
from proctor.cli.score import SCORING_OPTIONS
from proctor.core import registry
from proctor.core.errors import ProctorError, ScorerError
from proctor.core.record import Record
from proctor.options import Options, add_arguments
from proctor.options.model import JUDGE_PROTOCOL, MAX_RETRIES
from proctor.results.dashboard import Dashboard
from proctor.results.summary import write_summary
from proctor.results.verdicts import INTERRUPTED, score_again, score_record, scorer_for
from proctor.store import Cell, digest, locked, open_cells, replaced, settings
from proctor.witness.witness import Witness

_KEPT = [
    option
    for option in SCORING_OPTIONS
    if option.recorded and (option.affects == "scoring" or option in (JUDGE_PROTOCOL, MAX_RETRIES))
]
_LOG_FIELDS = ("judge_calls", "attempt_id", "wire_log", "wire_digest", "spending")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder or id, or one cell's folder")
    parser.add_argument("--scorer", metavar="NAME", default="", help="default: the run's own")
    add_arguments(parser, SCORING_OPTIONS)


def main(arguments: argparse.Namespace) -> int:
    given = Options.from_arguments(arguments)
    run_dir = open_cells(arguments.run)[0].run_dir
    with locked(run_dir):
        digest.require_intact(run_dir)
        # Every cell is checked before any is changed.
        plans = [_Rescoring(cell, arguments.scorer, given) for cell in open_cells(arguments.run)]
        digest.unseal(run_dir)
        try:
            failed = sum(asyncio.run(plan.run()) for plan in plans)
        finally:
            sealed = digest.seal(run_dir)
    print(f"The run's digest is now {sealed}")
    return int(failed > 0)


class _Rescoring:
    def __init__(self, cell: Cell, scorer_name: str, given: Options) -> None:
        # The run's tolerances and judge hold, unless the command line gives others.
        self.cell, self.options = cell, settings.with_saved(given, cell.manifest, _KEPT)
        self.scorer = _scorer(cell, scorer_name, self.options)
        self.witness = _witness(cell, self.options)
        self.load = cache(lambda name: load_scorer(name, self.options))
        used = (self.scorer, *filter(None, map(self._scorer_of, cell.records())))
        self.scorers = list({id(scorer): scorer for scorer in used}.values())
        self.rescored = self.changed = self.failed = 0
        self.overdue: list[Record] = []
        """Failures whose files still hold the verdict of another scorer."""

    async def run(self) -> int:
        """Returns the number of records that could not be scored."""
        try:
            await score_again(self.cell, self._scorer_of, self.witness, self.options, self._save)
            await self._score_first_tries()
        finally:
            for scorer in self.scorers:
                await scorer.close()
            await self.witness.close()
            # Old verdicts stand while the cell has no new one. One figure never mixes the two.
            for record in self.overdue if self.rescored else ():
                self.cell.save(record)
            self._save_settings()
            Dashboard(self.cell).write()
            # What a benchmark that is not installed made of the old verdicts no longer holds.
            summary = write_summary(self.cell, keep_metrics=not (self.changed or self.overdue))
        tally = f"{self.cell.name}: {self.rescored} rescored with "
        tally += ", ".join(dict.fromkeys(scorer.name for scorer in self.scorers))
        tally += f", {self.changed} changed"
        if self.failed:
            print(f"{tally}, {self.failed} failed. Mend the cause, and rescore again.")
        else:
            from proctor.report.text import terminal

            print("\n".join([f"{tally}.", *terminal([summary])]))
        return self.failed

    async def _score_first_tries(self) -> None:
        """Renew the verdicts of the replaced attempts on which first-try accuracy rests."""
        run_dir = self.cell.run_dir
        for record in self.cell.records() if self.rescored else ():
            earlier = next((one for one in record.earlier_attempts if one.answered), None)
            first = replaced.read(self.cell, earlier) if earlier else None
            if earlier and first and (scorer := self._scorer_of(first)):
                first.wire_log = ""  # Its log now belongs to the attempt that replaced it.
                await score_record(first, scorer, self.witness, run_dir, self.options)
                earlier.score, earlier.score_status = first.score, first.score_status
                self.cell.save(record)

    def _scorer_of(self, record: Record) -> Scorer | None:
        return scorer_for(record, self.scorer, self.load) if record.scorable else None

    def _save(self, saved: Record, fresh: Record, error: ScorerError | None) -> None:
        """Save the new verdict. If there is none, the file keeps the verdict that it had."""
        stopped = error and (error.permanent or error.reason == INTERRUPTED)
        kept = saved if stopped or (error and saved.scored) else fresh
        # Calls to the judge are paid for and logged, whatever came of them.
        self.cell.save(replace(kept, **{name: getattr(fresh, name) for name in _LOG_FIELDS}))
        name = f"{self.cell.name} {saved.task_id}"
        name += f" sample {saved.sample_index}" if saved.num_samples > 1 else ""
        if error is None:
            self.rescored += 1
            if _outcome(fresh) != _outcome(saved):
                self.changed += 1
                print(f"{name}: {_shown(saved)} -> {_shown(fresh)}")
        elif error.permanent:
            raise error
        elif not stopped:
            self.failed += 1
            if saved.scored and saved.facts.get("scoring_key") != fresh.facts["scoring_key"]:
                self.overdue.append(fresh)
            print(f"{name}: {error}")

    def _save_settings(self) -> None:
        if self.rescored:
            manifest, recorded = self.cell.manifest, self.options.recorded()
            manifest.scorer_name = self.scorer.name
            manifest.settings |= {
                option.key: recorded[option.key] for option in _KEPT if option in self.options
            }
            self.cell.save_manifest()


def _outcome(record: Record) -> tuple[object, ...]:
    return record.score, record.correct, bool(record.score_metadata.get("undecided"))


def _shown(record: Record) -> str:
    if not record.scored:
        return record.score_status
    undecided = record.score_metadata.get("undecided")
    verdict = "right" if record.correct else "undecided" if undecided else "wrong"
    if record.score not in (0, 1):
        verdict = f"{record.score:.3g}"
    return f"{verdict} ({'no answer' if record.predicted is None else repr(record.predicted[:60])})"


def _scorer(cell: Cell, name: str, options: Options) -> Scorer:
    manifest = cell.manifest
    own, benchmark = manifest.scorer_name, manifest.benchmark_name
    installed = benchmark in registry.names("benchmarks")
    fixed = installed and getattr(registry.load("benchmarks", benchmark), "fixed_scorer", False)
    if fixed and name not in ("", own):
        raise ProctorError(
            f"{benchmark} is scored only by {own}, so that its figures can be compared. "
            "Leave out --scorer, or name another cell's folder."
        )
    if not name and own not in registry.names("scorers"):
        name = str(manifest.settings.get("scorer") or "")
        if ":" not in name:
            raise ProctorError(
                f"{cell.name} was scored by {own!r}, which is not installed. "
                "Give it as --scorer module:name."
            )
    return load_scorer(name or own, options)


def _witness(cell: Cell, options: Options) -> Witness:
    try:
        return Witness(options)
    except ProctorError as error:
        raise ProctorError(
            f"{cell.name} has a judge, and a run keeps no addresses. {error} "
            "Calls that are already recorded are not made again."
        ) from None
