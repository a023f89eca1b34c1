"""Which other processes are using a SQLite database.

Ask only while this process has no connection to it: closing the -shm file drops our locks on it.
"""

import os
from collections.abc import Iterable

from sessionctl.system import native
from sessionctl.system.files import look
from sessionctl.system.processes import OpenFiles, name_of

# Bytes of the -shm file that SQLite locks: https://sqlite.org/walformat.html
_TRANSACTIONS = (120, *range(123, 128))  # the writer's, and the readers'
_ATTACHED = (128,)


def _holder(path: str, offsets: Iterable[int]) -> int | None:
    try:
        with open(f"{os.path.realpath(path)}-shm", "rb") as file:
            holders = [native.byte_holder(file.fileno(), offset) for offset in offsets]
    except FileNotFoundError:
        return None
    except OSError:
        return 0
    return max((pid for pid in holders if pid is not None), default=None)


def attached(path: str) -> int | None:
    """The pid of a process that has it open, 0 for one that cannot be named, or None."""
    if pid := _holder(path, _ATTACHED):
        return pid
    file = look(os.path.realpath(path))
    opener = OpenFiles().holder(file) if file else None
    return pid if opener is None else opener


def in_transaction(path: str) -> int | None:
    """The same for one whose open transaction keeps the WAL from being emptied."""
    pid = _holder(path, _TRANSACTIONS)
    return (attached(path) or 0) if pid == 0 else pid


def described(pid: int) -> str:
    if not pid:
        return "another process"
    return f"process {pid} ({name})" if (name := name_of(pid)) else f"process {pid}"
