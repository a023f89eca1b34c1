"""A read-only view of index.db, which is safe beside a running proxy."""

import os
from contextlib import AbstractContextManager, closing

from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili.db.layout import FILE_NAME, LAYOUT
from sessionctl.stores.rows.reading import reading as rows_reading
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import database


def reading(path: str) -> AbstractContextManager[Schema]:
    """Raises DamagedError for whatever SQLite cannot read, inside the block too."""
    return rows_reading(path, LAYOUT)


def lineage(db: database.Connection) -> list[tuple[str, str | None]]:
    """Each session's id, with that of its parent."""
    if not db.table_exists(None, "sessions"):
        return []
    query = (
        "SELECT session_id || '', parent_session_id || '' FROM sessions WHERE session_id NOT NULL"
    )
    return list(database.select(db, query))


def lineage_in_quarantine(path: str) -> list[tuple[str, str | None]]:
    """Leaves the file as it is. Raises DamagedError, and always for a WAL: it cannot be read."""
    if not os.path.basename(path).startswith(f"{FILE_NAME}.corrupt-"):
        raise DamagedError("not a database")
    address = database.uri(path, "mode=ro&immutable=1")
    with database.as_damage(), closing(database.open_uri(address)) as db:
        return lineage(db)
