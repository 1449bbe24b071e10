"""The one exception that reaches users."""


class InputError(Exception):
    """Something a user can put right. The message names the cause, and the fix where known."""
