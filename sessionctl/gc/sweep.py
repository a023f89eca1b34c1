"""Carries out a plan. `Remover` is the one place where other programs' files are unlinked."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from sessionctl.errors import cause_of
from sessionctl.gc.audit import AuditLog
from sessionctl.gc.plan import ANCESTOR
from sessionctl.model import (
    PRIMARY_KINDS,
    File,
    Item,
    Keep,
    Kept,
    Outcome,
    Plan,
    Problem,
    Progress,
    Session,
    Step,
)
from sessionctl.stores.protocol import Keeper
from sessionctl.system.files import if_unchanged

# Sessions per transaction: few enough to keep the WAL small, enough to share one sync.
BATCH = 100
CHANGED = Keep("changed", "it changed since the scan")
FAILED = Keep("failed", "a part of it could not be removed")


def all_unchanged(files: Iterable[File]) -> bool:
    return all(map(if_unchanged, files))


class Remover:
    """Unlinks files one at a time, and counts only what really went."""

    def __init__(self, audit: AuditLog) -> None:
        self._audit = audit
        self.items: list[Item] = []
        self.failed: list[Problem] = []

    def remove(self, file: File, store: str, session_id: str | None, reason: str) -> bool:
        """False, with the file left alone, if it changed since `file` or cannot be unlinked."""
        now = if_unchanged(file)
        if not now:
            return False
        try:
            os.unlink(file.path)
        except OSError as error:
            self.failed.append(Problem(file.path, cause_of(error)))
            return False
        freed = now.size if now.links == 1 else 0
        self.record(Item(store, file.kind, session_id, file.path, freed, reason), file.mtime)
        return True

    def record(self, item: Item, last_touched: float | None = None) -> None:
        self.items.append(item)
        self._audit.removed(item, last_touched)

    def prune(self, folders: Iterable[str]) -> None:
        """Deepest first. rmdir refuses a folder with anything in it, and a link."""
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                os.rmdir(folder)


class _Sweep:
    def __init__(self, plan: Plan, keeper: Keeper, audit: AuditLog) -> None:
        self.plan, self.keeper, self.remover = plan, keeper, Remover(audit)
        self.gone: set[str] = set()
        self.kept: list[Kept] = []

    def _remove(self, step: Step, files: Iterable[File]) -> bool:
        """Stops at the first file that stays."""
        return all(self.remover.remove(f, self.plan.store, step.owner, step.reason) for f in files)

    def _begin(self, step: Step, session: Session) -> Keep | None:
        """Remove the records, winner last, and drop the rows. Returns why not, if not."""
        if not self.gone.issuperset(step.after):
            return ANCESTOR
        if objection := self.keeper.objection(session):
            return objection
        # A lone record is checked as it is removed; anything more is checked up front as well.
        lone = len(step.files) == 1 and not session.orphan
        if not lone and not all_unchanged(step.files):
            return CHANGED
        failures = len(self.remover.failed)
        if not self._remove(step, [file for file in step.files if file.kind in PRIMARY_KINDS]):
            return FAILED if len(self.remover.failed) > failures else CHANGED
        self.keeper.drop_rows(session)
        return None

    def sessions(self, batch: Sequence[Step], stopped: Callable[[], bool]) -> None:
        """Records, then rows, then companions: a kill leaves a whole session or a stray store."""
        begun = []
        try:
            with self.keeper.transaction():
                for step in batch:
                    if not step.session or stopped():
                        break
                    if why := self._begin(step, step.session):
                        self.kept.append(Kept(step.session, why))
                    else:
                        self.gone.add(step.session.key)
                        begun.append((step, step.session))
        except OSError as error:
            self.remover.failed.append(Problem(error.filename, cause_of(error)))
            self.gone -= {session.key for _, session in begun if session.row_bytes is not None}
            settled = self.gone | {kept.session.key for kept in self.kept}
            stayed = [s.session for s in batch if s.session and s.session.key not in settled]
            self.kept += [Kept(session, FAILED) for session in stayed]
        for step, session in begun:
            if session.key not in self.gone:
                continue
            if session.row_bytes is not None and self.plan.compaction:
                path = self.plan.compaction.path
                rows = Item(self.plan.store, "rows", step.owner, path, 0, step.reason)
                self.remover.record(rows, session.last_activity)
            for file in step.files:
                if file.kind not in PRIMARY_KINDS:
                    self._remove(step, [file])

    def extra(self, step: Step) -> None:
        if self.gone.issuperset(step.after) and all_unchanged(step.relies_on):
            self._remove(step, step.files)


def _batches(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """A parent never shares a transaction with its child, whose removal could be rolled back."""
    batch: dict[str, Step] = {}
    for step in steps:
        if len(batch) == BATCH or not batch.keys().isdisjoint(step.after):
            yield list(batch.values())
            batch = {}
        if step.session:
            batch[step.session.key] = step
    if batch:
        yield list(batch.values())


def sweep(
    plan: Plan, keeper: Keeper, audit: AuditLog, stopped: Callable[[], bool], progress: Progress
) -> Outcome:
    run = _Sweep(plan, keeper, audit)
    sessions = [step for step in plan.steps if step.session]
    for batch in _batches(sessions):
        if not stopped():
            progress("Removing", len(run.gone), len(plan.steps))
            run.sessions(batch, stopped)
    for done, step in enumerate(plan.steps[len(sessions) :], len(sessions)):
        if not stopped():
            progress("Removing", done, len(plan.steps))
            run.extra(step)
    remover = run.remover
    remover.prune(plan.folders)
    compaction, failure = keeper.finish({item.path for item in remover.items}, stopped)
    if compaction and compaction.shrunk:
        remover.record(
            Item(plan.store, "database", None, compaction.path, compaction.shrunk, "vacuum")
        )
    return Outcome(
        remover.items,
        [*plan.kept, *run.kept],
        [*remover.failed, *filter(None, [failure])],
        compaction.freed_inside if compaction else 0,
    )
