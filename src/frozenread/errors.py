"""Exceptions whose messages are shown to the user."""


class FrozenReadError(Exception):
    """An error that the user can correct. Its message is plain language and is displayed unchanged."""


class CancelledError(FrozenReadError):
    """Raised by a progress callback to cancel the operation that called it."""


def to_user_error(error: BaseException) -> FrozenReadError | None:
    """Convert `error` to a `FrozenReadError`, or return None if it indicates a bug in the program."""
    if isinstance(error, FrozenReadError):
        return error
    if isinstance(error.__cause__, FrozenReadError):
        return error.__cause__
    if isinstance(error, MemoryError):
        return FrozenReadError("The computer ran out of memory. Close other programs, or open a smaller region.")
    if isinstance(error, OSError) and error.strerror:
        return FrozenReadError(f"A file could not be read or written: {error.strerror}.")
    return None
