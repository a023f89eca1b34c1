"""Copies of a session's rows, as small SQLite files that any tool can read.

A copy has the same names of tables and columns, but no types and no constraints, so that each
value keeps its storage class. The values pass from file to file inside SQLite.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress

import apsw
from msgspec import msgpack

from sessionctl.stores.rows.layout import Database, Table
from sessionctl.stores.rows.schema import Schema, bound
from sessionctl.system import database
from sessionctl.system.database import quoted


def exact(cells: Iterable[str]) -> str:
    """A select list that tells all values apart, and reads text as bytes: it may not be UTF-8."""
    return ", ".join(
        f"typeof({cell}), iif(typeof({cell}) = 'text', CAST({cell} AS BLOB), {cell})"
        for cell in cells
    )


def digest(row: object) -> bytes:
    return hashlib.sha256(msgpack.encode(row)).digest()


def _lasting(schema: Schema, table: Table) -> Iterator[str]:
    return (quoted(c) for c in schema.columns[table.name] if c not in table.volatile.split())


def fingerprint(schema: Schema, ids: list[str]) -> str:
    """Of the session's own rows, in whatever order. Empty if it has none."""
    total = 0
    for table in schema.tables:
        query = f"SELECT :name, {exact(_lasting(schema, table))} {schema.rows_of(table)}"
        rows = schema.db.execute(query, bound(ids) | {"name": table.name})
        total += sum(map(int.from_bytes, map(digest, rows)))
    return f"{total:x}" if total else ""


def joined(fingerprints: Iterable[str]) -> str:
    """One fingerprint for several databases."""
    return " ".join(filter(None, fingerprints))


def _sources(schema: Schema) -> Iterator[tuple[str, list[str], str]]:
    """(table, what to select, from where)."""
    for table in schema.tables:
        yield table.name, list(map(quoted, schema.columns[table.name])), schema.in_order(table)
    if shared := schema.shared:
        # The count belongs to the database: it changes as other sessions come and go.
        instead = {shared.count or "": "0", **shared.packed_as}
        cells = [instead.get(column) or quoted(column) for column in schema.columns[shared.name]]
        chosen = f"{quoted(shared.key)} IN ({schema.pointed_at()}) ORDER BY {quoted(shared.key)}"
        yield shared.name, cells, f"FROM {schema.name(shared.name)} WHERE {chosen}"


def _copy(source: Database, ids: list[str], target: str) -> str:
    with closing(database.open_uri(database.uri(target, "mode=rwc"))) as db:
        db.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").fetchall()
        db.execute("ATTACH ? AS live", (database.read_only(source.path),))
        with db:
            schema = Schema(db, source.layout, "live")
            if found := fingerprint(schema, ids):
                for name, cells, rows in _sources(schema):
                    copy = f"main.{quoted(name)}"
                    columns = ", ".join(map(quoted, schema.columns[name]))
                    db.execute(f"CREATE TABLE {copy} ({columns})")
                    db.execute(f"INSERT INTO {copy} SELECT {', '.join(cells)} {rows}", bound(ids))
    return found


def copy_rows(databases: Sequence[Database], ids: list[str], folder: str) -> str:
    """Write a file for each database that has rows of these ids. Returns their fingerprint."""
    fingerprints = []
    for source in databases:
        target = os.path.join(folder, source.name)
        try:
            fingerprints.append(_copy(source, ids, target))
        except (apsw.Error, UnicodeDecodeError) as error:
            raise database.as_os_error(error, source.path) from None
        if not fingerprints[-1]:
            with suppress(FileNotFoundError):
                os.unlink(target)
    return joined(fingerprints)
