"""A refused request's status, and why it was refused in a person's words."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from brinell.connectors.database import StorageError
from brinell.core.errors import NotFoundError
from brinell.core.records import State

_SUBJECTS = {
    "who": "your name",
    "into": "the condition to merge into",
    "until": "the end",
    "since": "the start",
    "body": "the request",
}
_COMPLAINTS = {
    "missing": "is missing",
    "string_too_short": "is empty",
    "string_too_long": "may have {max_length} characters at most",
    "string_pattern": "has characters that are not allowed, or too many",
    "string": "must be text",
    "int": "must be a whole number",
    "float": "must be a number",
    "greater_than": "is too small",
    "less_than": "is too large",
    "literal": "must be {expected}",
    "datetime": "must be a date and a time, such as 2026-03-01T06:00:00Z",
    "timezone": "needs a time zone, such as the Z of 2026-03-01T06:00:00Z",
    "extra": "is not part of this command",
    "union_tag_invalid": "must have one of these actions: {expected_tags}",
    "union_tag_not_found": "has no action",
    "json": "is not valid JSON",
}
"""By how pydantic's type of error begins."""


def explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestValidationError):
        problems = "; ".join(map(_in_words, error.errors()))
        return 400, problems.encode(errors="replace").decode()[:1000]
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, NotFoundError):
        return 404, str(error)
    return 507 if isinstance(error, StorageError) else 400, str(error)


def _in_words(problem: State) -> str:
    key = next(part for part in reversed(problem["loc"]) if isinstance(part, str))
    subject, kind = _SUBJECTS.get(key, f"the {key.replace('_', ' ')}"), problem["type"]
    if kind == "value_error":
        return f"{subject} is not accepted: {problem['ctx']['error']}"
    words = (words for start, words in _COMPLAINTS.items() if kind.startswith(start))
    return f"{subject} {next(words, 'is not valid').format_map(problem.get('ctx', {}))}"
