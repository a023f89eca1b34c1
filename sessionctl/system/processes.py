"""Which processes are alive, and which files they have open."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import dropwhile

import psutil
from msgspec import Struct

from sessionctl.model import File
from sessionctl.system import native

# A process's start time and a time it wrote down come from clocks that can drift apart.
_CLOCK_SLACK = 60
_INTERPRETERS = ("node", "nodejs", "bun")


def is_running(pid: object, since: float | None = None) -> bool:
    """Whether the process is alive and, if it left a mark at `since`, is old enough to have."""
    if not isinstance(pid, int) or isinstance(pid, bool) or not 0 < pid < 2**31:
        return False
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        return since is None or process.create_time() <= since + _CLOCK_SLACK
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def name_of(pid: int) -> str | None:
    """The name of a process's program, if it is still running."""
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).name() if pid > 0 else None
    return None


def can_look_into(pid: int) -> bool:
    """Whether OpenFiles sees what this process has open. Another user's is hidden."""
    return native.can_look_into(pid)


class Running(Struct, frozen=True):
    pid: int
    started: float
    cwd: str | None  # None where we may not look
    arguments: list[str]  # those after the program or its script


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0].lower()


def _arguments_of(line: list[str], program: str, package: str | None) -> list[str] | None:
    """None unless this command line runs that program."""
    if line and _stem(line[0]) in _INTERPRETERS:
        line = list(dropwhile(lambda word: word.startswith("-"), line[1:]))
    if not line:
        return None
    packaged = package and f"/node_modules/{package}/" in line[0].replace(os.sep, "/")
    return line[1:] if packaged or _stem(line[0]) == program else None


def running(program: str, package: str | None = None) -> list[Running]:
    """The processes of a program, run directly or by Node or Bun.

    npm's shims on Windows name a script in the `package` instead of the program.
    """
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            arguments = _arguments_of(process.cmdline(), program, package)
            if arguments is not None:
                cwd = process.as_dict(["cwd"])["cwd"] or None
                found.append(Running(process.pid, process.create_time(), cwd, arguments))
    return found


class OpenFiles:
    """Which files other processes have open. An answer is at most a second old."""

    def __init__(self) -> None:
        self._lookup: Callable[[File], Sequence[int]] | None = None
        self._stale_at = 0.0

    def _current(self) -> Callable[[File], Sequence[int]]:
        if not self._lookup or time.monotonic() >= self._stale_at:
            self._lookup, self._stale_at = native.survey_holders(), time.monotonic() + 1
        return self._lookup

    def holders(self, file: File) -> list[int]:
        """Their pids, with 0 for a process that cannot be named. Close your own handles first."""
        return list(self._current()(file))

    def any_of(self, files: Sequence[File]) -> bool:
        return bool(files) and any(map(self._current(), files))

    def holder(self, file: File) -> int | None:
        """A pid, 0 for a process that cannot be named, or None."""
        return next(iter(self.holders(file)), None)
