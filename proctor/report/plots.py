"""The report's plots as geometry. The page's template draws them as SVG."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from proctor.results import stats
from proctor.results.figures import estimate, number, printable

LEFT, RIGHT, TOP, BOTTOM = 42, 388, 10, 212
"""The edges of the plotted area in a view box of 400 by 250."""
_INSET = 10
_LETTER, _LINE = 5.2, 10
"""About the width and height of a letter in a point's name."""
_BINS = 6
_FEWEST_IN_BIN = 10


class Observation(NamedTuple):
    value: float
    task_id: str
    score: float


class Point(NamedTuple):
    x: float
    accuracy: float
    interval: Sequence[float]
    attempts: int


class Series(NamedTuple):
    colour: int
    name: str
    points: Sequence[Point]


class PlacedPoint(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    tip: str
    name: str


@dataclass
class Plot:
    title: str
    x_label: str
    missing: str
    """What to say instead when there is nothing to draw."""
    named: bool = False
    """Whether each point has its name beside it."""
    left_out: str = ""
    lines: list[tuple[int, list[PlacedPoint]]] = field(default_factory=list)
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    diagonal: tuple[float, float, float, float] | None = None


def binned(observations: Sequence[Observation]) -> list[Point]:
    """Accuracy in a few bins of about equal size. Equal values always share a bin."""
    size = max(_FEWEST_IN_BIN, len(observations) / _BINS)
    bins: list[list[Observation]] = []
    for _, equal in groupby(sorted(observations), key=lambda each: each.value):
        if not bins or len(bins[-1]) >= size:
            bins.append([])
        bins[-1] += equal
    if len(bins) > 1 and len(bins[-1]) < size / 2:
        bins[-2:] = [bins[-2] + bins[-1]]
    return [_point(members) for members in bins]


def _point(members: Sequence[Observation]) -> Point:
    tasks: dict[str, list[float]] = defaultdict(list)
    for each in members:
        tasks[each.task_id].append(each.score)
    share, interval = stats.accuracy((sum(scores), len(scores)) for scores in tasks.values())
    middle = stats.percentile([each.value for each in members], 50)
    return Point(middle, share or 0, interval or (), len(members))


def draw(plot: Plot, series: Iterable[Series], *, shares: bool = False) -> Plot:
    """Fill in a plot of accuracy. With `shares`, x runs from 0 to 1 and has a diagonal."""
    drawn = [each for each in series if each.points]
    if not drawn:
        return plot
    values = [point.x for each in drawn for point in each.points]
    place, ticks = _axis(0, 1) if shares else _axis(min(values), max(values))
    plot.x_ticks = [(place(tick), f"{tick:.0%}" if shares else _short(tick)) for tick in ticks]
    plot.y_ticks = [(_y(tick / 4), f"{25 * tick}%") for tick in range(5)]
    plot.diagonal = (place(0), _y(0), place(1), _y(1)) if shares else None
    for colour, name, points in drawn:
        marks = []
        for x, accuracy, interval, attempts in points:
            at = f"{x:.0%}" if shares else number(float(x))
            tip = f"{name}: {estimate(accuracy, interval)} at {at}, over {attempts:,} attempts"
            marks.append(
                PlacedPoint(place(x), _y(accuracy), _y(interval[0]), _y(interval[1]), tip, name)
            )
        plot.lines.append((colour, marks))
    return plot


def labels(plot: Plot) -> list[tuple[float, float, str, str]]:
    """The x, y, anchor and text of each point's name, moved down where two would overlap."""
    placed: list[tuple[float, float, str, str]] = []
    taken: list[tuple[float, float, float]] = []
    marks = [mark for _, marks in plot.lines for mark in marks if plot.named]
    for mark in sorted(marks, key=lambda mark: mark.y):
        text = printable(mark.name, 28)
        width, y = _LETTER * len(text), mark.y + 3
        fits = mark.x + 7 + width <= RIGHT
        left = mark.x + 7 if fits else mark.x - 7 - width
        while any(
            abs(y - at) < _LINE and left < end and start < left + width for start, end, at in taken
        ):
            y += 2
        taken.append((left, left + width, y))
        placed.append((mark.x + (7 if fits else -7), y, "start" if fits else "end", text))
    return placed


def _y(share: float) -> float:
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def _axis(low: float, high: float) -> tuple[Callable[[float], float], list[float]]:
    """Where a value goes, and round ticks. The scale is logarithmic for a wide range."""
    wide = low > 0 and high / low > 30
    if wide:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = [10.0**power for power in powers]
    else:
        rough = (high if high > 0 else 1) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        ticks = [step * index for index in range(max(1, math.ceil(high / step)) + 1)]

    def place(value: float) -> float:
        along = math.log(value / ticks[0], ticks[-1] / ticks[0]) if wide else value / ticks[-1]
        return round(LEFT + _INSET + along * (RIGHT - LEFT - 2 * _INSET), 1)

    return place, ticks


def _short(value: float) -> str:
    size, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{suffix}"
