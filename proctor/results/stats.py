"""The statistics behind summaries and comparisons. docs/reports.md gives the methods.

They run at the end of every run, so they use only the standard library. The tests check them
against SciPy and statsmodels.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction

Interval = tuple[float, float]

ALPHA = 0.05
Z = 1.959963984540054
"""The normal quantile that leaves ALPHA in the two tails."""
_Z_POWER = 0.8416212335729143  # 80% power
_EXACT_STEPS = 2_000_000
_ENUMERATED = 12
_GRID = 720_720_000
"""Every whole number up to 16 divides it, and so does 10,000."""
_T_BY_TABLE = (12.706204736, 4.302652730, 3.182446305, 2.776445105, 2.570581836)


def wilson(share: float, size: float) -> Interval:
    """Wilson's 95% score interval for a share of `size` independent trials."""
    pull = Z * Z / size
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return (0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half)


def effective_size(tasks: Sequence[tuple[float, int]]) -> float:
    """How many independent trials the (sum of scores, attempts) of these tasks are worth.

    Samples of one task resemble each other, so the answer lies between one trial a task and one
    an attempt. The cluster-robust variance of the accuracy says where. Partial credit varies less
    than right or wrong does, and so can be worth more.
    """
    attempts = sum(n for _, n in tasks)
    share = math.fsum(score for score, _ in tasks) / attempts
    least = attempts**2 / sum(n * n for _, n in tasks)
    squares = math.fsum((score - share * n) ** 2 for score, n in tasks)
    if any(score % 1 for score, _ in tasks):
        # As Agresti and Coull do, add about two scores of 0 and two of 1. A few rows that agree
        # then cannot rule out that others fail outright.
        spread, size = squares / attempts**2 * least, least + Z * Z
        centre = (least * share + Z * Z / 2) / size
        variance = (least * (spread + share**2) + Z * Z / 2) / size - centre**2
        return least * max(1.0, centre * (1 - centre) / variance)
    if len(tasks) == 1 or share in (0, 1):
        return least
    variance = squares / attempts**2 * len(tasks) / (len(tasks) - 1)
    return min(attempts, max(least, share * (1 - share) / variance)) if variance else attempts


def accuracy(tasks: Iterable[tuple[float, int]]) -> tuple[float, Interval] | tuple[None, None]:
    """The mean of scores from 0 to 1 and its interval, from each task's (sum, attempts)."""
    tried = [task for task in tasks if task[1]]
    if not tried:
        return None, None
    share = math.fsum(score for score, _ in tried) / sum(n for _, n in tried)
    return share, wilson(share, effective_size(tried))


def accuracy_range(
    tasks: Sequence[tuple[float, int]], samples: int
) -> tuple[float, float, Interval] | tuple[None, None, None]:
    """The least and the most that the mean score can be, and an interval that covers both.

    Each task is the sum of its scores, and how many of its `samples` have none.
    """
    low, below = accuracy((got, samples) for got, _ in tasks)
    high, above = low, below
    if any(missing for _, missing in tasks):
        high, above = accuracy((got + missing, samples) for got, missing in tasks)
    if low is None or high is None or below is None or above is None:
        return None, None, None
    return low, high, (below[0], above[1])


def mean(tasks: Sequence[Sequence[float]]) -> tuple[float, Interval | None]:
    """The mean of any figure and its interval, from each task's values.

    Values from 0 to 1 are treated as scores. Others get Student's interval, clustered by task.
    """
    sums = [(math.fsum(values), len(values)) for values in tasks]
    count = sum(n for _, n in sums)
    centre = math.fsum(total for total, _ in sums) / count
    if all(0 <= value <= 1 for values in tasks for value in values):
        return centre, wilson(centre, effective_size(sums))
    return centre, student(centre, [(total - centre * n) / count for total, n in sums])


def student(centre: float, pulls: Sequence[float]) -> Interval | None:
    """Student's 95% interval around a mean, from how far each task pulls that mean away."""
    if (tasks := len(pulls)) < 2:
        return None
    half = t_quantile(tasks - 1) * math.hypot(*pulls) * math.sqrt(tasks / (tasks - 1))
    return centre - half, centre + half


def t_quantile(freedom: int) -> float:
    """Student's quantile that leaves ALPHA in the two tails, by Fisher's series past a table."""
    if freedom <= len(_T_BY_TABLE):
        return _T_BY_TABLE[freedom - 1]
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))


def exact(value: float) -> Fraction:
    """A score as a fraction, so that three thirds make one and equal changes tie."""
    return Fraction(int(value)) if value % 1 == 0 else Fraction(round(value * _GRID), _GRID)


def pass_at_k(attempts: int, correct: int, k: int) -> float:
    """The chance that k of the attempts, drawn without replacement, include a correct one."""
    return 1 - math.comb(attempts - correct, k) / math.comb(attempts, k)


