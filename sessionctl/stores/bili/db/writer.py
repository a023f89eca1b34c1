"""The only code that writes to index.db. The caller has established that nobody is attached."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sessionctl.model.errors import SessionctlError
from sessionctl.model.units import size_text
from sessionctl.stores.bili.db import rows, schema
from sessionctl.stores.bili.db.index import INCREMENTAL, size_on_disk
from sessionctl.system import database
from sessionctl.system.files import volume_of

_VACUUM_STEP = 8192  # pages; each step is one transaction, which keeps the WAL small


@contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    """To a sweep, a database that cannot be written is one more file that cannot."""
    try:
        yield
    except sqlite3.Error as error:
        raise OSError(None, str(error), path) from None


class Writer:
    def __init__(self, path: str, doomed: Sequence[str]) -> None:
        self._path = path
        self._size_before = sum(size_on_disk(path))
        with _as_os_error(path):
            self._db = database.connect(path, "rw")
            try:
                self._prepare(doomed)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, doomed: Sequence[str]) -> None:
        db = self._db
        # Held from the first transaction until we close, so no proxy can join midway.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        # We count references ourselves. SQLite would scan a table for each blob deleted.
        db.execute("PRAGMA foreign_keys = OFF")
        db.execute("PRAGMA synchronous = FULL")
        # Some builds zero every freed page, which would send all that we delete through the WAL.
        db.execute("PRAGMA secure_delete = FAST")
        db.execute("PRAGMA cache_size = -24000")
        with self.transaction():
            self._schema = schema.inspect(db)
            if self._schema.unknown:
                raise SessionctlError(f"its schema changed: {self._schema.unknown[0]}")
            self._used_before = self._used_after = self._used()
            self._count_references(doomed)

    def _used(self) -> int:
        pages, free, size = (
            database.pragma(self._db, name)
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

    def _references(self, condition: str = "1") -> str:
        selects = [
            f"SELECT {column} AS hash FROM {table} WHERE {column} IS NOT NULL AND {condition}"
            for table, column in self._schema.pointers
        ]
        return " UNION ALL ".join(selects)

    def _count_references(self, doomed: Sequence[str]) -> None:
        """One pass over the real references, because the stored refcounts can be wrong."""
        db = self._db
        db.execute("CREATE TEMP TABLE tally (hash TEXT PRIMARY KEY, uses INTEGER) WITHOUT ROWID")
        if not self._schema.pointers or not doomed:
            return
        own = self._references("session_id = ?1")
        db.executemany(
            f"INSERT OR IGNORE INTO tally SELECT hash, 0 FROM ({own})",
            [(session_id,) for session_id in doomed],
        )
        db.execute(
            f"REPLACE INTO tally SELECT hash, count(*) FROM ({self._references()}) "
            "WHERE +hash IN (SELECT hash FROM tally) GROUP BY hash"
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with _as_os_error(self._path), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def all_facts(self) -> list[rows.RowFacts]:
        return list(rows.read_all(self._db, self._schema))

    def drop(self, session_id: str) -> None:
        db, released = self._db, []
        if self._schema.pointers:
            released = db.execute(
                f"SELECT hash, uses - count(*) FROM ({self._references('session_id = ?1')}) "
                "JOIN tally USING (hash) GROUP BY hash",
                (session_id,),
            ).fetchall()
        for table, owner in self._schema.owners.items():
            db.execute(f"DELETE FROM {table} WHERE {owner} = ?", (session_id,))
        if released:
            shared = [blob for blob in released if blob[1]]
            db.executemany("UPDATE tally SET uses = ?2 WHERE hash = ?1", shared)
            db.executemany("UPDATE content SET refcount = ?2 WHERE hash = ?1", shared)
            unused = [(blob,) for blob, uses in released if not uses]
            db.executemany("DELETE FROM content WHERE hash = ?", unused)

    def _repair_blobs(self) -> None:
        """Set every refcount from the real references, and drop the blobs that have none."""
        with self.transaction():
            self._db.execute("DELETE FROM tally")
            self._db.execute(
                f"INSERT INTO tally SELECT hash, count(*) FROM ({self._references()}) GROUP BY hash"
            )
            self._db.execute("DELETE FROM content WHERE hash NOT IN (SELECT hash FROM tally)")
            real = "(SELECT uses FROM tally WHERE tally.hash = content.hash)"
            self._db.execute(f"UPDATE content SET refcount = {real} WHERE refcount != {real}")

    def _vacuum(self) -> None:
        folder = os.path.dirname(self._path)
        # A full vacuum writes a temporary copy, and then all of it again through the WAL.
        needed, free = 2 * self._used(), volume_of(folder)[2]
        if free < needed:
            raise SessionctlError(
                f"a full vacuum needs {size_text(needed)} free, and there is {size_text(free)}"
            )
        # The copy belongs on the volume that was measured, not in a small /tmp.
        self._db.execute("PRAGMA temp_store_directory = '{}'".format(folder.replace("'", "''")))
        try:
            self._db.execute("VACUUM")
        finally:
            self._db.set_progress_handler(None, 0)
            self._db.execute("PRAGMA temp_store_directory = ''")

    def compact(self, *, full: bool, stopped: Callable[[], bool]) -> None:
        with _as_os_error(self._path):
            self._used_after = self._used()
            if not stopped():
                self._compact(full, stopped)

    def _compact(self, full: bool, stopped: Callable[[], bool]) -> None:
        db = self._db
        db.set_progress_handler(stopped, 100_000)
        if full and self._schema.pointers:
            self._repair_blobs()
            self._used_after = self._used()
        if full:
            self._vacuum()
        elif database.pragma(db, "auto_vacuum") == INCREMENTAL:
            for _ in range(0, database.pragma(db, "freelist_count"), _VACUUM_STEP):
                if not stopped():
                    # execute() would run one step of the statement, and free one page.
                    db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_STEP})")

    def close(self) -> tuple[int, int]:
        """Bytes freed inside the file, and bytes by which the files shrank."""
        self._db.close()
        return (
            max(self._used_before - self._used_after, 0),
            max(self._size_before - sum(size_on_disk(self._path)), 0),
        )
