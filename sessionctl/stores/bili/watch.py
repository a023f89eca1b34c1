"""What has happened since the scan: to the proxies, the files and the list of sessions."""

import os
import time
from collections.abc import Callable, Iterable
from functools import partial

from sessionctl.model import Hold, Problem, Reason, Session
from sessionctl.model.errors import SessionctlError, attempt, cause_of
from sessionctl.stores.bili import hidden, lookup, names, places, proxies
from sessionctl.stores.bili.db import index
from sessionctl.stores.bili.scan import Scan
from sessionctl.system import database

_ASK_EVERY, _LIST_EVERY = 0.15, 1.0  # seconds
_NEW_PART = Reason("changed", "it gained a file since the scan")
_NEW_ROWS = Reason("changed", "it gained rows since the scan")
_NEW_CHILD = Reason("ancestor", "a session that appeared since the scan descends from it")


class Watch:
    def __init__(self, scan: Scan) -> None:
        self._scan, self.proxies = scan, scan.proxies
        self.doubt: Reason | None = None  # about every session, for as long as it lasts
        self.failure: Problem | None = None
        self._saved: dict[str, Reason] = {}
        self._dropped: set[str] = set()
        self._seen: set[str] = set()
        self._next_question = self._next_listing = 0.0

    def objection(self, session: Session) -> Reason | None:
        return self._saved.get(session.key) or self.doubt

    def look(self, database_hold: Callable[[proxies.Proxies], Hold | None]) -> None:
        """Call it while no database is locked: a proxy that waits to save answers nothing."""
        if self.failure or time.monotonic() < self._next_question:
            return
        roots = self._scan.roots
        self.proxies = proxies.ask_about(roots, time.time(), self.proxies)
        self._saved |= self.proxies.held
        hold = places.out_of_reach(roots) or next(iter(self.proxies.holds), None)
        hold = hold or database_hold(self.proxies)
        self.doubt = Reason(hold.code, hold.message) if hold else None
        try:
            if not hold and (started := time.monotonic()) >= self._next_listing:
                self._look_for_new_files()
                self._look_for_new_rows()
                now = time.monotonic()
                self._next_listing = now + max(_LIST_EVERY, 10 * (now - started))
        except (OSError, SessionctlError) as error:
            self.failure = Problem(
                getattr(error, "filename", None) or roots.database, cause_of(error)
            )
            self.doubt = Reason("unreadable", str(self.failure))
        # Asking a silent proxy takes seconds.
        self._next_question = time.monotonic() + (_LIST_EVERY if hold else _ASK_EVERY)

    def _look_for_new_files(self) -> None:
        scanned = self._scan.tree
        self._seen = self._seen or {f.path for _, f in (*scanned.records, *scanned.companions)}
        reader = partial(hidden.read_parents, key=self._scan.key)
        for folder, listed in lookup.part_folders(self._scan.roots):
            for path in {f"{folder}{os.sep}{name}" for name in listed} - self._seen:
                self._seen.add(path)
                kind, key = names.classify(os.path.basename(path))
                if key and kind != "quarantined":
                    self._saved[key] = _NEW_PART
                    readable = kind == "record" and os.path.isfile(path)
                    parents = attempt(reader, path) if readable else None
                    if isinstance(parents, hidden.Parents):
                        self._saved |= dict.fromkeys(parents.keys, _NEW_CHILD)

    def _look_for_new_rows(self) -> None:
        if os.path.lexists(self._scan.roots.database):
            with database.reading(self._scan.roots.database) as db:
                self.compare(index.lineage(db))

    def compare(self, lineage: Iterable[tuple[str, str | None]]) -> None:
        """Takes the id of each session in the database now, with that of its parent."""
        scanned = self._scan.index.rows if self._scan.index else {}
        for session_id, parent in lineage:
            row = None if session_id in self._dropped else scanned.get(session_id)
            if not row:
                self._saved[names.key_of(session_id)] = _NEW_ROWS
            if parent and (key := names.key_of(parent)) not in (row.parents if row else ()):
                self._saved[key] = _NEW_CHILD

    def forget(self, session: Session) -> None:
        """Its rows are gone. If they are seen again, a proxy has saved it anew."""
        self._dropped.add(session.id)
