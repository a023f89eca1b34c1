"""Reading another program's SQLite database, which is safe while that program runs."""

import errno
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote

import apsw
from msgspec import Struct

from sessionctl.model.errors import DamagedError
from sessionctl.system.files import volume_of

Connection = apsw.Connection
Bindings = Sequence[Any] | Mapping[str, Any]

PATIENCE, _POLL = 5.0, 0.002  # seconds, for another program's lock
_SHM_SIZE = 32_768
_INCREMENTAL = 2  # of PRAGMA auto_vacuum


class Space(Struct, frozen=True):
    """Bytes in a database's pages."""

    used: int
    free: int
    incremental: bool  # free pages can be given back without rewriting the file


def uri(path: str, options: str) -> str:
    """Escaping the separators too lets any path through: UNC, `\\\\?\\`, or not UTF-8."""
    return f"file:{quote(os.fsencode(path), safe='')}?{options}"


def quoted(name: str) -> str:
    """A table's or a column's name, for use in a statement."""
    return "`{}`".format(name.replace("`", "``"))


def wait_for_locks(db: Connection, patience: float) -> None:
    """SQLite's own wait backs off to ten tries a second, and misses a busy program's short gaps."""
    deadline = 0.0

    def try_again(tries: int) -> bool:
        nonlocal deadline
        deadline = deadline if tries else time.monotonic() + patience
        time.sleep(_POLL)
        return time.monotonic() < deadline

    db.set_busy_handler(try_again)


def open_uri(address: str) -> Connection:
    """The address's `mode` decides what is allowed. Nothing starts a transaction by itself."""
    flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    db = Connection(address, flags=flags)
    wait_for_locks(db, PATIENCE)
    # Otherwise closing tries for an exclusive lock, which on Windows even a reader gets.
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    db.create_scalar_function("mended", _mended, 1, deterministic=True)
    return db


def _mended(*cell: Any) -> str:
    return bytes(cell[0]).decode(errors="replace")


def read_only(path: str) -> str:
    """The address for reading.

    A reader makes side files where there are none. If the folder is read-only or the disk is full,
    it cannot, and nor can a writer, so the file is read as one that never changes.
    """
    real = os.path.realpath(path)
    sealed = not os.path.exists(f"{real}-wal") and (
        not os.access(os.path.dirname(real), os.W_OK) or volume_of(real)[2] < _SHM_SIZE
    )
    return uri(path, "mode=ro&immutable=1" if sealed else "mode=ro")


def as_os_error(error: Exception, path: str) -> OSError:
    return OSError(errno.ENOSPC if isinstance(error, apsw.FullError) else None, str(error), path)


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except (apsw.Error, UnicodeDecodeError) as error:
        raise DamagedError(str(error)) from None


@contextmanager
def reading(path: str) -> Iterator[Connection]:
    """Raises DamagedError for whatever SQLite cannot read, inside the block too."""
    with as_damage(), closing(open_uri(read_only(path))) as db:
        yield db


def select(db: Connection, query: str, bindings: Bindings = ()) -> Iterator[Any]:
    """A query's rows. Unlike `execute`, it takes text that is not UTF-8, and mends it."""
    cursor, given = db.execute(query, bindings), 0
    try:
        for row in cursor:
            yield row
            given += 1
    except UnicodeDecodeError:
        names = [f"c{number}" for number in range(len(cursor.get_description()))]
        cells = [f"iif(typeof({c}) = 'text', mended(CAST({c} AS BLOB)), {c})" for c in names]
        yield from db.execute(
            f"WITH found({', '.join(names)}) AS ({query}) "
            f"SELECT {', '.join(cells)} FROM found LIMIT -1 OFFSET {given}",
            bindings,
        )


def space(db: Connection) -> Space:
    pages, free, size, mode = map(
        db.pragma, ("page_count", "freelist_count", "page_size", "auto_vacuum")
    )
    return Space((pages - free) * size, free * size, mode == _INCREMENTAL)


def size_on_disk(path: str) -> tuple[int, int]:
    """Bytes of the database and of its WAL."""

    def size(file: str) -> int:
        try:
            return os.path.getsize(file)
        except FileNotFoundError:
            return 0

    return size(path), size(f"{os.path.realpath(path)}-wal")
