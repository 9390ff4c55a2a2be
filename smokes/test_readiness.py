"""Is this machine ready for a long run with agents? See docs/agents.md."""

from collections.abc import Awaitable, Callable, Iterator

import pytest

from proctor import Harness, Record, Task, assert_gates, rows
from proctor.api.sandbox import Runtime
from proctor.plugin.session import Session

from . import pilot
from .stages import Stages

Grade = Callable[[Task, Harness], Awaitable[Record]]

pytestmark = pytest.mark.in_order
on_the_runs_loop = pytest.mark.asyncio(loop_scope="session")


@pytest.fixture(scope="session")
def stages(proctor_session: Session, sandbox: Runtime) -> Iterator[Stages]:
    stages = Stages(proctor_session, sandbox)
    yield stages
    stages.close()


@on_the_runs_loop
async def test_validate(stages: Stages) -> None:
    await stages.reach("validate")


@on_the_runs_loop
async def test_preflight(stages: Stages) -> None:
    await stages.reach("preflight")


@rows(pilot.BENCHMARK, harnesses=pilot.AGENTS, pick=pilot.pick, ahead=True)
async def test_pilot(task: Task, harness: Harness, grade: Grade, stages: Stages) -> None:
    await stages.reach("preflight")
    record = await grade(task, harness)
    assert_gates(record)


@on_the_runs_loop
async def test_audit(stages: Stages) -> None:
    await stages.reach("preflight")
    audit = stages.audit()
    if not audit.audit_passed:
        lines = [audit.verdict(), *(finding.line() for finding in audit.findings)]
        pytest.fail("\n".join(lines), pytrace=False)
