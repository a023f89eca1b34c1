"""Removes sessions' rows from index.db and gives the space back, beside running proxies."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager

from sessionctl.model import Compaction, Hold, Problem, Reason, Session
from sessionctl.stores.bili.db import index, layout, rows, slack
from sessionctl.stores.bili.db.attachment import Lookout
from sessionctl.stores.bili.proxies import Proxies
from sessionctl.stores.bili.scan import Scan
from sessionctl.stores.bili.watch import Watch
from sessionctl.stores.rows.guard import CHANGED, RowGuard
from sessionctl.stores.rows.layout import Database
from sessionctl.stores.rows.schema import Schema
from sessionctl.system.database_writer import Writer

# Blobs go just before the commit, when the clock can stop nothing. So a transaction takes on
# only as many bytes as the last ones suggest will go in this many seconds.
_SETTLING = 0.15
_LEAST_BYTES = 8 << 20
_LOOK_EVERY = 0.25  # seconds, during a full vacuum


class IndexGuard(RowGuard):
    def __init__(self, scan: Scan, watch: Watch, *, compacting: bool, vacuum: bool) -> None:
        super().__init__([layout.at(scan.roots.database)])
        self._scan, self._watch = scan, watch
        self._compacting, self._vacuum = compacting, vacuum
        self._lookout = Lookout(scan.roots.database)
        self._version: int | None = None
        self._connected = self._company = False
        self._next_look = 0.0
        self._load, self._quota = 0, _LEAST_BYTES

    def _doubt(self, proxies: Proxies) -> Hold | None:
        return self._lookout.hold(proxies.pids, connected=self._connected)

    def admit(self, database: Database) -> None:
        self._connected = True
        self._lookout.require_wal(self._watch.proxies.pids)

    def schema(self, database: Database) -> Schema:
        schema = super().schema(database)
        schema.obstacles = [*dict.fromkeys(layout.obstacles(schema))]
        schema.additions = [*dict.fromkeys([*schema.additions, *layout.suspect_columns(schema)])]
        return schema

    def look_around(self) -> None:
        self._watch.look(self._doubt)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._load = 0
        with super().transaction():
            yield
            started = time.monotonic()
        if self._load >= self._quota // 2:
            pace = _SETTLING / max(time.monotonic() - started, _SETTLING / 2)
            self._quota = max(int(min(self._load, self._quota) * pace), _LEAST_BYTES)

    def room(self) -> int:
        return super().room() if self._load < self._quota else 0

    def recheck(self, schema: Schema, session: Session) -> Reason | None:
        if self._version != (version := schema.db.pragma("data_version")):
            self._version = version
            self._watch.compare(index.lineage(schema.db))
        scanned = self._scan.parts[session.key].row
        now = rows.read_one(schema, session.id, judging=self._scan.policy is not None)
        return self._watch.objection(session) or (None if now == scanned else CHANGED)

    def drop_rows(self, session: Session) -> None:
        super().drop_rows(session)
        self._load += session.row_bytes or 0
        self._watch.forget(session)

    def to_compact(self) -> Sequence[Database]:
        if self._compacting:
            self.look_around()
        return self.databases if self._compacting and not self._watch.doubt else ()

    def _has_company(self) -> bool:
        """Once true, it stays so."""
        if not self._company and time.monotonic() >= self._next_look:
            users = self._lookout.users(connected=True)
            self._company = bool(users.attached or self._watch.proxies.running)
            self._next_look = time.monotonic() + _LOOK_EVERY
        return self._company

    def compact(self, database: Database, writer: Writer, stopped: Callable[[], bool]) -> None:
        if self.schema(database).obstacles:
            return
        if self._vacuum and self._compacting:
            slack.repair_blobs(writer, lambda: self.schema(database), stopped)
        writer.shrink(stopped)
        if self._vacuum and self._scan.policy and not stopped():
            self.look_around()
            slack.vacuum(writer, self._has_company, stopped, tidying=self._scan.policy.tidying)

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        with closing(self._lookout):
            return super().finish(removed, stopped)
