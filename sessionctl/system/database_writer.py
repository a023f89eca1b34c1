"""The one way to write to another program's SQLite database, whether or not that program runs.

A program that also opens its database as a plain file loses its POSIX lock on it. A writer that
closes then takes itself for the last user, and deletes the live WAL. So a read-only connection,
whose shared lock forbids that, is opened first and closed last. While a Writer is open, this
process must close no plain descriptor of the database or of its -shm file.
"""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import apsw

from sessionctl.model import Compaction
from sessionctl.model.units import size_text
from sessionctl.system import database
from sessionctl.system.files import volume_of

# A waiting program polls for the lock, so it gets in only if we stay away for a while.
_TURN, _PAUSE = 0.2, 0.15  # seconds
_CHECKPOINT_PATIENCE = 0.2  # others cannot write while a truncating checkpoint waits
_CHECKPOINT_TRIES = 3
_VACUUM_STEP = 256  # pages
_SETTINGS = """
    PRAGMA wal_autocheckpoint = 0;  -- we checkpoint while we hold no lock
    PRAGMA secure_delete = FAST;    -- zeroing freed pages would send them all through the WAL
    PRAGMA foreign_keys = OFF;      -- nothing goes but what we name
    PRAGMA synchronous = FULL;
    PRAGMA cache_size = -16000;
"""


class Writer:
    """Every method fails with OSError: to a caller, this is one more file that may not be written.

    `admit` runs once the WAL is safe from deletion and before anything can be written. It may
    raise to turn back.
    """

    def __init__(self, path: str, admit: Callable[[], None] = lambda: None) -> None:
        self.path = path
        self._size_before = sum(database.size_on_disk(path))
        self._freed = 0
        self._held = self._began = self._ended = 0.0
        with self.failing(), ExitStack() as stack:
            guard = stack.enter_context(closing(database.open_uri(database.uri(path, "mode=ro"))))
            guard.execute("SELECT count(*) FROM sqlite_schema").fetchall()  # this takes the lock
            admit()
            self.db = stack.enter_context(closing(database.open_uri(database.uri(path, "mode=rw"))))
            self.db.execute(_SETTINGS).fetchall()
            self._connections = stack.pop_all()

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Inside, SQLite's errors become OSError."""
        try:
            yield
        except (apsw.Error, UnicodeDecodeError) as error:
            raise database.as_os_error(error, self.path) from None

    @property
    def due(self) -> bool:
        """Whether the open transaction has used up our turn, and should end."""
        return self.db.in_transaction and self._held + time.monotonic() - self._began >= _TURN

    def rest(self) -> None:
        """Let others write, if it is their turn. Whatever must be fresh is looked at after this."""
        if self._held >= _TURN:
            with self.failing():
                self._checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)  # so that the WAL is used again
            self._pause()
        elif time.monotonic() - self._ended >= _PAUSE:
            self._held = 0

    def _pause(self) -> None:
        time.sleep(max(self._ended + _PAUSE - time.monotonic(), 0))
        self._held = 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.rest()
        with self.failing():
            self.db.execute("BEGIN IMMEDIATE")
            self._began = time.monotonic()
            try:
                before = database.space(self.db).used
                yield
                freed = before - database.space(self.db).used
                self.db.execute("COMMIT")
                self._freed += freed
            finally:
                if self.db.in_transaction:
                    self.db.execute("ROLLBACK")
                self._ended = time.monotonic()
                self._held += self._ended - self._began

    def in_turns(self, step: Callable[[], bool], stopped: Callable[[], bool]) -> None:
        """Repeat a short step, in paced transactions, for as long as it says that more is left."""
        more = True
        while more and not stopped():
            with self.transaction():
                while (more := step()) and not self.due:
                    pass

    def shrink(self, stopped: Callable[[], bool]) -> None:
        """Give free pages back, if the database allows that without a rewrite."""

        def step() -> bool:
            self.db.execute(f"PRAGMA incremental_vacuum({_VACUUM_STEP})").fetchall()
            return bool(self.db.pragma("freelist_count"))

        with self.failing():
            space = database.space(self.db)
        if space.incremental and space.free:
            self.in_turns(step, stopped)

    def vacuum(self, stopped: Callable[[], bool]) -> None:
        """Rewrite the file, under one long write lock. Without room for it, raises ENOSPC."""
        folder = os.path.dirname(os.path.realpath(self.path))
        with self.failing():
            self.checkpoint()
            # It writes a temporary copy, and then all of it again through the WAL.
            needed, free = 2 * database.space(self.db).used, volume_of(folder)[2]
            if free < needed:
                lack = f"needs {size_text(needed)} free, and there is {size_text(free)}"
                raise OSError(errno.ENOSPC, f"a full vacuum {lack}", self.path)
            # The copy belongs on the volume that was measured, not in a small temp folder.
            with suppress(UnicodeEncodeError):
                self.db.pragma("temp_store_directory", folder)
            self.db.set_progress_handler(stopped, 10_000)
            try:
                with suppress(apsw.InterruptError):
                    self.db.execute("VACUUM")
            finally:
                self.db.set_progress_handler(None)
                self.db.pragma("temp_store_directory", "")
                self._ended = time.monotonic()

    def _checkpoint(self, mode: int) -> bool:
        try:
            self.db.wal_checkpoint("main", mode)
        except apsw.BusyError:
            return False
        return True

    def checkpoint(self) -> bool:
        """Fold the WAL into the file and empty it. False if another connection is in the way."""
        with self.failing():
            database.wait_for_locks(self.db, _CHECKPOINT_PATIENCE)
            try:
                for _ in range(_CHECKPOINT_TRIES):
                    if self._held >= _TURN:
                        self._pause()
                    self._checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)  # the bulk, blocking nobody
                    if self._checkpoint(apsw.SQLITE_CHECKPOINT_TRUNCATE):
                        return True
                    self._held, self._ended = _TURN, time.monotonic()
                return False
            finally:
                database.wait_for_locks(self.db, database.PATIENCE)

    def close(self) -> Compaction:
        """Always call it. What was committed stays so, even if the last checkpoint fails."""
        with self._connections, suppress(OSError):
            self.checkpoint()
        shrunk = self._size_before - sum(database.size_on_disk(self.path))
        return Compaction(self.path, max(self._freed, 0), max(shrunk, 0))
