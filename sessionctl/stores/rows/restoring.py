"""Putting a copy of a session's rows back, by column name.

An archive may come from anywhere, so only the session's own rows in described tables are taken.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

import apsw

from sessionctl.model import ROWS, File
from sessionctl.model.errors import SessionctlError, cause_of
from sessionctl.stores.rows.copying import digest, exact
from sessionctl.stores.rows.layout import Database, Shared, Table
from sessionctl.stores.rows.schema import Schema, bound
from sessionctl.system import database
from sessionctl.system.database import Connection, quoted
from sessionctl.system.database_writer import Writer

#: table.column -> what becomes of a packed value on its way back
Rewrites = Mapping[str, Callable[..., Any]]

_MISSING = "rowid IN (SELECT value FROM json_each(:missing))"


class _Restoration:
    """One copy and one database, inside one transaction."""

    def __init__(self, db: Connection, into: Database, ids: list[str], rewrites: Rewrites) -> None:
        self._db, self._path, self._ids = db, into.path, bound(ids)
        self._live, self._packed = Schema(db, into.layout), Schema(db, into.layout, "packed")
        self._rewrites = {column: f"rewritten_{n}" for n, column in enumerate(rewrites)}
        for column, function in self._rewrites.items():
            db.create_scalar_function(function, rewrites[column], 1)
        self._shifts: dict[str, int] = {}  # table -> what is added to its row numbers
        self._present: set[str] = set()  # tables that have rows of the session already
        if self._live.obstacles:
            raise self._refusal(f"its schema has changed: {self._live.obstacles[0]}")
        self._check_names()
        self._missing = {table.name: self._find_missing(table) for table in self._live.tables}

    def _refusal(self, cause: str) -> SessionctlError:
        return SessionctlError(f"{self._path}: {cause}")

    def _check_names(self) -> None:
        query = "SELECT 1 FROM packed.sqlite_schema WHERE type != 'table' OR rootpage = 0"
        if self._db.execute(query).fetchall():
            raise self._refusal("the archived rows are not in plain tables")
        described = [table.name for table in (*self._packed.tables, self._packed.shared) if table]
        for name in described:
            for column in self._packed.columns[name]:
                filled = f"SELECT 1 FROM {self._packed.name(name)} WHERE {quoted(column)} NOT NULL"
                if not self._live.has(name, column) and self._db.execute(f"{filled} LIMIT 1").get:
                    raise self._refusal(f"it has no column {name}.{column} for the archived rows")

    def _cells(self, name: str) -> dict[str, str]:
        """Column -> SQL for its value in the copy, for the columns that both sides have."""
        return {
            column: f"{self._rewrites.get(f'{name}.{column}', '')}({quoted(column)})"
            for column in self._packed.columns.get(name, ())
            if self._live.has(name, column)
        }

    def _find_missing(self, table: Table) -> list[int]:
        """The copy's rows that the database lacks. It must have no others of the session."""
        db, in_copy = self._db, self._packed.table(table.name)
        ignored = (*table.volatile.split(), table.serial, table.parent and table.owner)
        cells = {c: sql for c, sql in self._cells(table.name).items() if c not in ignored}
        live = f"SELECT {exact(['0', *map(quoted, cells)])} {self._live.rows_of(table)}"
        there = Counter(map(digest, db.execute(live, self._ids)))
        if there:
            self._present.add(table.name)
        missing = []
        compared = exact(["0", *cells.values()]) if there else "0"
        packed = f"SELECT rowid, {compared} {self._packed.rows_of(table)}"
        for rowid, *row in db.execute(packed, self._ids) if in_copy else ():
            if there and there[key := digest(row)]:
                there[key] -= 1
            else:
                missing.append(rowid)
        if there.total() or (missing and table.parent in self._present):
            raise self._refusal(f"it already has other rows of this session, in {table.name}")
        return missing

    def _rows(self, name: str) -> tuple[str, dict[str, Any]]:
        bindings = {"missing": json.dumps(self._missing[name])}
        return f"FROM {self._packed.name(name)} WHERE {_MISSING}", bindings

    def _insert(self, name: str, cells: Mapping[str, str], rows: str, bindings: Any) -> None:
        # OR ABORT overrules a table's own ON CONFLICT REPLACE, which would overwrite.
        self._db.execute(
            f"INSERT OR ABORT INTO {self._live.name(name)} ({', '.join(map(quoted, cells))}) "
            f"SELECT {', '.join(cells.values())} {rows}",
            bindings,
        )

    def _bring_shared(self, shared: Shared) -> None:
        db, live, key = self._db, self._live.name(shared.name), quoted(shared.key)
        uses: Counter[Any] = Counter()
        for name, column in self._live.pointers:
            if self._missing.get(name) and self._packed.has(name, column):
                rows, bindings = self._rows(name)
                query = f"SELECT {quoted(column)} {rows} AND {quoted(column)} NOT NULL"
                uses.update(pointer for (pointer,) in db.execute(query, bindings))
        if self._packed.shared:
            cells = self._cells(shared.name) | ({shared.count: "0"} if shared.count else {})
            absent = (
                f"FROM {self._packed.name(shared.name)} AS copy "
                f"WHERE {key} IN (SELECT value FROM json_each(?)) "
                f"AND NOT EXISTS (SELECT 1 FROM {live} WHERE {key} = copy.{key})"
            )
            self._insert(shared.name, cells, absent, (json.dumps(list(uses), default=repr),))
        if count := shared.count:
            db.executemany(
                f"UPDATE {live} SET {count} = {count} + ?2 WHERE {key} = ?1", uses.items()
            )

    def _shift(self, table: Table) -> int:
        """Rows keep their numbers if all are free, and otherwise move past the highest."""
        rows, bindings = self._rows(table.name)
        live, serial = self._live.name(table.name), table.serial
        query = (
            f"SELECT (SELECT max({serial}) FROM {live}) + 1 - (SELECT min({serial}) {rows}) "
            f"FROM {live} WHERE {serial} IN (SELECT {serial} {rows}) LIMIT 1"
        )
        return int(self._db.execute(query, bindings).get or 0)

    def carry_out(self) -> None:
        if self._live.shared:
            self._bring_shared(self._live.shared)
        for table in self._live.tables:
            if not self._missing[table.name]:
                continue
            cells = self._cells(table.name)
            if table.serial in cells:
                self._shifts[table.name] = self._shift(table)
                cells[table.serial] += f" + {self._shifts[table.name]}"
            if table.parent in self._shifts:
                cells[table.owner] += f" + {self._shifts[table.parent]}"
            rows, bindings = self._rows(table.name)
            self._insert(table.name, cells, f"{rows} ORDER BY rowid", bindings)


