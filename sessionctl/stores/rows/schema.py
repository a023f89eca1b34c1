"""A layout held against a real database. Programs add to their schemas, and most of it is harmless.

Unknown data keeps the sessions that have some. Only what could make a write do more than it says
(a trigger, a foreign key), or the lack of something that we rely on, holds the whole database.
"""

import json
from collections.abc import Iterator
from typing import Any

import apsw

from sessionctl.model import Reason
from sessionctl.stores.rows.layout import Layout, Table
from sessionctl.system.database import Connection, quoted, select

IN_IDS = "IN (SELECT value FROM json_each(:ids))"


def bound(ids: list[str]) -> dict[str, Any]:
    """The bindings for IN_IDS."""
    return {"ids": json.dumps(ids)}


class Schema:
    """Of the database that `db` has open as `alias`."""

    def __init__(self, db: Connection, layout: Layout, alias: str = "main") -> None:
        self.db, self.layout, self.alias = db, layout, alias
        listed = "SELECT name, wr FROM pragma_table_list WHERE schema = ? AND type IN (?, ?)"
        self._keyed = {
            name: bool(without_rowid)
            for name, without_rowid in select(db, listed, (alias, "table", "virtual"))
            if not name.startswith("sqlite_")
        }
        self._defaults = {name: self._read_columns(name) for name in self._keyed}
        #: By table. Generated and hidden columns are left out.
        self.columns = {name: list(columns) for name, columns in self._defaults.items()}
        #: Those of the layout's tables that are there.
        self.tables = [table for table in layout.tables if self.has(table.name, table.owner)]
        self.tables = [t for t in self.tables if not t.parent or self.table(t.parent)]
        shared = layout.shared
        self.shared = shared if shared and self.has(shared.name, shared.key) else None
        #: (table, column) of whatever points at a shared row: those described, and those declared.
        self.pointers = self._pointers()
        #: Tables and columns that the layout does not know, as table or table.column.
        self.additions: list[str] = []
        self._strange: list[tuple[str, Table, str | None]] = []
        self._find_additions()
        #: Why the database must not be written, in words. Empty if it may be.
        self.obstacles = [*self._missing(), *self._side_effects()]

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self.columns and (column is None or column in self.columns[table])

    def table(self, name: str) -> Table | None:
        return next((table for table in self.tables if table.name == name), None)

    def name(self, table: str) -> str:
        return f"{self.alias}.{quoted(table)}"

    def rows_of(self, table: Table) -> str:
        """`FROM ... WHERE ...` for the rows of the sessions that are `bound`."""
        owned = IN_IDS
        if table.parent and (parent := self.table(table.parent)):
            owned = f"IN (SELECT {parent.serial} {self.rows_of(parent)})"
        return f"FROM {self.name(table.name)} WHERE {quoted(table.owner)} {owned}"

    def in_order(self, table: Table) -> str:
        """The same in the order in which they are stored, with no sorting of whole rows."""
        if not self._keyed[table.name]:
            chosen = f"rowid IN (SELECT rowid {self.rows_of(table)})"
            return f"FROM {self.name(table.name)} WHERE {chosen} ORDER BY rowid"
        query = "SELECT name FROM pragma_table_info(?, ?) WHERE pk ORDER BY pk"
        key = [quoted(name) for (name,) in self.db.execute(query, (table.name, self.alias))]
        return f"{self.rows_of(table)} ORDER BY {', '.join(key)}"

    def pointed_at(self) -> str:
        """A query with one `key` for each pointer in the rows of the sessions that are `bound`."""
        selects = [
            f"SELECT {quoted(column)} AS key {self.rows_of(table)} AND {quoted(column)} NOT NULL"
            for name, column in self.pointers
            if (table := self.table(name))
        ]
        return " UNION ALL ".join(selects) or f"SELECT NULL AS key WHERE NULL {IN_IDS}"

    def unknown_data(self, ids: list[str] | None = None) -> dict[str, Reason]:
        """The ids, of these or of all, that have data which we do not know, or must not copy."""
        found: dict[str, Reason] = {}
        for label, table, column in self._strange:
            owner, source, bindings = quoted(table.owner), self.name(table.name), bound(ids or [])
            tests = [] if ids is None else [IN_IDS]
            if table.parent and (parent := self.table(table.parent)):
                row = f"{self.name(parent.name)} WHERE {parent.serial} = strange.{owner}"
                owner = f"(SELECT {quoted(parent.owner)} FROM {row})"
            tests = [f"{owner} {test}" for test in ("NOT NULL", *tests)]
            if column:
                tests.append(f"{quoted(column)} IS NOT :plain")
                bindings["plain"] = self._default(table.name, column)
            query = f"SELECT DISTINCT {owner} FROM {source} AS strange WHERE {' AND '.join(tests)}"
            unknown = Reason("unknown-data", f"it has data in {label}, unknown to this version")
            why = self.layout.keeping.get(label, unknown)
            found |= {str(owner): why for (owner,) in select(self.db, query, bindings)}
        return found

    def _read_columns(self, table: str) -> dict[str, str | None]:
        query = "SELECT name, dflt_value FROM pragma_table_info(?, ?)"
        try:
            return dict(select(self.db, query, (table, self.alias)))
        except apsw.SQLError:  # a virtual table of a kind that our SQLite lacks
            return {}

    def _default(self, table: str, column: str) -> Any:
        written = self._defaults[table][column] or "NULL"
        try:
            return self.db.execute(f"SELECT ({written})").get
        except apsw.SQLError:  # a bare word stands for itself
            return written.strip('"')

    def _foreign_keys(self) -> Iterator[tuple[str, str, str]]:
        query = 'SELECT "from", lower("table") FROM pragma_foreign_key_list(?, ?)'
        for table in filter(self.columns.get, self.columns):
            for column, target in select(self.db, query, (table, self.alias)):
                yield table, column, target

    def _pointers(self) -> list[tuple[str, str]]:
        if not self.shared:
            return []
        described = [pointer.partition(".")[::2] for pointer in self.shared.pointers.split()]
        declared = [key[:2] for key in self._foreign_keys() if key[2] == self.shared.name]
        return [pointer for pointer in dict.fromkeys(described + declared) if self.has(*pointer)]

    def _find_additions(self) -> None:
        layout = self.layout
        for table in self.tables:
            known = f"{table.owner} {table.serial} {table.columns} {table.relied_on}".split()
            for column in self.columns[table.name] if table.columns is not None else ():
                if column not in known:
                    self.additions.append(f"{table.name}.{column}")
                    self._strange.append((self.additions[-1], table, column))
        if (shared := self.shared) and shared.columns is not None:
            known = f"{shared.key} {shared.count} {shared.columns}".split()
            strange = [column for column in self.columns[shared.name] if column not in known]
            self.additions += [f"{shared.name}.{column}" for column in strange]
        described = {table.name for table in (*layout.tables, layout.shared) if table}
        for name in sorted(self.columns.keys() - described - set(layout.others.split())):
            self.additions += [] if name in layout.keeping else [name]
            owners = [c for c in layout.session_columns.split() if self.has(name, c)]
            self._strange += [(name, Table(name, owner), None) for owner in owners]

    def _missing(self) -> Iterator[str]:
        needs = {t.name: f"{t.owner} {t.serial or ''} {t.relied_on}" for t in self.layout.tables}
        if shared := self.layout.shared:
            needs[shared.name] = f"{shared.key} {shared.count or ''}"
        for table in self.layout.tables:
            if table.required and not self.has(table.name):
                yield f"missing table {table.name}"
        for name in filter(self.has, needs):
            yield from (
                f"missing column {name}.{column}"
                for column in needs[name].split()
                if not self.has(name, column)
            )

    def _side_effects(self) -> Iterator[str]:
        query = f"SELECT name FROM {self.alias}.sqlite_schema WHERE type = 'trigger'"
        for (name,) in select(self.db, query):
            if name not in self.layout.triggers.split():
                yield f"unknown trigger {name}"
        ours = {table.name for table in self.tables}
        for table, column, target in self._foreign_keys():
            known = f"{table}.{column}" in self.layout.foreign_keys.split()
            if not known and (table, column) not in self.pointers and ours & {table, target}:
                yield f"unknown foreign key {table}.{column}"
