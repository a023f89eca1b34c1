"""A read-only view of a program's database, or of a copy of a session's rows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sessionctl.stores.rows.layout import Layout
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.transcripts.sources import lent_bytes
from sessionctl.system import database


@contextmanager
def reading(path: str, layout: Layout) -> Iterator[Schema]:
    """Raises DamagedError for whatever SQLite cannot read, inside the block too."""
    if (data := lent_bytes(path)) is None:
        with database.reading(path) as db:
            yield Schema(db, layout)
    else:
        with database.as_damage(), closing(database.open_uri(":memory:")) as db:
            db.deserialize("main", data)
            yield Schema(db, layout)
