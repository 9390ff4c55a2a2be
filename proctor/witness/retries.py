"""Deciding whether a failed request is made again, and what to say when it is not."""

import random

from proctor.core.errors import AttemptError, AuditFailed, ProviderError
from proctor.witness.faults import PERMANENT, Fault
from proctor.witness.upstream import Upstream
from proctor.witness.watch import ROWS_ALIKE

LONGEST_WAIT = 300.0
# A wait longer than this is shown, and holds the other rows too.
_SHORT_WAIT = 20.0
# A row that brings the server down each time must not do so for ever.
_MOST_OUTAGES = 5
_FAILED_GATES = ("model_changed", "images_dropped")


class Retries:
    """One call's tries."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self.made = 0
        self._since_outage = self._outages = 0

    async def wait(self, fault: Fault) -> bool:
        """Wait for the next try. False if there is to be none. Raises ProviderError."""
        upstream, allowed = self._upstream, self._upstream.settings.max_retries
        if not fault.passing:
            return False
        spent, long = self._since_outage >= allowed, fault.wait > _SHORT_WAIT
        # A tiny probe may pass a limit on tokens a minute that the row's own request does not.
        sure = long or fault.kind == "unreachable" or (fault.kind == "rate_limited" and allowed > 0)
        may_hold = (spent or long) and self._outages < _MOST_OUTAGES
        may_hold &= allowed > 0 or fault.about_the_server
        if may_hold and await upstream.wait_out(fault, sure=sure):
            self._outages, self._since_outage = self._outages + 1, 0
        elif spent or fault.wait > LONGEST_WAIT:
            return False
        else:
            await upstream.pause(fault.wait + backoff(0 if fault.wait else self._since_outage))
            self._since_outage += 1
        if upstream.halted.is_set():
            return False
        self.made += 1
        return True


def backoff(retries: int) -> float:
    """Seconds to wait, jittered so that refused requests do not all return together."""
    return min(2.0 ** min(retries, 5), 30.0) * random.uniform(0.5, 1)


def explain(
    fault: Fault,
    upstream: Upstream,
    retries: int = 0,
    *,
    alike: bool = False,
    replayed: bool = False,
) -> AttemptError:
    text = str(fault).rstrip(".")
    if replayed:
        text = f"The recorded request failed: {text}"
    if fault.kind == "prompt_cut":  # Shorter rows may be whole.
        return AuditFailed(f"{text}.", reason=fault.kind)
    if fault.kind in _FAILED_GATES:
        return AuditFailed(f"{text}.", reason=fault.kind, permanent=not replayed)
    if retries:
        text += f" (after {retries + 1} tries)"
    # A 403 may be about one row's content. Then it does not hit the first rows alike.
    permanent = not replayed and fault.kind in PERMANENT and (alike or fault.kind != "forbidden")
    if alike:
        text = f"The first {ROWS_ALIKE} rows all failed alike, and none was answered: {text}"
    if permanent:
        text += f". {upstream.endpoint.advice(fault.kind)}"
    elif fault.kind in ("image_rejected", "request_too_large"):
        text += ". If an image is too large, give --max-image-side or --max-image-bytes."
    elif alike:
        text += ". Mend the cause and resume. If it lies in those rows alone, a resume goes on."
    return ProviderError(text, reason=fault.kind, permanent=permanent or alike)
