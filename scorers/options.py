"""How close the `numeric` scorer wants a number to be."""

from proctor import Option
from proctor.toolkit import number

TITLE = "scorers"

REL_TOL = Option.value(
    "rel-tol",
    "X",
    number(0),
    1e-6,
    "numeric scorer: allowed error, as a share of the reference",
    affects="scoring",
    by_owner=True,
    owners=["numeric"],
)
ABS_TOL = Option.value(
    "abs-tol",
    "X",
    number(0),
    0.0,
    "numeric scorer: allowed error, as an amount",
    affects="scoring",
    by_owner=True,
    owners=["numeric"],
)
