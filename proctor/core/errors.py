"""The errors that Proctor explains instead of showing a traceback."""

import errno
from pathlib import Path

from proctor.core.record import Status

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EMFILE, errno.ENFILE)


class ProctorError(Exception):
    """Something the user can mend. The message names the cause and the next step."""


class DataError(ProctorError):
    """A dataset or another of the user's files cannot be read."""


class AttemptError(ProctorError):
    """An attempt broke, so it gets no score.

    `reason` becomes the record's `metadata.failure_reason`. A `permanent` error would hit every
    other row too, so it stops the run.
    """

    status: Status = "runtime_error"
    default_reason: str = "runtime_error"
    body = ""
    """What the provider sent with its error."""

    def __init__(self, message: str, *, reason: str = "", permanent: bool = False) -> None:
        super().__init__(message)
        self.reason = reason or self.default_reason
        self.permanent = permanent


class ProviderError(AttemptError):
    """The model's server failed, after the witness's retries."""

    status = default_reason = "provider_error"


class AgentError(AttemptError):
    """The agent failed although its provider and sandbox were healthy."""

    status = default_reason = "agent_error"


class SandboxError(AttemptError):
    """The sandbox or its engine failed."""

    default_reason = "sandbox_error"


class ScorerError(AttemptError):
    """No verdict could be reached. Resuming scores the saved reply again."""

    status = default_reason = "scorer_error"


class AuditFailed(AttemptError):
    """There is no proof that the answer is what it claims to be."""

    status = default_reason = "audit_failed"


class RunStopped(ProctorError):
    """The row was not attempted, because the run is ending early."""


class BudgetExceeded(ProctorError):
    """The attempt has used up its requests or tokens, which scores 0."""

    def __init__(self, message: str, *, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def cannot_write(error: OSError) -> AttemptError:
    advice = "Free some space, or mend the permissions of --output-dir"
    if error.errno in (errno.EMFILE, errno.ENFILE):
        advice = "Lower --concurrency, or raise the limit with `ulimit -n`"
    return AttemptError(
        f"Cannot write the run's files: {error.strerror or error}. {advice}.",
        reason="cannot_write",
        permanent=True,
    )


def as_fault(error: OSError, run_dir: Path) -> AttemptError:
    """Trouble with the run's own files stops the run. Any other is an error of one row."""
    in_run = isinstance(error.filename, str) and Path(error.filename).is_relative_to(run_dir)
    if in_run or error.errno in _OUT_OF_ROOM:
        return cannot_write(error)
    return AttemptError(f"The attempt broke on {type(error).__name__}: {error}. Resume the run.")
