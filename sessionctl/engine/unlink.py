"""The one place where files are unlinked, counted and logged."""

import os
import threading
from collections.abc import Iterable
from contextlib import nullcontext, suppress

from sessionctl.model import File, Item, Outcome, Problem, Reason
from sessionctl.model.errors import cause_of
from sessionctl.state.audit import AuditLog
from sessionctl.system import native, writing
from sessionctl.system.files import if_unchanged, is_link
from sessionctl.system.reclaiming import Reclaimer

CHANGED = Reason("changed", "it changed since the scan")
FAILED = Reason("failed", "a part of it could not be removed")


def item_for(file: File, store: str, session: str | None, reason: str, last_link: bool) -> Item:
    """A sparse file frees no more than it had, and one with another link frees nothing."""
    size, allocated = (min(file.size, file.allocated), file.allocated) if last_link else (0, 0)
    return Item(store, file.kind, session, file.path, size, reason, allocated)


class Unlinker:
    """Counts only what really went. Safe across threads."""

    def __init__(self, store: str, audit: AuditLog, outcome: Outcome) -> None:
        self._store, self._audit, self._outcome = store, audit, outcome
        self._counting_links = threading.Lock()
        self.reclaimer = Reclaimer()

    def obstacle(self, files: Iterable[File]) -> Reason | None:
        """Asked before the first of several goes, so that a session is not left in halves."""
        for file in files:
            try:
                native.check_removable(file.path)
            except OSError as error:
                self._outcome.failed.append(Problem(file.path, cause_of(error)))
                return FAILED
        return None

    def unlink(self, file: File, session: str | None, reason: str) -> int | Reason:
        """The bytes freed, or why the file did not go."""
        self.reclaimer.hold(file.path)
        with self._counting_links if file.links > 1 else nullcontext():
            now = if_unchanged(file)
            if not now:
                return CHANGED
            try:
                writing.unlink(file.path)
            except FileNotFoundError:
                return CHANGED
            except OSError as error:
                self._outcome.failed.append(Problem(file.path, cause_of(error)))
                return FAILED
        item = item_for(now, self._store, session, reason, now.links == 1)
        self.record(item, file.mtime)
        return item.bytes

    def record(self, item: Item, last_touched: float | None = None) -> None:
        self._outcome.items.append(item)
        self._audit.removed(item, last_touched)


def prune(folders: Iterable[str]) -> None:
    """Deepest first. rmdir refuses a folder with anything in it, but would cut a junction."""
    for folder in sorted(folders, reverse=True):
        if not is_link(folder):
            with suppress(OSError):
                os.rmdir(folder)
