"""The proxy's say in a removal, and the forecast of what that does to index.db."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext

from sessionctl.model import Compaction, Policy, Problem, Reason, Session
from sessionctl.stores.bili.db import worth_a_rewrite
from sessionctl.stores.bili.db.sweep import IndexGuard
from sessionctl.stores.bili.scan import Scan
from sessionctl.stores.bili.watch import Watch

_LARGE_WAL = 10_000_000  # the proxy never truncates it, so it keeps the size of its largest write
_BATCH = 200  # sessions without rows, between two looks around


def _may_vacuum(policy: Policy | None, collecting: bool) -> bool:
    return bool(policy and policy.vacuum and (collecting or policy.tidying))


def _has_slack(scan: Scan, policy: Policy | None) -> bool:
    """Whether gc has work to do in the database even if no session goes, and may do it."""
    if not scan.index or not policy or scan.holds:
        return False
    space, garbage = scan.index.space, scan.index.ledger.unreferenced_blobs
    gains = garbage or (worth_a_rewrite(space.used, space.free) and not scan.proxies.running)
    wanted = policy.vacuum and (gains or not policy.tidying)
    return bool(wanted or (space.incremental and space.free) or scan.index.wal >= _LARGE_WAL)


def forecast(
    scan: Scan, sessions: Sequence[Session], policy: Policy, collecting: bool
) -> list[Compaction]:
    """An estimate from the bytes in the rows; the real figure is a whole number of pages."""
    ids = {session.id for session in sessions if session.row_bytes is not None}
    if not scan.index or not (ids or (collecting and _has_slack(scan, policy))):
        return []
    ledger, space, vacuum = scan.index.ledger, scan.index.space, _may_vacuum(policy, collecting)
    inside = ledger.exclusive(ids) + (ledger.unreferenced_bytes if vacuum and collecting else 0)
    free = inside + (space.free if collecting else 0)
    if vacuum and policy.tidying:
        vacuum = worth_a_rewrite(space.used - inside, free)
    shrinks = space.incremental or (vacuum and not scan.proxies.running)
    wal = scan.index.wal if collecting else 0
    return [Compaction(scan.roots.database, inside, wal + (free if shrinks else 0))]


class BiliGuard:
    """The database is locked only for sessions that have rows in it."""

    def __init__(self, scan: Scan, sessions: Sequence[Session], collecting: bool) -> None:
        self._scan, self._watch, self._room = scan, Watch(scan), 0
        self._paced = any(session.row_bytes is not None for session in sessions)
        self._compacting = collecting and _has_slack(scan, scan.policy)
        self._vacuum = _may_vacuum(scan.policy, collecting)
        self._rows: IndexGuard | None = None

    def _index_guard(self) -> "IndexGuard | None":
        """A database may also appear after the scan."""
        if not self._rows and (self._paced or os.path.lexists(self._scan.roots.database)):
            self._rows = IndexGuard(
                self._scan, self._watch, compacting=self._compacting, vacuum=self._vacuum
            )
        return self._rows

    def transaction(self) -> AbstractContextManager[None]:
        self._room = _BATCH
        if rows := self._index_guard():
            return rows.transaction()
        self._watch.look(lambda _: None)
        return nullcontext()

    def room(self) -> int:
        if self._rows and self._paced:
            return self._rows.room()
        room, self._room = self._room, 0
        return room

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        why = self._watch.objection(session)
        return why or (self._rows.objection(session, saved_rows) if self._rows else None)

    def drop_rows(self, session: Session) -> None:
        if self._rows and session.row_bytes is not None:
            self._rows.drop_rows(session)

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        rows = self._index_guard() if self._compacting else self._rows
        compactions, problems = rows.finish(removed, stopped) if rows else ((), ())
        self._scan.cache.forget(removed)
        return compactions, [*problems, *filter(None, [self._watch.failure])]
