"""Whether any process is, or may be, using the database.

SQLite's own locking cannot answer that. The proxy also opens index.db as a plain file, which on
POSIX drops its lock; a writer then takes itself for the last user and deletes the live WAL.
"""

import os
import struct
import sys

from sessionctl.model import Hold
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.system import jsontext
from sessionctl.system.processes import is_running, open_files

# Every connection to a WAL database holds a shared lock on this byte of the -shm file.
_ATTACHED_BYTE = 128
_FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock


def _lock_holder(path: str) -> int | None:
    """Closing this descriptor drops our own locks on the file, so hold no connection now."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with open(path, "rb") as file:
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _ATTACHED_BYTE, 1, 0)
            kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, question))
    except FileNotFoundError:
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)


def _announced(path: str) -> int | None:
    try:
        pid = jsontext.read_object(path).get("pid")
    except (FileNotFoundError, DamagedError):
        return None
    return pid if is_running(pid, since=os.stat(path).st_ctime) else None


def user_of(database: str) -> int | None:
    """The pid of a process that is using it, or a number below 1 if that cannot be told."""
    if (pid := _lock_holder(f"{database}-shm")) is not None:
        return pid
    status = os.stat(database)
    return _announced(f"{database}.lock") or open_files().get((status.st_dev, status.st_ino))


def attached(database: str) -> Hold | None:
    """None only when it is established that nobody is attached."""
    if sys.platform != "linux":
        message = f"on this system there is no sure way to tell that nobody is using {database}"
        return Hold("database-unprovable", message, "Stop the proxy, then: bili sessions rm ID")
    try:
        pid = user_of(database)
    except OSError as error:
        message = f"cannot tell whether {database} is in use ({cause_of(error)})"
        return Hold("database-in-use", message, "Run gc as the user who runs the proxy.")
    if pid is None:
        return None
    who = f"process {pid}" if pid > 0 else "another process"
    fix = "Stop the proxy, and any agent that runs it inline, then: sessionctl gc"
    return Hold("database-in-use", f"{who} is using {database}", fix)
