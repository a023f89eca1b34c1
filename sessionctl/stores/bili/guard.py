"""Watches for what changes during a sweep, and removes the rows of the sessions that go."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from sessionctl.model import Compaction, Problem, Reason, Session
from sessionctl.model.errors import SessionctlError, attempt, cause_of
from sessionctl.stores.bili import lookup, names, proxies, records
from sessionctl.stores.bili.scan import Scan

if TYPE_CHECKING:
    from sessionctl.stores.bili.db.rows import RowFacts
    from sessionctl.stores.bili.db.writer import Writer

_LOOK_EVERY = 1.0  # seconds
_BATCH = 200
_NEW_PART = Reason("changed", "it gained a file since the scan")
_NEW_ROW = Reason("changed", "its rows changed since the scan")
_NEW_CHILD = Reason("ancestor", "a session that appeared since the scan descends from it")


def _will_write(scan: Scan, sessions: Sequence[Session]) -> bool:
    """Whether a sweep has work to do in the database, and may do it."""
    doubts = scan.holds or scan.proxies.holds or scan.proxies.running
    if not scan.index or doubts or not scan.complete:
        return False
    has_rows = any(session.row_bytes is not None for session in sessions)
    vacuum = bool(scan.policy and scan.policy.vacuum)
    return has_rows or vacuum or (scan.index.incremental and scan.index.free_bytes > 0)


def forecast(scan: Scan, sessions: Sequence[Session]) -> list[Compaction]:
    """An estimate from the bytes in the rows; the real figure is a whole number of pages."""
    if not scan.index or not scan.policy or not _will_write(scan, sessions):
        return []
    inside = scan.ledger.exclusive({s.id for s in sessions if s.row_bytes is not None})
    if scan.policy.vacuum:
        inside += scan.ledger.unreferenced_bytes
    shrinks = scan.policy.vacuum or scan.index.incremental
    return [Compaction(scan.index.path, inside, inside + scan.index.free_bytes if shrinks else 0)]


class BiliGuard:
    def __init__(self, scan: Scan, sessions: Sequence[Session], collecting: bool) -> None:
        self._scan, self._vacuum = scan, bool(scan.policy and scan.policy.vacuum)
        self._doomed_rows = [s.id for s in sessions if s.row_bytes is not None]
        self._writes, self._room = collecting and _will_write(scan, sessions), 0
        self._writer: Writer | None = None
        self._failure: Problem | None = None
        self._next_look = 0.0
        self._seen: set[str] = set()
        self._saved: dict[str, Reason] = {}
        self._all_saved: Reason | None = None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._look_again()
        self._room = _BATCH
        with self._writer.transaction() if self._writer else nullcontext():
            yield

    def room(self) -> int:
        room, self._room = self._room, 0
        return room

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        objection = self._all_saved or self._saved.get(session.key)
        if not objection and session.row_bytes is not None and not self._writer:
            return Reason("database-in-use", "a proxy started since the scan")
        return objection

    def drop_rows(self, session: Session) -> None:
        if self._writer and session.row_bytes is not None:
            self._writer.drop(session.id)

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        self._scan.cache.forget(removed)
        if self._writes and not self._writer and not stopped():
            self._look_again()
        if not self._writer:
            return [], [self._failure] if self._failure else []
        path = self._scan.roots.database
        try:
            self._writer.compact(full=self._vacuum, stopped=stopped)
        except (OSError, SessionctlError) as error:
            self._failure = None if stopped() else Problem(path, cause_of(error))
        return [Compaction(path, *self._writer.close())], [self._failure] if self._failure else []

    def _look_again(self) -> None:
        started = time.monotonic()
        if started < self._next_look or self._all_saved:
            return
        running = proxies.ask_all(self._scan.roots.state.path, time.time())
        self._saved |= running.held
        if running.holds:
            self._all_saved = Reason(running.holds[0].code, running.holds[0].message)
            return
        self._writes &= not running.running
        try:
            self._look_for_new_files()
            if not self._writer and os.path.lexists(self._scan.roots.database):
                self._look_at_database()
        except (OSError, SessionctlError) as error:
            path = getattr(error, "filename", None) or self._scan.roots.database
            self._failure = Problem(path, cause_of(error))
            self._all_saved = Reason("unreadable", str(self._failure))
        now = time.monotonic()
        self._next_look = now + max(_LOOK_EVERY, 10 * (now - started))

    def _look_for_new_files(self) -> None:
        scanned = self._scan.tree
        self._seen = self._seen or {f.path for _, f in (*scanned.records, *scanned.companions)}
        reader = partial(records.read_facts, key=self._scan.key)
        for folder, listed in lookup.part_folders(self._scan.roots):
            for path in {f"{folder}{os.sep}{name}" for name in listed} - self._seen:
                self._seen.add(path)
                kind, key = names.classify(os.path.basename(path))
                if key and kind != "quarantined":
                    self._saved[key] = _NEW_PART
                    facts = attempt(reader, path) if kind == "record" else None
                    if isinstance(facts, records.RecordFacts):
                        self._saved |= dict.fromkeys(facts.parents, _NEW_CHILD)

    def _look_at_database(self) -> None:
        from sessionctl.stores.bili.db import attachment, index, rows
        from sessionctl.stores.bili.db.writer import Writer

        path = self._scan.roots.database
        if hold := attachment.attached(path):
            self._all_saved = Reason(hold.code, hold.message)
        elif self._writes:
            self._writer = Writer(path, self._doomed_rows)
            # The lock taken above is never let go, so these facts hold for every batch.
            with self._writer.transaction():
                self._compare(self._writer.all_facts())
        else:
            with index.reading(path) as opened:
                self._compare(list(rows.read_all(opened.db, opened.schema)))

    def _compare(self, rows_now: Sequence["RowFacts"]) -> None:
        scanned = {parts.row.id: parts.row for parts in self._scan.parts.values() if parts.row}
        for row in rows_now:
            if scanned.pop(row.id, None) != row:
                self._saved[names.key_of(row.id)] = _NEW_ROW
                self._saved |= dict.fromkeys(row.parents, _NEW_CHILD)
        self._saved |= dict.fromkeys(map(names.key_of, scanned), _NEW_ROW)
