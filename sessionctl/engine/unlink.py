"""The one place where other programs' files are unlinked."""

import os
import threading
from collections.abc import Iterable
from contextlib import nullcontext, suppress

from sessionctl.model import File, Item, Problem, Reason
from sessionctl.model.errors import cause_of
from sessionctl.state.audit import AuditLog
from sessionctl.system.files import if_unchanged

CHANGED = Reason("changed", "it changed since the scan")
FAILED = Reason("failed", "a part of it could not be removed")


def all_unchanged(files: Iterable[File]) -> bool:
    return all(map(if_unchanged, files))


class Remover:
    """Unlinks files one at a time, and counts only what really went. Safe across threads."""

    def __init__(self, audit: AuditLog) -> None:
        self._audit = audit
        self._counting_links = threading.Lock()
        self.items: list[Item] = []
        self.failed: list[Problem] = []

    def remove(self, file: File, store: str, session_id: str | None, reason: str) -> Reason | None:
        """Returns why the file is still there, if it is."""
        with self._counting_links if file.links > 1 else nullcontext():
            now = if_unchanged(file)
            if not now:
                return CHANGED
            try:
                os.unlink(file.path)
            except OSError as error:
                self.failed.append(Problem(file.path, cause_of(error)))
                return FAILED
        freed = now.size if now.links == 1 else 0
        self.record(Item(store, file.kind, session_id, file.path, freed, reason), file.mtime)
        return None

    def record(self, item: Item, last_touched: float | None = None) -> None:
        self.items.append(item)
        self._audit.removed(item, last_touched)

    def prune(self, folders: Iterable[str]) -> None:
        """Deepest first. rmdir refuses a folder with anything in it, and a link."""
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                os.rmdir(folder)
