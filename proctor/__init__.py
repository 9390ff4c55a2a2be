"""Evaluate models and agent harnesses with pytest, and get scores that come with proof.

The names here and in `proctor.toolkit` are the public interface. They load on first use.
"""

from typing import TYPE_CHECKING

from proctor.core import lazy

if TYPE_CHECKING:
    from proctor.api.context import Context as Context
    from proctor.api.gates import Gate as Gate
    from proctor.api.gates import assert_gates as assert_gates
    from proctor.api.harness import Attempt as Attempt
    from proctor.api.harness import Harness as Harness
    from proctor.api.sandbox import Completed as Completed
    from proctor.api.sandbox import Runtime as Runtime
    from proctor.api.sandbox import Sandbox as Sandbox
    from proctor.api.sandbox import SandboxInfo as SandboxInfo
    from proctor.api.sandbox import TaskSandbox as TaskSandbox
    from proctor.api.scorer import Scorer as Scorer
    from proctor.api.scorer import Submission as Submission
    from proctor.api.scorer import Verdict as Verdict
    from proctor.core.check import Check as Check
    from proctor.core.check import CheckResult as CheckResult
    from proctor.core.check import Collect as Collect
    from proctor.core.check import Environment as Environment
    from proctor.core.check import Healthcheck as Healthcheck
    from proctor.core.check import Solution as Solution
    from proctor.core.errors import AgentError as AgentError
    from proctor.core.errors import AttemptError as AttemptError
    from proctor.core.errors import DataError as DataError
    from proctor.core.errors import ProctorError as ProctorError
    from proctor.core.errors import SandboxError as SandboxError
    from proctor.core.errors import ScorerError as ScorerError
    from proctor.core.record import DatasetInfo as DatasetInfo
    from proctor.core.record import Json as Json
    from proctor.core.record import Manifest as Manifest
    from proctor.core.record import Record as Record
    from proctor.core.record import Step as Step
    from proctor.core.summary import Summary as Summary
    from proctor.core.task import Attachment as Attachment
    from proctor.core.task import Task as Task
    from proctor.data.benchmark import Benchmark as Benchmark
    from proctor.data.benchmark import Dataset as Dataset
    from proctor.data.images.prepare import Picture as Picture
    from proctor.data.quiz import load_questions as load_questions
    from proctor.data.rows import DataRow as DataRow
    from proctor.data.rows import Rows as Rows
    from proctor.data.rows import load_rows as load_rows
    from proctor.options import Option as Option
    from proctor.options import Options as Options
    from proctor.plugin.marks import rows as rows
    from proctor.report.saved_run import SavedRun as SavedRun
    from proctor.report.saved_run import load_run as load_run
    from proctor.witness.judge import Judge as Judge
    from proctor.witness.reply import Reply as Reply
else:
    __all__, __getattr__ = lazy.exports(__name__)
