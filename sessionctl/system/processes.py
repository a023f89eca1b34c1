"""Which processes are alive, and which files they have open."""

import os
import time
from contextlib import suppress

from sessionctl.model import File

# A process's start time and a time it wrote down come from clocks that can drift apart.
_CLOCK_SLACK = 60


def is_running(pid: object, since: float | None = None) -> bool:
    """Whether the process is alive and, if it left a mark at `since`, is old enough to have."""
    import psutil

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


def open_files() -> dict[tuple[int, int], int]:
    """(device, inode) -> pid, for each file open in another process that we may look into."""
    import psutil

    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for opened in process.open_files() if process.pid != os.getpid() else ():
                with suppress(OSError):
                    status = os.stat(opened.path)
                    found[status.st_dev, status.st_ino] = process.pid
    return found


class OpenFiles:
    """Which files other processes have open. An answer is at most a second old."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, int], int] = {}
        self._stale_at = 0.0

    def holder(self, file: File) -> int | None:
        """A pid, 0 for a process that cannot be named, or None."""
        if time.monotonic() >= self._stale_at:
            self._found, self._stale_at = open_files(), time.monotonic() + 1
        return self._found.get((file.device, file.inode))
