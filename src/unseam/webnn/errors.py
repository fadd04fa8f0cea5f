"""The specification's exceptions. Each is also the built-in one that pywebnn raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from unseam.errors import UnseamError


class ValidationError(UnseamError, ValueError, TypeError):
    """An argument is not valid: the specification's TypeError, and pywebnn's ValueError."""


class InvalidStateError(UnseamError, RuntimeError):
    """The object is destroyed or used up, or was not created for this use."""


class OperationError(UnseamError, RuntimeError):
    """A valid graph could not be compiled or run."""


class FileError(UnseamError, OSError):
    """A graph could not be saved or loaded."""


@contextmanager
def reported_as(kind: type[UnseamError]) -> Iterator[None]:
    """Give the errors of the layers below one of the types above."""
    try:
        yield
    except UnseamError as error:
        raise kind(str(error)) from error


class named:
    """Begins the message of an error within it with what was being done.

    A class, since a generator costs more than a small graph's whole dispatch.
    """

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, UnseamError):
            error.args = (f"{self._subject}: {error}",)
