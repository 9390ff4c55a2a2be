"""The HTML report: one file that needs no server and no network.

Figures and plots are written here, through a template that escapes everything. Rows travel as
data, and the scripts in page/ put their text into the document only as text.
"""

import base64
import hashlib
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import BinaryIO, Self

import jinja2
import msgspec

from proctor.core.record import Json, Record
from proctor.core.summary import Summary
from proctor.report import leaderboard, plots, summary_tables
from proctor.report.plots import Observation, Plot, Point, Series
from proctor.report.previews import Previews
from proctor.report.rows import PageRows, data_element
from proctor.results import compare, cost, figures
from proctor.results.leaderboard import Leaderboard, SummarizedCell, build
from proctor.results.summary import RunGate, confidence, credit, harness_of, overall
from proctor.store import Cell

_ASSETS = resources.files(__package__) / "page"
_LIBRARIES = ("temml/temml.min.js", "markdown-it/markdown-it.umd.min.js")
_SCRIPTS: tuple[str, ...] = (
    *_LIBRARIES,
    "latex.js",
    "text.js",
    "data.js",
    "details.js",
    "table.js",
)
_SCRIPTS += ("tasks.js", "address.js")
_COLOURS = 8


@dataclass(eq=False)
class _View:
    """One cell as the page shows it."""

    number: int
    cell: Cell
    results: compare.Results
    column: str
    """The harness, with its run and model where there are several."""
    colour: int
    summary: Summary = field(init=False)
    """Set once all the records have been read."""
    seen: dict[str, list[Observation]] = field(default_factory=lambda: defaultdict(list))

    @property
    def title(self) -> str:
        return figures.rows_name(self.summary)

    @property
    def name(self) -> str:
        return f"{self.title} / {self.column}"


class Page:
    """Takes records one at a time, then writes the page."""

    def __init__(self, cells: Sequence[Cell], path: Path | None, image_megabytes: float) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self._previews = Previews(image_megabytes)
        self._rows = PageRows(path, self._spool, self._previews)
        self._runs = list(dict.fromkeys(cell.manifest.run_id for cell in cells))
        models = {(cell.manifest.run_id, cost.name_of(cell.manifest)) for cell in cells}
        self._several_models = len(models) > len(self._runs)
        self._several_harnesses = len({harness_of(cell.manifest) for cell in cells}) > 1

        def order(cell: Cell) -> tuple[int, str, bool, str]:
            harness, run = harness_of(cell.manifest), self._runs.index(cell.manifest.run_id)
            return run, cost.name_of(cell.manifest), harness != "direct_llm", harness

        self._columns = list(dict.fromkeys(map(self._column, sorted(cells, key=order))))
        self._views: dict[Path, _View] = {}
        for number, cell in enumerate(cells):
            column = self._column(cell)
            colour = self._columns.index(column) % _COLOURS
            self._views[cell.path] = _View(number, cell, compare.Results(cell), column, colour)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def _column(self, cell: Cell) -> str:
        run = f"{cell.manifest.run_id}: " if len(self._runs) > 1 else ""
        model = cost.name_of(cell.manifest) * self._several_models
        harness = harness_of(cell.manifest) * (self._several_harnesses or not model)
        return run + " / ".join(filter(None, [model, harness]))

    def add(self, cell: Cell, record: Record) -> None:
        view, entropy = self._views[cell.path], record.token_entropy_stats
        self._rows.add(view.number, cell, record)
        view.results.add(record)
        if record.scored:
            for name, value in [
                ("tokens", record.token_usage.completion_tokens),
                ("entropy", entropy.mean if entropy.n_tokens else None),
                ("confidence", confidence(record)),
            ]:
                if value is not None:
                    view.seen[name].append(Observation(value, record.task_id, credit(record)))

    def write(
        self,
        file: BinaryIO,
        summaries: Sequence[Summary],
        gates: Sequence[RunGate],
        digests: Mapping[str, str],
    ) -> list[str]:
        """Returns what the user should know about the file."""
        views = list(self._views.values())
        for view, summary in zip(views, summaries, strict=True):
            view.summary = summary
        comparisons = self._comparisons()
        index = self._rows.finish() | {
            "cells": [self._described(view) for view in views],
            "flips": [{"against": a.column, "parts": _parts(found)} for a, _, found in comparisons],
        }
        benchmarks: dict[str, list[_View]] = defaultdict(list)
        for view in sorted(views, key=lambda v: (v.title, self._columns.index(v.column))):
            benchmarks[view.title].append(view)
        board = build([SummarizedCell(view.summary, view.results) for view in views], digests)
        by_cell = {(view.summary["run_id"], view.summary["cell"]): view for view in views}
        script = "\n;".join(_asset(name).decode() for name in _SCRIPTS)
        page = _templates().get_template("page.html")
        filled = page.render(
            runs=self._runs,
            views=views,
            board=board,
            table=leaderboard.table(board),
            by_cell=by_cell,
            cost_plot=_cost_plot(board, by_cell),
            columns=self._columns,
            benchmarks=benchmarks,
            plots={title: _plots(members) for title, members in benchmarks.items()},
            overall=overall(summaries),
            comparisons=comparisons,
            gates=gates,
            style=_style(),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            beside=self._rows.spilled,
            index=msgspec.json.encode(index).replace(b"<", b"\\u003c").decode(),
        )
        # The bulk comes last, so that the page is in use while the browser still reads it.
        file.write(filled.encode(errors="replace"))
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)
        for number, url in self._previews.encoded():
            file.write(data_element(f"image-{number}", url))
        file.write(b"</body>\n</html>\n")
        return self._remarks()

    def _described(self, view: _View) -> Json:
        return {
            "name": view.name,
            "key": f"{view.cell.manifest.run_id}/{view.cell.name}",
            "title": view.title,
            "column": view.column,
            "model": cost.name_of(view.cell.manifest),
            "colour": view.colour,
            "samples": view.cell.manifest.num_samples,
            "tasks": self._rows.link(view.cell.path / "tasks"),
        }

    def _comparisons(self) -> list[tuple[_View, _View, compare.Comparison]]:
        """The pairs within each run, and those of each later run with the first."""
        cells = [view.cell for view in self._views.values()]
        runs = [[cell for cell in cells if cell.manifest.run_id == run] for run in self._runs]
        pairs = [pair for run in runs for pair in compare.within(run)]
        pairs += [pair for run in runs[1:] for pair in compare.matching(runs[0], run)]
        sides = [(self._views[a.path], self._views[b.path]) for a, b in pairs]
        return [
            (a, b, compare.compare(a.results, b.results, sides=(a.column, b.column)))
            for a, b in sides
        ]

    def _remarks(self) -> list[str]:
        remarks = []
        if self._rows.spilled:
            remarks.append(f"Keep {self._rows.folder} beside the page: it holds some rows' text.")
        if count := self._previews.left_out:
            remarks.append(
                f"Images that are only linked, and show while the run stays where it is: {count:,}."
                " --image-budget makes room for more."
            )
        return remarks


