"""Fitting a run's concurrency to the number of files that a process may have open."""

import contextlib
import resource

_FOR_THE_PROCESS = 64
# A connection, a wire log and up to two files of logprobs. A sandbox's pipes need several more.
_FOR_AN_ATTEMPT, _FOR_A_SANDBOX = 4, 12
# macOS has no hard limit to report, and refuses a soft one above this.
_ALWAYS_ALLOWED = 10_240


def make_room(attempts: int, *, sandboxed: bool = False) -> int:
    """Raise the soft limit if need be, and give the number of attempts that fit, up to these."""
    each = _FOR_AN_ATTEMPT + _FOR_A_SANDBOX * sandboxed
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return attempts
    generous = 4 * _FOR_THE_PROCESS + attempts * (_FOR_AN_ATTEMPT + _FOR_A_SANDBOX)
    for wanted in (min(generous, _ALWAYS_ALLOWED), generous):
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with contextlib.suppress(ValueError, OSError, OverflowError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            soft = max(soft, wanted)
    return max(1, min(attempts, (soft - _FOR_THE_PROCESS) // each))
