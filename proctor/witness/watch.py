"""Watching one endpoint for the whole run: that it is up, and that the same model answers."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase

from proctor.core import clock
from proctor.core.errors import ProviderError
from proctor.witness.faults import Fault

ROWS_ALIKE = 5
FIRST_PAUSE = 1.0
RATE_LIMIT_PAUSE = 5.0
LONGEST_PAUSE = 15.0
_PROBE_SECONDS = 30.0


class Watch:
    """One for each model. `probe` makes a tiny request, and `show` says what the run waits for."""

    def __init__(
        self,
        name: str,
        probe: Callable[[], Awaitable[Fault | None]],
        outage_wait: float,
        allowed: Sequence[str] = (),
        show: Callable[[str], None] = lambda activity: None,
    ) -> None:
        self._name, self._probe, self._outage_wait = name, probe, outage_wait
        self._allowed, self._show = allowed, show
        self.first_served = ""
        """The model that the run's first reply named."""
        self.has_been_up = False
        self.peers = [self]
        """The watches of all models at this address."""
        self.outages: list[float] = []
        """How many seconds each one lasted that the run has waited out."""
        self._causes: list[str] | None = []
        self._outage: asyncio.Task[bool] | None = None
        self._not_before = 0.0

    async def answered(self, served: str, live: bool) -> str:
        """Note a row's reply that names this model. Returns a complaint if it is another one."""
        if live:
            self.has_been_up, self._causes = True, None
        # A router may serve one model from several hosts.
        served = served.partition(" via ")[0]
        self.first_served = self.first_served.partition(" via ")[0] or served
        if served in ("", self.first_served) or any(fnmatchcase(served, p) for p in self._allowed):
            return ""
        return (
            f"The model has changed: {self._name} first answered as {self.first_served!r}, and "
            f"now as {served!r}. Serve the first again and resume. If both names are one model, "
            "or a router chooses, allow that with --allow-model PATTERN"
        )

    async def failed_first(self, kind: str, message: str) -> bool:
        """Note a row that failed with no reply. True if enough have failed alike, and no other."""
        if self._causes is None:
            return False
        # Messages that are alike still differ in their counts and request ids.
        self._causes.append(kind + re.sub(r"\S*\d\S*", "", message))
        return self._causes[-ROWS_ALIKE:] == [self._causes[-1]] * ROWS_ALIKE

    async def wait_out(self, kind: str, message: str, wait: float, sure: bool) -> bool:
        """Wait until the provider is back. False if it is not down, or has never been up.

        Unless the caller is `sure`, a probe first tells an outage from one row's own trouble.
        Raises ProviderError once `--outage-wait` has passed.
        """
        if kind == "unreachable":
            # The address is right if another model, or the judge, has answered at it.
            self.has_been_up = any(peer.has_been_up for peer in self.peers)
        self.has_been_up |= kind == "rate_limited" and wait > 0
        if not (self.has_been_up and self._outage_wait):
            return False
        if sure:
            pause = wait or (RATE_LIMIT_PAUSE if kind == "rate_limited" else FIRST_PAUSE)
            self._not_before = max(self._not_before, clock.now() + pause)
        if self._outage is None:
            self._outage = asyncio.create_task(self._hold(Fault(kind, message)))
        return await asyncio.shield(self._outage) or sure

    async def _hold(self, fault: Fault) -> bool:
        """Probe until the provider answers. Having given up once, it stays that way."""
        began, pause, patience, down = clock.now(), FIRST_PAUSE, _PROBE_SECONDS, False
        deadline = began + self._outage_wait
        try:
            while self._not_before <= deadline:
                while (left := self._not_before - clock.now()) > 0:
                    down = True
                    self._show(self._describe(fault, began))
                    await asyncio.sleep(min(left, 1))
                try:
                    within = min(patience, max(deadline - clock.now(), 5))
                    found = await asyncio.wait_for(self._probe(), within)
                except TimeoutError:
                    # A server that is only busy keeps the probe in its queue.
                    found, patience = Fault("silent", "no reply to a probe"), patience * 2
                # The row's own trouble is not borne out by a probe that breaks in another way.
                unlike = found and found.kind == "broken_reply" != fault.kind and not down
                if found is None or unlike:
                    self._outage = None
                    self.outages += [clock.now() - began] if down else []
                    return down
                if clock.now() >= deadline:
                    break
                fault, down = found, True
                soonest = min(clock.now() + pause, deadline)
                self._not_before = max(self._not_before, soonest, clock.now() + found.wait)
                pause = min(pause * 2, LONGEST_PAUSE)
        finally:
            self._show("")
        raise self._given_up(fault, began)

    def _describe(self, fault: Fault, began: float) -> str:
        waited = f"{clock.now() - began:.0f} s of {self._outage_wait:g}"
        return f"waiting out an outage of {self._name} ({waited}): {str(fault)[:80]}"

    def _given_up(self, fault: Fault, began: float) -> ProviderError:
        asked = self._not_before - clock.now()
        state = f"has been down for {clock.now() - began:.0f} s"
        state = f"asks for a wait of {asked:.0f} s" if asked > 1 else state
        return ProviderError(
            f"The provider of {self._name} {state} ({fault}), and --outage-wait is "
            f"{self._outage_wait:g}. Resume the run when it is back, or raise --outage-wait.",
            reason=fault.kind,
            permanent=True,
        )

    def report(self) -> str:
        count, seconds = len(self.outages), sum(self.outages)
        outages = "an outage" if count == 1 else f"{count} outages"
        return f"The run waited out {outages} of {self._name}, for {seconds:.0f} s."

    async def close(self) -> None:
        if self._outage:
            self._outage.cancel()
            await asyncio.gather(self._outage, return_exceptions=True)
