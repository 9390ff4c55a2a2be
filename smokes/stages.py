"""Running the readiness stages in order, each once, whichever of their tests were selected."""

import asyncio
from collections.abc import Sequence

import pytest

from proctor.api.harness import Harness
from proctor.api.sandbox import Runtime
from proctor.audit.audit import audit
from proctor.audit.findings import Audit
from proctor.core.errors import ProctorError
from proctor.options.run import HARNESS
from proctor.plugin.session import Session
from proctor.store.readiness import STAGES, Readiness, Stage
from proctor.witness.endpoint import require_endpoint

from . import pilot
from .preflight import preflight

_BUILD_TIMES = (
    "An image takes a few minutes to build, and ZeroClaw's about 18 minutes of processor time. "
    "`proctor images build` with no name builds all that are missing."
)


class Stages:
    def __init__(self, session: Session, runtime: Runtime) -> None:
        self._session, self._runtime = session, runtime
        self._state = Readiness()
        self._audit: Audit | None = None

    async def reach(self, last: str) -> None:
        """Run the stages up to `last`. A failure fails this test, and skips those after it."""
        if reason := self._state.stopped():
            pytest.skip(reason)
        for name in STAGES[: STAGES.index(last) + 1]:
            if name not in self._state.stages:
                try:
                    stage = await (self._validate() if name == "validate" else self._preflight())
                except ProctorError as error:
                    stage = Stage(passed=False, message=str(error))
                self._state.stages[name] = stage
                self._state.save(self._session.run_dir)
            if reason := self._state.stopped():
                pytest.fail(reason, pytrace=False)

    def audit(self) -> Audit:
        if self._audit is None:
            self._audit = audit(self._session.run_dir)
            self._audit.save(self._session.run_dir)
        return self._audit

    def close(self) -> None:
        """A run that was stopped early gets an audit too, which says why it is not ready."""
        if self._state.stages:
            self.audit()

    async def _validate(self) -> Stage:
        """Check, with no model call, that the pilot has its endpoint, rows, engine and images."""
        session, options = self._session, self._session.options
        # A verdict from an earlier session must not outlive this one's failure.
        (session.run_dir / "audit.json").unlink(missing_ok=True)
        harnesses = [session.components.harness(name) for name in options[HARNESS] or pilot.AGENTS]
        problems = []
        try:
            require_endpoint(options)
        except ProctorError as error:
            problems.append(str(error))
        try:
            self._state.rows = pilot.plan_rows(options, harnesses)
        except ProctorError as error:
            problems.append(str(error))
        problems += await session.call(_try_sandboxes(self._runtime, harnesses))
        if any("images build" in problem for problem in problems):
            problems.append(_BUILD_TIMES)
        if problems:
            raise ProctorError("\n".join(problems))
        return Stage(passed=True)

    async def _preflight(self) -> Stage:
        session = self._session
        upstream = await session.upstream()
        return await session.call(preflight(upstream, self._runtime, session.options))


async def _try_sandboxes(runtime: Runtime, harnesses: Sequence[Harness]) -> list[str]:
    """Start each image once, and say what is wrong with each."""

    async def problem(image: str) -> str:
        try:
            async with runtime.open(image, None) as sandbox:
                engine = sandbox.info.engine
        except ProctorError as error:
            return str(error)
        if engine != runtime.name:
            return (
                f"The engine says that it is {engine}, not {runtime.name}. Point the socket at "
                f"the right engine, or use --runtime={engine}."
            )
        return ""

    # The preflight runs in `base`. Another harness may open whatever it likes.
    images = ["base", *(harness.image for harness in harnesses if harness.image)]
    problems = await asyncio.gather(*map(problem, dict.fromkeys(images)))
    return list(dict.fromkeys(filter(None, problems)))
