"""`json_schema`: whether a reply is JSON that a schema allows."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import jsonschema
import msgspec
from jsonschema.protocols import Validator

from proctor import Scorer, ScorerError, Submission, Task, Verdict

from .patterns import search
from .replies import brief, spoken

_FENCE = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL | re.IGNORECASE)
_MOST_SHOWN = 5
_UNTIMED = re.compile(r'"(?:patternProperties|\$schema)":')
"""Under these, jsonschema matches patterns with `re`, which nothing can interrupt."""
_TRIAL_SECONDS = 2
_TRIAL = """
import json, signal, sys, jsonschema
kind, schema, value, seconds = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_PROF, seconds)
list(getattr(jsonschema, kind)(schema).iter_errors(value))
"""


class JsonSchema(Scorer):
    name = "json_schema"

    def refuses(self, task: Task) -> str | None:
        try:
            _validators(task.rubric, task.references)
        except ScorerError as error:
            return str(error)
        return None

    async def score(self, submission: Submission) -> Verdict:
        return await asyncio.to_thread(self._score, submission)

    def _score(self, submission: Submission) -> Verdict:
        validators = _validators(submission.rubric, submission.references)
        text = spoken(submission.response)
        shown = brief(text, 200) or None
        try:
            value = msgspec.json.decode(fenced[1] if (fenced := _FENCE.fullmatch(text)) else text)
            errors = [error for one in validators for error in _errors(one, value)]
        except (msgspec.DecodeError, RecursionError) as error:
            return Verdict(False, shown, self.name, f"the reply is not JSON ({error})")
        found = [
            brief(f"{error.json_path}: {error.message}", 200) for error in errors[:_MOST_SHOWN]
        ]
        reason = found[0] if found else "the reply fits the schema"
        return Verdict(not found, shown, self.name, reason, details={"errors": found})


def _errors(validator: Validator, value: Any) -> Iterable[jsonschema.ValidationError]:
    """Raises ScorerError for a pattern that would go on for too long."""
    if _UNTIMED.search(json.dumps(validator.schema)):
        given = json.dumps([type(validator).__name__, validator.schema, value, _TRIAL_SECONDS])
        command = [sys.executable, "-P", "-c", _TRIAL]
        trial = subprocess.run(command, input=given, text=True, capture_output=True, check=False)
        if trial.returncode == -signal.SIGPROF:
            raise ScorerError(
                f"The schema's patterns took over {_TRIAL_SECONDS} s on this reply. Rewrite them "
                "with no repeat inside a repeat, such as (a+)+."
            )
    return validator.iter_errors(value)


def _validators(rubric: Mapping[str, Any], references: tuple[str, ...]) -> list[Validator]:
    """The row's schema, and the values that it must equal. Without one, the reference is one."""
    schema = rubric.get("schema")
    if schema is None:
        if len(references) > 1:
            raise ScorerError("The row has several schemas. Join them into one with `anyOf`.")
        return [_validator(reference) for reference in references]
    validators = [_validator(schema if isinstance(schema, str) else json.dumps(schema))]
    if references:
        values = [_parsed(reference, "reference") for reference in references]
        validators.append(jsonschema.Draft202012Validator({"enum": values}))
    return validators


def _parsed(text: str, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ScorerError(
            f"The {what} {brief(text)!r} is not JSON ({error}). Correct it, or leave it out."
        ) from None


@lru_cache(maxsize=256)
def _validator(text: str) -> Validator:
    schema = _parsed(text, "schema")
    kind: type[Validator] = jsonschema.Draft202012Validator
    if isinstance(schema, dict) and isinstance(schema.get("$schema"), str):
        kind = jsonschema.validators.validator_for(schema, kind)
    if not isinstance(schema, dict) or kind.VALIDATORS.keys().isdisjoint(schema):
        raise ScorerError(
            f"{brief(text)!r} has no keyword of JSON Schema, such as `type`, so every reply would "
            "pass. Put the schema in the row's `schema`, and an expected value in its answer."
        )
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ScorerError(
            f"The schema is wrong at {error.json_path}: {brief(error.message, 150)}. Correct it."
        ) from None
    # jsonschema would fetch another file, and a verdict must follow from the record alone.
    if outside := next((ref for ref in _references(schema) if not _holds(schema, ref)), None):
        raise ScorerError(f"The schema refers to {brief(outside)!r}. Copy that into its `$defs`.")
    timed = jsonschema.validators.extend(kind, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    timed.__name__ = kind.__name__  # By which the trial finds the draft.
    schema.pop("$schema", None)  # A `$ref` to the root would lead back to the untimed `kind`.
    made: Validator = timed(schema, format_checker=kind.FORMAT_CHECKER)
    return made


def _pattern(_: Validator, pattern: str, value: object, __: object) -> Iterator[Exception]:
    if isinstance(value, str) and not search(pattern, value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _references(part: Any) -> Iterator[str]:
    items = part.items() if isinstance(part, dict) else enumerate(part)
    for key, value in items:
        if isinstance(value, dict | list):
            yield from _references(value)
        elif key in ("$ref", "$dynamicRef", "$recursiveRef") and isinstance(value, str):
            yield value


def _holds(schema: Any, reference: str) -> bool:
    """Whether a reference stays inside the schema, and its path leads somewhere."""
    if not reference.startswith("#/"):
        return reference.startswith("#")
    try:
        for step in unquote(reference[2:]).split("/"):
            key = step.replace("~1", "/").replace("~0", "~")
            schema = schema[int(key) if isinstance(schema, list) else key]
    except (LookupError, TypeError, ValueError):
        return False
    return True
