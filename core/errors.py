"""The exceptions that reach users."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something a user can put right. The message names the cause, and the fix where known."""


class NotFoundError(InputError):
    pass


class RestartError(Exception):
    """The process cannot go on, though nothing is wrong with what it was given."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Put what an error is about, such as a file, before its message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def in_words(error: InputError | OSError) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
