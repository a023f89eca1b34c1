"""Keeps Codex away from the threads that are being removed or compressed."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sessionctl.model import DAY, Reason, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents import codex_locks
from sessionctl.stores.agents.layout import UUID
from sessionctl.stores.agents.rows_guard import RowsGuard

if TYPE_CHECKING:
    from sessionctl.stores.agents.codex_snapshot import CodexSnapshot

_MOST_LOCKS = 64  # each is an open file, and macOS allows 256
_FORKED = Reason("ancestor", "a session that appeared since the scan goes on from it")


class CodexGuard(RowsGuard):
    """A thread's writer lock is held from `objection` until the transaction has ended."""

    def __init__(
        self, snapshot: "CodexSnapshot", sessions: Sequence[Session], collecting: bool
    ) -> None:
        super().__init__(snapshot, sessions, collecting)
        self._store, self._removing = snapshot.store, {session.key for session in sessions}
        self._seen = {file.path for _, file in snapshot.found.by_kind["transcript"]}
        self._new_bases: set[str] = set()
        self._held: set[str] = set()

    def look_around(self) -> None:
        """A new fork touches nothing of its base, and shows only as a new file of today."""
        for when in (time.time() - DAY, time.time()):
            day = time.strftime("%Y %m %d", time.localtime(when)).split()
            folder = os.path.join(self._store.home, "sessions", *day)
            for name in os.listdir(folder) if self._removing and os.path.isdir(folder) else ():
                if (path := os.path.join(folder, name)) not in self._seen:
                    with suppress(OSError, DamagedError):
                        self._new_bases.update(self._store.read_facts(path).needs)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._held.clear()
        with super().transaction():
            yield

    def room(self) -> int:
        return super().room() if len(self._held) < _MOST_LOCKS else 0

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        # The id comes from a file's content, and is about to name another file.
        if session.id not in self._held and re.fullmatch(UUID, session.id):
            try:
                self.until_commit.enter_context(codex_locks.holding(self._store.home, session.id))
            except BlockingIOError:
                return codex_locks.HELD
            self._held.add(session.id)
        if not self._new_bases.isdisjoint(self.ids(session)):
            return _FORKED
        return super().objection(session, saved_rows)
