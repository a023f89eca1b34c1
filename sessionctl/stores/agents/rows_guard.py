"""The Guard of an agent that has databases: it watches for signs of life, and owns the rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sessionctl.model import Compaction, Problem, Reason, Session
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.stores.agents.snapshot import AgentSnapshot
from sessionctl.stores.rows.guard import RowGuard
from sessionctl.stores.rows.layout import Database
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.rows.upkeep import too_slow_to_move
from sessionctl.system.database_writer import Writer

if TYPE_CHECKING:
    from sessionctl.stores.agents.with_rows import RowsSnapshot


class RowsGuard(RowGuard):
    """Only the rows of the sessions that it is made for are looked at, or locked."""

    def __init__(
        self, snapshot: "RowsSnapshot", sessions: Sequence[Session], collecting: bool
    ) -> None:
        super().__init__([contents.database for contents in snapshot.contents])
        self._snapshot, self._collecting = snapshot, collecting
        self._keys = {session.key for session in sessions}
        self._upkeeps = {each.database.path: each for each in snapshot.upkeeps(snapshot.policy)}
        self._watch = AgentSnapshot.guard(snapshot, sessions, collecting=collecting)
        self._too_large = {
            session.key: Reason("database-in-use", why)
            for session in sessions
            for contents in snapshot.contents
            if (
                why := too_slow_to_move(contents.database.path, contents.size_of(self.ids(session)))
            )
        }

    def ids(self, session: Session) -> list[str]:
        return self._snapshot.store.row_ids(session)

    def recheck(self, schema: Schema, session: Session) -> Reason | None:
        return self._snapshot.recheck(schema, session)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._watch.transaction(), super().transaction():
            yield

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        if (why := self._watch.objection(session, None)) or session.key not in self._keys:
            return why
        return self._too_large.get(session.key) or super().objection(session, saved_rows)

    def drop_rows(self, session: Session) -> None:
        """They are overwritten, or a later purge would find them still readable in free pages."""
        for database in self.databases if session.row_bytes is not None else ():
            self.writer(database).db.pragma("secure_delete", "ON")
        super().drop_rows(session)

    def to_compact(self) -> Sequence[Database]:
        return [u.database for u in self._upkeeps.values() if self._collecting and u.is_due]

    def compact(self, database: Database, writer: Writer, stopped: Callable[[], bool]) -> None:
        if self._collecting:
            self._upkeeps[database.path].trim(writer, lambda: self.schema(database), stopped)
        if not self.schema(database).obstacles:
            writer.shrink(stopped)

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        compactions, failures = super().finish(removed, stopped)
        self._watch.finish(removed, stopped)
        done, problems = {each.path: each for each in compactions}, list(failures)
        tidying = self._snapshot.policy and self._snapshot.policy.tidying
        for path, upkeep in self._upkeeps.items():
            if not self._collecting and path not in done:
                continue
            try:
                if rewritten := upkeep.rewrite(self._collecting, stopped):
                    before = done.get(path, Compaction(path, 0, 0))
                    shrunk = before.shrunk + rewritten.shrunk
                    done[path] = Compaction(path, before.freed_inside, shrunk)
            except (OSError, DamagedError) as error:
                problems.append(Problem(path, cause_of(error)))
            if self._collecting and not tidying and (blocked := upkeep.blocked_wal()):
                problems.append(Problem(path, blocked))
        return list(done.values()), problems
