"""Errors that reach the user as one message and an exit status, never as a traceback."""

from collections.abc import Callable
from typing import TypeVar

from sessionctl.model.disk import Problem

T = TypeVar("T")


class SessionctlError(Exception):
    """Refused or failed."""

    exit_status = 1
    code = "failed"


class NotFoundError(SessionctlError):
    code = "not-found"


class AmbiguousError(SessionctlError):
    code = "ambiguous"


class SettingsError(SessionctlError):
    """Bad usage or settings, noticed before anything was touched."""

    exit_status = 2
    code = "usage"


class BusyError(SessionctlError):
    """Another run holds the lock."""

    exit_status = 3
    code = "busy"


class DamagedError(SessionctlError):
    """Data is not what its format says. The caller knows which file, and adds that."""

    def __init__(self, cause: str, code: str = "damaged") -> None:
        super().__init__(cause)
        self.code = code


def cause_of(error: BaseException) -> str:
    """The error in words, without errno or a repeat of the path."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def explain(error: BaseException) -> str:
    """The error in words, after its file if it has one."""
    path = getattr(error, "filename", None)
    return f"{path}: {cause_of(error)}" if path else cause_of(error)


def attempt[T](reader: Callable[[str], T], path: str) -> T | Problem:
    """What the reader makes of a file, with damage as a value instead of an error."""
    try:
        return reader(path)
    except DamagedError as error:
        return Problem(path, str(error), error.code)
    except OSError as error:
        return Problem(path, cause_of(error), "inaccessible")
    except MemoryError:
        return Problem(path, "too large for the memory available", "inaccessible")
