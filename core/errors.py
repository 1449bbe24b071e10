"""The exceptions that reach users."""


class InputError(Exception):
    """Something a user can put right. The message names the cause, and the fix where known."""


class NotFoundError(InputError):
    pass


def in_words(error: InputError | OSError) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
