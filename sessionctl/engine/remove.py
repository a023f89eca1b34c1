"""The one way to carry out a plan: save, verify, recheck, remove, count, log."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from msgspec import Struct

from sessionctl.engine import saving
from sessionctl.engine.order import NEEDED, Owned, files_in_order
from sessionctl.engine.protect import OPEN
from sessionctl.engine.run import NOT_REACHED, Run
from sessionctl.engine.saving import Saver
from sessionctl.engine.unlink import CHANGED, Unlinker, prune
from sessionctl.model import (
    ROWS,
    Copy,
    Done,
    File,
    Item,
    Kept,
    Outcome,
    Plan,
    Problem,
    Reason,
    Removal,
)
from sessionctl.model.errors import SessionctlError, cause_of, explain
from sessionctl.stores.protocol import Guard
from sessionctl.system import native
from sessionctl.system.files import if_unchanged

# Removals between two looks at what is running.
BATCH = 200
# An unlink mostly waits for the volume. Where the reclaimer cannot do that waiting, threads do.
THREADS, THREADS_FROM = 4, 200
_ROLLED_BACK = Reason("failed", "its rows could not be removed")


class _Job(Struct, gc=False):
    removal: Removal
    copy: Copy | None = None
    why: Reason | None = None  # it stays
    begun: bool = False
    removed: int = 0
    rest: Sequence[Owned] = ()
    left: tuple[str, ...] = ()


class _Sweep:
    def __init__(self, plan: Plan, run: Run, guard: Guard | None, saver: "Saver | None") -> None:
        self.plan, self.run, self.guard, self.saver = plan, run, guard, saver
        self.outcome = Outcome(kept=list(plan.kept))
        self.unlinker = Unlinker(plan.store, run.audit, self.outcome)
        self.gone = run.gone[plan.home]
        self.map: Callable[..., Iterator[None]] = map
        self.settled = 0

    def each(self, work: Callable[[_Job], None], jobs: Sequence[_Job]) -> None:
        def share(start: int) -> None:
            for job in jobs[start : start + size]:
                work(job)

        size = len(jobs) // THREADS + 1
        list((self.map if size > 2 else map)(share, range(0, len(jobs), size)))

    def _objection(self, job: _Job) -> Reason | None:
        removal = job.removal
        if removal.after and not self.gone.issuperset(removal.after):
            return NEEDED[removal.reason == "expired"]
        for session in removal.sessions if self.guard else ():
            saved_rows = job.copy.rows.get(session.key) if job.copy else None
            if self.guard and (why := self.guard.objection(session, saved_rows)):
                return why
        return None

    def _unlink(self, job: _Job, file: File, owner: str | None) -> Reason | None:
        result = self.unlinker.unlink(file, owner, job.removal.reason)
        if isinstance(result, Reason):
            return result
        job.begun, job.removed = True, job.removed + result
        return None

    def _begin(self, job: _Job) -> None:
        """Whole or not at all: the first file that stays keeps all that follows it."""
        if self.run.stopped():
            job.why = NOT_REACHED
            return
        first, rest, shared = files_in_order(job.removal)
        files = [file for file, _ in (*first, *rest)]
        # A lone file is checked as it goes; anything more is checked up front as well.
        checked = (*job.removal.relies_on, *(() if len(first) == len(files) == 1 else files))
        if self.run.open_files.any_of(files):
            job.why = OPEN
        elif not all(map(if_unchanged, checked)):
            job.why = CHANGED
        elif len(files) > 1 or rest or any(s.row_bytes is not None for s in job.removal.sessions):
            job.why = self.unlinker.obstacle(files)
        for file, owner in first:
            job.why = job.why or self._unlink(job, file, owner)
        job.rest = (*rest, *shared)

    def _end(self, job: _Job) -> None:
        removal = job.removal
        for session in removal.sessions:
            if session.row_bytes is not None and self.plan.compactions:
                path = self.plan.compactions[0].path
                rows = Item(self.plan.store, ROWS, session.id, path, 0, removal.reason)
                self.unlinker.record(rows, session.last_activity)
        for file, owner in job.rest:
            users = (related.shared_with.get(file.path, ()) for related in removal.related)
            if all(map(self.gone.issuperset, users)):
                self._unlink(job, file, owner)
            else:
                job.left += (file.path,)

    def _take(self, pending: deque[_Job], keys: set[str], count: int) -> list[_Job]:
        """A session never shares a transaction with one that needs it, which may yet stay."""
        jobs: list[_Job] = []
        with_sessions = bool(keys or pending[0].removal.sessions)
        while pending and len(jobs) < count:
            removal = pending[0].removal
            if bool(removal.sessions) != with_sessions or not keys.isdisjoint(removal.after):
                break
            keys.update([session.key for session in removal.sessions])
            jobs.append(pending.popleft())
        return jobs

    def _start(self, jobs: Sequence[_Job]) -> list[_Job]:
        for job in jobs:
            job.why = self._objection(job)
        self.each(self._begin, [job for job in jobs if not job.why])
        return [job for job in jobs if not job.why]

    def _transaction(self, guard: Guard, pending: deque[_Job]) -> list[_Job]:
        """Records, then rows, then companions: a kill leaves a whole session or a stray store."""
        taken: list[_Job] = []
        keys: set[str] = set()
        waiting: list[_Job] = []  # taken, and not known to have begun
        try:
            with guard.transaction():
                while pending and (waiting := self._take(pending, keys, guard.room() or not taken)):
                    taken += waiting
                    started, waiting = self._start(waiting), []
                    sessions = [s for job in started for s in job.removal.sessions]
                    with_rows = [s for s in sessions if s.row_bytes is not None]
                    if with_rows:
                        self.unlinker.reclaimer.finish()  # on a full disk, the commit needs that
                    for session in with_rows:
                        guard.drop_rows(session)
                    if self.run.stopped() or (len(taken) >= BATCH and not with_rows):
                        break
        except (OSError, SessionctlError) as error:
            path = getattr(error, "filename", None) or self.plan.home
            self.outcome.failed.append(Problem(path, cause_of(error)))
            if not taken:
                taken = waiting = self._take(pending, keys, len(pending))
            for job in waiting:
                job.why = _ROLLED_BACK
            for job in taken:
                if any(session.row_bytes is not None for session in job.removal.sessions):
                    job.why = job.why or _ROLLED_BACK
        return taken

    def remove(self, pending: deque[_Job]) -> None:
        """When it returns, the space is free."""
        jobs = list(pending)
        try:
            self._remove(pending)
        finally:
            self.unlinker.reclaimer.finish()
        gone = (job.removal for job in jobs if not job.why)
        prune(folder for removal in gone for each in removal.related for folder in each.folders)

    def _remove(self, pending: deque[_Job]) -> None:
        while pending:
            if not self.saver:
                self.run.progress("Removing", self.settled, len(self.plan.removals))
            if self.run.stopped():
                jobs = [pending.popleft() for _ in range(len(pending))]
                for job in jobs:
                    job.why = NOT_REACHED
            elif self.guard and pending[0].removal.sessions:
                jobs = self._transaction(self.guard, pending)
            else:
                self._start(jobs := self._take(pending, set(), BATCH))
            gone = [job for job in jobs if not job.why]
            self.gone.update([s.key for job in gone for s in job.removal.sessions])
            self.each(self._end, gone)
            if self.saver:
                self.unlinker.reclaimer.finish()
            for job in jobs:
                self.settle(job)

    def settle(self, job: _Job) -> None:
        self.settled += 1
        outcome, copy = self.outcome, job.copy
        if job.why:
            if copy and job.begun:
                job.why = Reason("failed", f"not all of it went; it is whole in {copy.path}")
            outcome.kept += [Kept(session, job.why) for session in job.removal.sessions]
        if not copy or not self.saver:
            outcome.done += [] if job.why else [Done(job.removal, job.removed, left=job.left)]
        elif job.why and not job.begun:
            with suppress(OSError):
                self.saver.withdraw(copy)
        else:
            try:
                self.saver.settle(copy)
            except OSError as error:
                outcome.failed.append(Problem(copy.path, explain(error)))
            for file in copy.replaces:
                freed = self.unlinker.unlink(file, job.removal.sessions[0].id, "replaced")
                job.removed += 0 if isinstance(freed, Reason) else freed
            written = sum(file.size for file in copy.new_files)
            outcome.written_blocks += sum(file.allocated for file in copy.new_files)
            outcome.done.append(Done(job.removal, job.removed, copy.path, written, job.left))

    def saved(self, saver: "Saver") -> Iterator[deque[_Job]]:
        for group in saving.committed(self.plan, saver, self.run, self.outcome):
            yield deque(_Job(removal, copy) for removal, copy in group)


def carry_out(
    plan: Plan, run: Run, guard: Guard | None = None, saver: "Saver | None" = None
) -> Outcome:
    """With a saver, nothing goes before its copy is verified and on disk."""
    sweep = _Sweep(plan, run, guard, saver)
    outcome = sweep.outcome

    def finish(guard: Guard) -> None:
        def stopped() -> bool:
            run.progress("Compacting", 0, 0)
            return run.stopped()

        compactions, failures = guard.finish({item.path for item in outcome.items}, stopped)
        outcome.failed += failures
        for compaction in compactions:
            outcome.freed_inside += compaction.freed_inside
            if compaction.shrunk:
                sweep.unlinker.record(compaction.as_item(plan.store))

    with ExitStack() as stack:
        if guard:
            stack.callback(finish, guard)
        if len(plan.removals) >= THREADS_FROM and not native.HOLDS_FILES:
            sweep.map = stack.enter_context(ThreadPoolExecutor(THREADS)).map
        for jobs in sweep.saved(saver) if saver else [deque(map(_Job, plan.removals))]:
            sweep.remove(jobs)
        prune(plan.folders)
    outcome.interrupted = run.stopped()
    return outcome


def copy_only(plan: Plan, run: Run, saver: "Saver") -> Outcome:
    """The first half of `carry_out`, for a backup."""
    sweep = _Sweep(plan, run, None, saver)
    for jobs in sweep.saved(saver):
        for job in jobs:
            sweep.settle(job)
        sweep.unlinker.reclaimer.finish()
    sweep.outcome.interrupted = run.stopped()
    return sweep.outcome