@contextmanager
def _attached(into: Database, copy: str, admit: Callable[[], None] | None) -> Iterator[Connection]:
    """Inside a transaction, which only reads if there is no `admit`."""
    transaction: AbstractContextManager[object]
    with ExitStack() as stack:
        if admit:
            writer = stack.enter_context(closing(Writer(into.path, admit)))
            db, transaction = writer.db, writer.transaction()
        else:
            db = transaction = stack.enter_context(
                closing(database.open_uri(database.read_only(into.path)))
            )
        db.execute("ATTACH ? AS packed", (database.uri(copy, "mode=ro&immutable=1"),))
        with transaction:
            yield db


def copies_in(files: Sequence[File]) -> dict[str, str]:
    """Database name -> path, for the copies among an unpacked session's files."""
    return {os.path.basename(file.path): file.path for file in files if file.kind == ROWS}


def restore_rows(
    copies: Sequence[tuple[Database, str]],
    ids: list[str],
    *,
    dry_run: bool,
    rewrites: Rewrites | None = None,
    admit: Callable[[], None] = lambda: None,
) -> None:
    """Put each copy into its database, in one transaction each. Rows already there are left.

    Raises SessionctlError if the session has other rows, a key is taken, or a value has no column.
    All but a taken key are also found by a dry run, which opens nothing for writing.
    """
    for into, copy in copies:
        if not os.path.exists(into.path):
            raise SessionctlError(f"{into.path} is not there: start its program once to make it")
        try:
            with _attached(into, copy, None if dry_run else admit) as db:
                restoration = _Restoration(db, into, ids, rewrites or {})
                if not dry_run:
                    restoration.carry_out()
        except (apsw.Error, UnicodeDecodeError, OSError) as error:
            cause = cause_of(error)
            raise SessionctlError(f"{into.path}: the rows cannot be put back: {cause}") from None
