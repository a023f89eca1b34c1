"""A read-only view of index.db, which is safe beside a running proxy."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili.db import schema
from sessionctl.system import database

INCREMENTAL = 2  # of PRAGMA auto_vacuum


class Index:
    def __init__(self, path: str) -> None:
        self.path = path
        self.db = database.connect(path)
        try:
            self.schema = schema.inspect(self.db)
            self.incremental = database.pragma(self.db, "auto_vacuum") == INCREMENTAL
            pages = database.pragma(self.db, "freelist_count")
            self.free_pages, self.free_bytes = pages, pages * database.pragma(self.db, "page_size")
        except sqlite3.Error:
            self.db.close()
            raise


@contextmanager
def reading(path: str) -> Iterator[Index]:
    """Raises DamagedError for whatever SQLite cannot read, inside the block too."""
    try:
        index = Index(path)
        try:
            yield index
        finally:
            index.db.close()
    except sqlite3.Error as error:
        raise DamagedError(str(error)) from None


def size_on_disk(path: str) -> tuple[int, int]:
    """Bytes of the database and of its WAL."""
    main, wal = (os.path.getsize(p) if os.path.exists(p) else 0 for p in (path, f"{path}-wal"))
    return main, wal
