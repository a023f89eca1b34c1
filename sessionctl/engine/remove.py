"""Carries out a plan, checking everything once more just before it goes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

from sessionctl.engine.collect import ANCESTOR
from sessionctl.engine.unlink import CHANGED, Remover, all_unchanged
from sessionctl.model import (
    PRIMARY_KINDS,
    File,
    Item,
    Kept,
    Outcome,
    Plan,
    Problem,
    Progress,
    Reason,
    Session,
    Step,
)
from sessionctl.model.errors import cause_of
from sessionctl.state.audit import AuditLog
from sessionctl.stores.protocol import Guard

T = TypeVar("T")

# Sessions per transaction: few enough to keep the WAL small, enough to share one sync.
BATCH = 200
# An unlink mostly waits for the volume, so in a large sweep several are kept under way.
THREADS, THREADS_FROM = 4, 500
_ROLLED_BACK = Reason("failed", "its rows could not be removed")
_NOT_REACHED = Reason("interrupted", "the run was stopped before it got this far")

_Doomed = tuple[Step, Session]


class _Sweep:
    def __init__(
        self, plan: Plan, guard: Guard, audit: AuditLog, stopped: Callable[[], bool]
    ) -> None:
        self.plan, self.guard, self.stopped = plan, guard, stopped
        self.remover = Remover(audit)
        self.gone: set[str] = set()
        self.kept: dict[str, Kept] = {}
        self.map: Callable[..., Iterator[None]] = map

    def each(self, work: Callable[[T], None], items: Sequence[T]) -> None:
        def share(start: int) -> None:
            for item in items[start : start + size]:
                work(item)

        size = len(items) // THREADS + 1
        list(self.map(share, range(0, len(items), size)))

    def _remove(self, step: Step, file: File) -> Reason | None:
        return self.remover.remove(file, self.plan.store, step.owner, step.reason)

    def _objection(self, step: Step, session: Session) -> Reason | None:
        if self.stopped():
            return _NOT_REACHED
        if not self.gone.issuperset(step.after):
            return ANCESTOR
        # A lone record is checked as it is removed; anything more is checked up front as well.
        lone = len(step.files) == 1 and not session.orphan
        return self.guard.objection(session, None) or (
            None if lone or all_unchanged(step.files) else CHANGED
        )

    def _remove_records(self, doomed: _Doomed) -> None:
        """The winner goes last, and the first record that stays keeps all that follows it."""
        step, session = doomed
        why = self._objection(step, session)
        for file in step.files:
            if not why and file.kind in PRIMARY_KINDS:
                why = self._remove(step, file)
        if why:
            self.kept[session.key] = Kept(session, why)

    def _remove_rest(self, doomed: _Doomed) -> None:
        step, session = doomed
        if session.row_bytes is not None and self.plan.compaction:
            path = self.plan.compaction.path
            rows = Item(self.plan.store, "rows", step.owner, path, 0, step.reason)
            self.remover.record(rows, session.last_activity)
        for file in step.files:
            if file.kind not in PRIMARY_KINDS:
                self._remove(step, file)

    def sessions(self, batch: Sequence[_Doomed]) -> None:
        """Records, then rows, then companions: a kill leaves a whole session or a stray store."""
        begun: list[_Doomed] = []
        try:
            with self.guard.transaction():
                self.each(self._remove_records, batch)
                begun = [doomed for doomed in batch if doomed[1].key not in self.kept]
                for _, session in begun:
                    self.guard.drop_rows(session)
        except OSError as error:
            self.remover.failed.append(Problem(error.filename, cause_of(error)))
            begun = [doomed for doomed in begun if doomed[1].row_bytes is None]
            done = {session.key for _, session in begun}
            for _, session in batch:
                if session.key not in done:
                    self.kept.setdefault(session.key, Kept(session, _ROLLED_BACK))
        self.gone.update(session.key for _, session in begun)
        self.each(self._remove_rest, begun)

    def loose(self, step: Step) -> None:
        if (
            not self.stopped()
            and self.gone.issuperset(step.after)
            and all_unchanged(step.relies_on)
        ):
            self._remove(step, step.files[0])


def _batches(steps: Iterable[Step]) -> Iterator[list[_Doomed]]:
    """A parent never shares a batch with its child, which may yet turn out to stay."""
    batch: dict[str, _Doomed] = {}
    for step in steps:
        if len(batch) == BATCH or not batch.keys().isdisjoint(step.after):
            yield list(batch.values())
            batch = {}
        if step.session:
            batch[step.session.key] = step, step.session
    if batch:
        yield list(batch.values())


def sweep(
    plan: Plan, guard: Guard, audit: AuditLog, stopped: Callable[[], bool], progress: Progress
) -> Outcome:
    run, total = _Sweep(plan, guard, audit, stopped), len(plan.steps)
    loose_files = [step for step in plan.steps if not step.session]
    with ExitStack() as stack:
        if total >= THREADS_FROM:
            from concurrent.futures import ThreadPoolExecutor

            run.map = stack.enter_context(ThreadPoolExecutor(THREADS)).map
        for batch in _batches(plan.steps[: total - len(loose_files)]):
            progress("Removing", len(run.gone), total)
            if stopped():
                run.kept |= {session.key: Kept(session, _NOT_REACHED) for _, session in batch}
            else:
                run.sessions(batch)
        for start in range(0, len(loose_files), BATCH):
            progress("Removing", total - len(loose_files) + start, total)
            run.each(run.loose, loose_files[start : start + BATCH])
    remover = run.remover
    remover.prune(plan.folders)

    def stopped_compacting() -> bool:
        progress("Compacting", 0, 0)
        return stopped()

    compactions, failures = guard.finish({item.path for item in remover.items}, stopped_compacting)
    compaction = next(iter(compactions), None)
    if compaction and compaction.shrunk:
        remover.record(compaction.as_item(plan.store))
    return Outcome(
        remover.items,
        [*plan.kept, *run.kept.values()],
        [*remover.failed, *failures],
        compaction.freed_inside if compaction else 0,
    )
