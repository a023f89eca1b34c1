"""Which processes are using the database, and whether each still has its WAL.

SQLite's own locking cannot answer that. The proxy also opens index.db as a plain file, which on
POSIX drops its lock. Another program that closes then deletes the WAL, and the proxy writes on
to files without a name. Nothing can be written soundly beside it.
"""

import errno
import os
from collections.abc import Collection
from contextlib import closing

from msgspec import Struct

from sessionctl.model import Hold
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.system import jsontext, native
from sessionctl.system.files import look
from sessionctl.system.processes import can_look_into, is_running

# Every connection to a WAL database holds a shared lock on this byte of the -shm file.
_ATTACHED_BYTE = 128
_UNNAMED = 0
_RESTART = "Stop the proxy cleanly, and start it again"


class Users(Struct, frozen=True):
    """The pids of other processes."""

    attached: set[int]
    adrift: set[int]  # those that have lost the WAL, or of which that cannot be told


def _announced(path: str) -> int | None:
    try:
        pid = jsontext.read_object(path).get("pid")
        return pid if is_running(pid, since=os.stat(path).st_ctime) else None
    except (FileNotFoundError, DamagedError):
        return None


class Lookout:
    """Closing a descriptor of -shm drops SQLite's locks, so close this after every connection."""

    def __init__(self, database: str) -> None:
        self._path, self._real = database, os.path.realpath(database)
        self._descriptors: dict[int, int] = {}  # by inode

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _lock_holder(self) -> int | None:
        """One of them. It gives away even a process that we may not look into."""
        if not native.UNLINKS_OPEN_FILES or not (shm := look(f"{self._real}-shm")):
            return None
        try:
            if shm.inode not in self._descriptors:
                self._descriptors[shm.inode] = os.open(shm.path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        return native.byte_holder(self._descriptors[shm.inode], _ATTACHED_BYTE)

    def users(self, proxies: Collection[int] = (), *, connected: bool = False) -> Users:
        """`connected` says that this process has the database open too. Raises OSError."""
        holders = native.survey_holders()
        main, wal, shm = (
            set(holders(file)) if (file := look(self._real + suffix)) else set()
            for suffix in ("", "-wal", "-shm")
        )
        locker = self._lock_holder()
        attached = main | {p for p in (locker, _announced(f"{self._path}.lock")) if p is not None}
        if not native.UNLINKS_OPEN_FILES:
            return Users(attached - {_UNNAMED} if connected else attached, set())
        adrift = main if locker is None else main - (wal & shm)
        # A proxy that has not got the file open keeps its sessions in files, if we see right.
        adrift |= {pid for pid in proxies if pid not in (*main, locker) and not can_look_into(pid)}
        if len(main) > 1:  # one may hide another's loss, where open files are known only by name
            lost = (f for f in native.deleted_files() if f.path.startswith(f"{self._real}-"))
            adrift |= {pid for file in lost for pid in file.pids}
        return Users(attached, adrift)

    def require_wal(self, proxies: Collection[int]) -> None:
        """The last look before a write, from under a read-only connection. Raises OSError."""
        if adrift := self.users(proxies, connected=True).adrift:
            cause = f"process {min(adrift)} has it open without its WAL; {_RESTART.lower()}"
            raise OSError(errno.EBUSY, cause, self._path)

    def hold(self, proxies: Collection[int], *, connected: bool = False) -> Hold | None:
        """None if everyone attached is one of these proxies, and has the WAL."""
        try:
            users = self.users(proxies, connected=connected)
        except OSError as error:
            message = f"cannot tell whether {self._path} is in use ({cause_of(error)})"
            return Hold("database-in-use", message, "Run gc as the user who runs the proxy.")
        if adrift := users.adrift.intersection(proxies):
            message = (
                f"the proxy with pid {min(adrift)} does not have the present WAL of {self._path} "
                "open, so a write beside it could corrupt the file"
            )
            return Hold("database-wal-lost", message, f"{_RESTART}.")
        # A process without a name is taken for the proxy, if there is one.
        if others := users.attached - {*proxies, *[_UNNAMED for _ in proxies]}:
            who = f"process {max(others)}" if max(others) else "another process"
            message = f"{who} is using {self._path}, and cannot be asked which sessions it holds"
            fix = "Quit it (it may be an agent that runs the proxy inline), then: sessionctl gc"
            return Hold("database-in-use", message, fix)
        return None


def user_of(database: str) -> int | None:
    """The pid of a process that is using it, or 0 if it has no name. Hold no connection now."""
    with closing(Lookout(database)) as lookout:
        return max(lookout.users().attached, default=None)
