"""A Guard for sessions that have rows. A store adds its own checks by overriding the hooks."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sessionctl.model import Compaction, Problem, Reason, Session
from sessionctl.model.errors import SessionctlError, cause_of
from sessionctl.stores.rows import copying, deleting
from sessionctl.stores.rows.layout import Database
from sessionctl.stores.rows.schema import Schema
from sessionctl.system.database_writer import Writer

CHANGED = Reason("changed", "its rows changed since they were read")
_LONGEST = 1.0  # seconds for a transaction that has locked no database, but maybe something else


class RowGuard:
    """A database is opened, and locked, only once a session with rows needs it.

    Several are committed one by one, the first of them last.
    """

    def __init__(self, databases: Sequence[Database]) -> None:
        self.databases = databases
        #: Whatever is entered here lasts until the transaction has ended.
        self.until_commit = ExitStack()
        self._commits = ExitStack()
        self._writers: dict[str, Writer] = {}
        self._schemas: dict[str, tuple[int, Schema]] = {}
        self._locked: dict[str, Schema] = {}
        self._released: dict[str, Counter[str]] = defaultdict(Counter)
        self._began = 0.0

    def ids(self, session: Session) -> list[str]:
        """Hook: what the session's rows are filed under."""
        return [session.id]

    def admit(self, database: Database) -> None:
        """Hook: the last look before a database is opened for writing. Raise OSError to refuse."""

    def look_around(self) -> None:
        """Hook: called before each transaction, after the pause, with no database locked."""

    def recheck(self, schema: Schema, session: Session) -> Reason | None:
        """Hook: the store's own objection, from one database, under its write lock."""
        return None

    def to_compact(self) -> Sequence[Database]:
        """Hook: the databases to compact even if no row has gone from them."""
        return ()

    def compact(self, database: Database, writer: Writer, stopped: Callable[[], bool]) -> None:
        """Hook: give space back. A checkpoint follows."""
        writer.shrink(stopped)

    def writer(self, database: Database) -> Writer:
        if database.path not in self._writers:
            self._writers[database.path] = Writer(database.path, lambda: self.admit(database))
        return self._writers[database.path]

    def schema(self, database: Database) -> Schema:
        """As it is now. It stays so only inside a transaction."""
        db = self.writer(database).db
        version, known = db.pragma("schema_version"), self._schemas.get(database.path)
        if not known or known[0] != version:
            known = self._schemas[database.path] = version, Schema(db, database.layout)
        return known[1]

    @contextmanager
    def _locking(self, database: Database) -> Iterator[Schema]:
        """The database joins the transaction."""
        writer = self.writer(database)
        with writer.failing():
            if database.path not in self._locked:
                self._commits.enter_context(writer.transaction())
                self._locked[database.path] = self.schema(database)
            yield self._locked[database.path]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        for writer in self._writers.values():
            writer.rest()
        self.look_around()
        self._began = time.monotonic()
        try:
            with self.until_commit, self._commits:
                yield
                for path, schema in self._locked.items():
                    with self._writers[path].failing():
                        deleting.release(schema, self._released[path])
        finally:
            self._locked.clear()
            self._released.clear()

    def room(self) -> int:
        if self._locked:
            return int(not any(self._writers[path].due for path in self._locked))
        return int(time.monotonic() - self._began < _LONGEST)

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        if session.row_bytes is None:
            return None
        ids, fingerprints = self.ids(session), []
        for database in self.databases:
            with self._locking(database) as schema:
                if schema.obstacles:
                    return Reason("database-schema", f"{database.path}: {schema.obstacles[0]}")
                unknown = next(iter(schema.unknown_data(ids).values()), None)
                if why := unknown or self.recheck(schema, session):
                    return why
                if saved_rows is not None:
                    fingerprints.append(copying.fingerprint(schema, ids))
        return None if saved_rows in (None, copying.joined(fingerprints)) else CHANGED

    def drop_rows(self, session: Session) -> None:
        for database in self.databases if session.row_bytes is not None else ():
            with self._locking(database) as schema:
                self._released[database.path].update(deleting.delete(schema, self.ids(session)))

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        compactions: list[Compaction] = []
        problems: list[Problem] = []
        written = [database for database in self.databases if database.path in self._writers]
        try:
            for database in {each.path: each for each in (*written, *self.to_compact())}.values():
                try:
                    if not stopped():
                        with (writer := self.writer(database)).failing():
                            self.compact(database, writer, stopped)
                except (OSError, SessionctlError) as error:
                    problems.append(Problem(database.path, cause_of(error)))
        finally:
            with ExitStack() as closing:
                while self._writers:
                    writer = self._writers.popitem()[1]
                    closing.callback(lambda each: compactions.append(each.close()), writer)
        return compactions, problems