def majority(votes: Sequence[tuple[str | None, float]]) -> float:
    """The expected score of the commonest of these (answer, score), with ties drawn by lot."""
    counts = Counter(answer for answer, _ in votes if answer is not None)
    if not counts:
        return 0.0
    most = max(counts.values())
    winners = [score for answer, score in votes if answer and counts[answer] == most]
    return math.fsum(winners) / len(winners)


def majority_range(votes: Sequence[tuple[str | None, float]], missing: int) -> Interval:
    """`majority` at its worst and its best, whatever the missing votes turn out to be."""
    if not missing:
        return (score := majority(votes)), score

    def with_more(score: float) -> list[float]:
        # They may join any answer that could have earned this score, or bring a new one.
        answers = {answer for answer, earned in votes if answer and earned != 1 - score}
        return [majority([*votes, *[(answer, score)] * missing]) for answer in (*answers, "\0")]

    return min(with_more(0.0)), max(with_more(1.0))


def percentile(ordered: Sequence[float], q: float) -> float:
    """The q-th percentile, from 0 to 100, of sorted values, interpolated linearly."""
    low, part = divmod((len(ordered) - 1) * q / 100, 1)
    below, above = ordered[int(low)], ordered[min(int(low) + 1, len(ordered) - 1)]
    return below + (above - below) * part


def paired_p_value(changes: Sequence[Fraction], *, balanced: bool = True) -> float:
    """The two-sided p-value of "each task's change was as likely to go the other way".

    With one sample a task this sign-flip test is McNemar's exact test. Where the sides have
    unequal numbers of samples, noise is lopsided and can fool it, so the test behind
    `paired_interval` must then agree.
    """
    flipped = _sign_flip(changes)
    if balanced:
        return flipped
    centre, error = _adjusted(changes)
    return max(flipped, math.erfc(abs(centre) / error / math.sqrt(2)))


def p_value_of_gain(changes: Sequence[Fraction], *, balanced: bool = True) -> float:
    """`paired_p_value` if the changes add up to a gain, and otherwise 1."""
    gained = sum(filter(None, changes)) > 0
    return paired_p_value(changes, balanced=balanced) if gained else 1.0


def _sign_flip(changes: Sequence[Fraction]) -> float:
    moved = [change for change in changes if change]
    if not moved:
        return 1.0
    scale = math.lcm(*(change.denominator for change in moved))
    steps = [int(change * scale) for change in moved]
    unit = math.gcd(*steps)
    sizes = [abs(step) // unit for step in steps]
    lesser = (sum(sizes) - abs(sum(steps)) // unit) // 2
    if max(sizes) == 1:
        ways = [1]
        for taken in range(lesser):
            ways.append(ways[-1] * (len(sizes) - taken) // (taken + 1))
    elif len(sizes) > _ENUMERATED and len(sizes) * lesser <= _EXACT_STEPS:
        # ways[total] counts the sets of tasks whose changes add up to that total.
        ways = [1] + [0] * lesser
        for size in sizes:
            ways[size:] = [a + b for a, b in zip(ways[size:], ways, strict=False)]
    else:
        return _sign_flip_of_many(sorted(sizes), sum(sizes) - 2 * lesser)
    return min(1.0, 2 * sum(ways) / (1 << len(sizes)))


def _sign_flip_of_many(sizes: Sequence[int], gap: int) -> float:
    """Flip the largest changes in every way, and take the sum of the others as normal.

    A normal curve alone would be wrong where a few changes outweigh all the rest.
    """
    totals = [0]
    for size in sizes[-_ENUMERATED:]:
        totals = [total + step for total in totals for step in (size, -size)]
    if spread := math.isqrt(2 * sum(size * size for size in sizes[:-_ENUMERATED]) << 40):
        tails = [math.erfc(((gap - 1 - total) << 20) / spread) / 2 for total in totals]
    else:
        tails = [total >= gap for total in totals]
    return min(1.0, 2 * math.fsum(tails) / len(totals))


def paired_interval(changes: Sequence[Fraction]) -> Interval:
    """Bonett and Price's 95% interval for the mean of per-task changes from -1 to 1."""
    centre, error = _adjusted(changes)
    return max(-1.0, centre - Z * error), min(1.0, centre + Z * error)


def _adjusted(changes: Sequence[Fraction]) -> tuple[float, float]:
    """The mean and its standard error, with a gain and a loss added in case few tasks changed."""
    values = [*map(float, changes), 1.0, -1.0]
    centre = math.fsum(values) / len(values)
    return centre, math.sqrt(math.fsum((value - centre) ** 2 for value in values)) / len(values)


def detectable(interval: Interval, tasks: int) -> float:
    """The true difference that a comparison this precise would find four times in five."""
    # Even with no noise six tasks must flip, and that is likely only where eight are expected to.
    return min(1.0, max(8 / tasks, (interval[1] - interval[0]) / 2 * (Z + _Z_POWER) / Z))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, which bounds the chance of any false alarm among several tests."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
