"""The run-level gates, each of which judges a whole cell."""

import math

from proctor.options import Options, number, repeated, value

TITLE = "run-level gates"


def _bound(text: str) -> tuple[str, float]:
    name, _, limit = text.rpartition("=")
    if not name.strip():
        raise ValueError("expected NAME=X, such as tone=0.8")
    return name.strip(), number(-math.inf)(limit)


MIN_ACCURACY = value(
    "min-accuracy",
    "X",
    number(0, 1),
    None,
    "fail unless each cell's accuracy reaches X (0 to 1)",
    affects="nothing",
)
BASELINE = value(
    "baseline",
    "RUN",
    str,
    "",
    "fail on a significant drop from this run",
    recorded=False,
    affects="nothing",
)
MAX_DROP = value(
    "max-drop",
    "X",
    number(0, 1),
    None,
    "fail if accuracy falls from --baseline by X (0 to 1) or more, whatever the p-value",
    affects="nothing",
)
MIN_METRIC = repeated(
    "min-metric",
    "NAME=X",
    _bound,
    "fail unless the mean of the scorer's metric NAME reaches X",
    affects="nothing",
)
MAX_METRIC = repeated(
    "max-metric",
    "NAME=X",
    _bound,
    "fail if the mean of the scorer's metric NAME is above X",
    affects="nothing",
)


def gated(options: Options) -> bool:
    """Whether a run-level gate is set, so that a wrong answer is no failure by itself."""
    bounded = options[MIN_METRIC] or options[MAX_METRIC]
    return options[MIN_ACCURACY] is not None or bool(options[BASELINE] or bounded)
