"""An xdist scheduler that tells each worker all of its rows in advance."""

from collections import Counter
from collections.abc import Callable
from typing import Any, cast

import pytest
from xdist.scheduler import LoadScheduling

from proctor.data.selection import block
from proctor.run.plan import Plan

# A test that takes its worker down this often is reported, not dealt again.
_MOST_CRASHES = 5


class RowScheduling(LoadScheduling):  # type: ignore[misc]
    """Rows that run ahead are dealt at once, each worker getting one block of every group.

    The blocks need no balancing, because slots are shared: a free one goes to whichever worker
    still has rows. A block is contiguous so that a worker reads only its part of the dataset.
    Other tests are dealt one at a time. With no rows at all, this is xdist's own `load`.
    """

    collection: list[str] | None

    def __init__(
        self,
        config: pytest.Config,
        log: Any,
        plan: Callable[[], Plan | None],
        announce: Callable[[Any, list[int]], None],
        *,
        keep_workers: bool,
    ) -> None:
        super().__init__(config, log)
        self._plan = plan
        self._announce = announce
        self._keep_workers = keep_workers
        """Whether idle workers stay for a lost host's rows, since that host cannot be restarted."""
        self._crashes: Counter[int] = Counter()
        self.last_reported: dict[Any, int] = {}
        """Each worker's latest test with an outcome, which must not be counted a second time."""

    @property
    def workers(self) -> list[Any]:
        """Those that can take more tests."""
        return [n for n in self.nodes if n in self.node2collection and not n.shutting_down]

    def schedule(self) -> None:
        if self._plan() and self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection = next(iter(self.node2collection.values()))
            self.pending[:] = range(len(self.collection or ()))
        super().schedule()

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        plan = self._plan()
        if plan is None:
            super().check_schedule(node, duration)
            return
        if self.collection is None or node not in self.workers:
            return
        if self.pending:
            self._deal(plan)
        for worker in () if self.pending or self._keep_workers else self.workers:
            worker.shutdown()

    def _deal(self, plan: Plan) -> None:
        workers, waiting = self.workers, set(self.pending)
        hands: dict[Any, list[int]] = {worker: [] for worker in workers}

        def take(positions: list[int]) -> list[int]:
            taken = [position for position in positions if position in waiting]
            waiting.difference_update(taken)
            return taken

        hands[workers[0]] += take(plan.in_order)
        for group in plan.ahead:
            rows = take(group)
            for number, worker in enumerate(sorted(workers, key=lambda w: len(hands[w]))):
                hands[worker] += block(rows, number, len(workers))
        self.pending[:] = [position for position in self.pending if position in waiting]
        # A worker starts a test only when it knows the one after it.
        for depth in (1, 2):
            for worker in workers:
                if self.pending and len(self.node2pending[worker]) + len(hands[worker]) < depth:
                    hands[worker].append(self.pending.pop(0))
        for worker, hand in hands.items():
            if hand:
                self.node2pending[worker] += hand
                self._announce(worker, hand)
                try:
                    worker.send_runtest_some(hand)
                except OSError:
                    continue  # It has just died. Its tests come back through `remove_node`.

    def remove_node(self, node: Any) -> str | None:
        unfinished = self.node2pending.get(node)
        if self._plan() and unfinished and self.last_reported.get(node) == unfinished[0]:
            del unfinished[0]
        self._crashes.update((unfinished or [])[:1])
        if not (self._plan() and unfinished) or self._crashes[unfinished[0]] >= _MOST_CRASHES:
            return cast(str | None, super().remove_node(node))
        self.pending += self.node2pending.pop(node)
        for worker in self.workers:
            self.check_schedule(worker)
        return None