def _parts(found: compare.Comparison) -> Json:
    """The sets of tasks that a comparison's buttons ask for."""
    parts = {
        side: {"label": side, "tasks": [flip.task_id for flip in flips]}
        for side, flips in (("gained", found.gained), ("lost", found.lost))
    }
    for cause in found.causes:
        parts[cause.cause] = {"label": f"({cause.label})", "tasks": cause.rows}
    return parts


def _cost_plot(board: Leaderboard, views: Mapping[tuple[str, str], _View]) -> Plot:
    """Each entry's average against its cost, or where no cost is known its output tokens."""
    ranked = [entry for entry in board.entries if entry.average is not None]
    priced = any(entry.cost is not None for entry in ranked)
    what = "cost" if priced else "output tokens"
    series, unknown = [], []
    for entry in ranked:
        scores = [entry.scores[name] for name in board.averaged]
        if (x := entry.cost if priced else entry.output_tokens) is not None and entry.interval:
            point = Point(x, entry.average or 0, entry.interval, sum(s.scored for s in scores))
            colour = views[scores[0].run_id, scores[0].cell].colour
            series.append(Series(colour, leaderboard.name_of(entry, board), [point]))
        else:
            unknown.append(leaderboard.name_of(entry, board))
    title = "Accuracy against cost" + ("" if priced else " in tokens")
    left_out = f"{', '.join(unknown)}, whose {what} is unknown" * bool(unknown)
    return plots.draw(Plot(title, f"{what} of all rows", "", named=True, left_out=left_out), series)


def _plots(views: Sequence[_View]) -> list[Plot]:
    def series(name: str) -> list[Series]:
        return [Series(view.colour, view.column, plots.binned(view.seen[name])) for view in views]

    priced = all(view.summary["cost"]["answers"] is not None for view in views)

    def whole(summary: Summary) -> list[Point]:
        share, interval = summary["accuracy"], summary["accuracy_interval"]
        mean = summary["tokens"]["mean_completion_tokens"]
        if priced and (attempts := summary["scored"] + summary["errored"]):
            mean = (summary["cost"]["answers"] or 0) / attempts
        if mean is None or share is None or interval is None:
            return []
        return [Point(mean, share, interval, summary["scored"])]

    no_usage = "The provider reported no token counts for scored rows."
    unit = "cost" if priced else "output tokens"
    harnesses = Plot("What the accuracy cost", f"mean {unit} of an attempt", no_usage)
    tokens = Plot("Accuracy against tokens", "output tokens of the attempt", no_usage)
    entropy = Plot(
        "Accuracy against entropy",
        "mean token entropy of the attempt, in nats",
        "No logprobs were captured, so there is no entropy.",
    )
    calibration = Plot(
        "Calibration", "confidence that the reply stated", "The scorer recorded no confidence."
    )
    wholes = [Series(view.colour, view.column, whole(view.summary)) for view in views]
    if unknown := [view.column for view in views if not whole(view.summary)]:
        harnesses.left_out = f"{', '.join(unknown)}, whose use of tokens is unknown"
    return [
        *([plots.draw(harnesses, wholes)] if len(views) > 1 else []),
        plots.draw(tokens, series("tokens")),
        plots.draw(entropy, series("entropy")),
        plots.draw(calibration, series("confidence"), shares=True),
    ]


def _asset(name: str) -> bytes:
    # A checkout may have other line ends, and the browser hashes the script without them.
    data = _ASSETS.joinpath(*name.split("/")).read_bytes()
    return data if name.endswith(".woff2") else data.replace(b"\r\n", b"\n")


def _style() -> str:
    font = base64.b64encode(_asset("temml/Temml.woff2")).decode()
    mathematics = _asset("temml/Temml-Local.css").decode()
    inlined = mathematics.replace("url('Temml.woff2')", f"url(data:font/woff2;base64,{font})")
    licences = "".join(
        f"/* {name}, which this page includes:\n{_asset(f'{name}/LICENSE').decode()}*/\n"
        for name in ("temml", "markdown-it")
    )
    return f"{licences}{inlined}{_asset('page.css').decode()}"


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _asset(name).decode()),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"f": figures, "plotting": plots, "tables": summary_tables}
    for name in ("scores", "agent", "hosts", "spending", "settings"):
        environment.filters[name] = getattr(summary_tables, name)
    return environment
