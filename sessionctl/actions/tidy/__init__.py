"""tidy: collect, archive, compress, back up and expire, on every store, from one plan."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions import gc
from sessionctl.actions.archive import pack
from sessionctl.actions.compress import shrink
from sessionctl.actions.report import alone, failing_alone, unasked
from sessionctl.actions.search import index
from sessionctl.actions.tidy.planning import (
    ACTIONS,
    Change,
    Planner,
    Step,
    by_owner,
    expected,
    plan,
    policy_of,
    total,
)
from sessionctl.engine.remove import carry_out
from sessionctl.engine.run import Run, running
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import (
    ByteCount,
    Hold,
    Outcome,
    Policy,
    Progress,
    no_progress,
)
from sessionctl.state import cache, paths
from sessionctl.state.settings import TidyRules

__all__ = ["ACTIONS", "Change", "TidyReport", "tidy"]


class TidyReport(Struct, frozen=True):
    expected: Sequence[Change]  # estimates
    changes: Sequence[Change]  # of a dry run, none
    outcome: Outcome
    holds: Sequence[Hold]
    notes: Sequence[str]
    warning: str | None = None

    @property
    def reclaimable(self) -> int:
        return total(self.expected)


def _changes(step: Step, outcome: Outcome) -> list[Change]:
    if step.action in ("collect", "expire"):
        return by_owner(step, outcome.items)
    changes = [
        Change(
            step.plan.store, done.removal.sessions[0].id, step.action, done.removed - done.written
        )
        for done in outcome.done
        if done.written or step.action != "backup"
    ]
    return changes + by_owner(step, [item for item in outcome.items if item.kind == "database"])


class _Overall:
    """Progress through the bytes of all steps, so that the time left is that of the whole run."""

    def __init__(self, steps: Sequence[Step], progress: Progress) -> None:
        self._progress, self._before = progress, 0
        self._total = ByteCount(sum(map(self._size, steps)))

    @staticmethod
    def _size(step: Step) -> int:
        copies = step.action not in ("collect", "expire")
        return sum(removal.size for removal in step.plan.removals) if copies else 0

    def __call__(self, label: str, done: int, total: int) -> None:
        if isinstance(total, ByteCount):
            done, total = min(self._before + done, self._total), self._total
        self._progress(label, done, total)

    def finish(self, step: Step) -> None:
        self._before += self._size(step)


class _Tidier:
    def __init__(
        self, workspace: Workspace, policy: Policy, flags: Mapping[str, str | None], run: Run
    ) -> None:
        self._workspace, self._policy, self._flags, self._run = workspace, policy, flags, run
        self._compressed: set[str] = set()  # homes

    def _after_compressing(self, step: Step) -> Step:
        """The files that were to be backed up have other names now."""
        workspace, store, progress = self._workspace, step.scanned.store, self._run.progress
        workspace.vault.reread()
        fresh = Scanned(workspace, store, store.scan(self._policy, progress))
        planner = Planner(
            workspace, fresh, workspace.tidy_rules(store, self._flags), self._policy, progress
        )
        return Step(step.action, fresh, planner.backup(set(), None))

    def carry_out(self, step: Step) -> Outcome:
        run, home = self._run, step.scanned.store.home
        if step.action == "collect":
            outcome = gc.sweep(step.scanned, step.plan, run)
            doubts = {hold.code for hold in step.plan.holds}
            outcome.kept = [kept for kept in outcome.kept if kept.why.code in doubts]
            return outcome
        if step.action == "expire":
            return carry_out(step.plan, run)
        if step.action == "compress":
            self._compressed |= {home} if step.plan.removals else set()
            return shrink(step.scanned, step.plan, run)
        backs_up_all = self._workspace.tidy_rules(step.scanned.store, self._flags).backup == "all"
        if step.action == "backup" and backs_up_all and home in self._compressed:
            step = self._after_compressing(step)
        destination = self._workspace.destination() if step.plan.removals else ""
        return pack(
            step.scanned,
            step.plan,
            run,
            destination,
            "backup" if step.action == "backup" else "archive",
        )


def tidy(
    workspace: Workspace,
    flags: Mapping[str, str | None] = {},
    *,
    dry_run: bool = False,
    confirm: Callable[[TidyReport], None] = unasked,
    progress: Progress = no_progress,
) -> TidyReport:
    """`flags` override `[tidy]` in config.toml, by its keys."""
    policy = policy_of(workspace.policy())
    workspace.settings.tidy("", TidyRules(), flags)
    with alone(dry_run):
        scanned = workspace.scan(policy, progress)
        steps = plan(workspace, scanned, policy, flags, progress)
        collecting = [step.plan for step in steps if step.action == "collect"]
        kept = [kept for step in steps if step.action != "collect" for kept in step.plan.kept]
        report = TidyReport(
            [change for step in steps for change in expected(step)],
            [],
            Outcome(kept=kept, failed=list(workspace.failed)),
            gc.holds_of([step.scanned for step in steps if step.action == "collect"], collecting),
            gc.notes_on(collecting),
        )
        if dry_run:
            return report
        if report.expected:
            confirm(report)
        outcome, changes = Outcome(failed=list(workspace.failed)), []
        if report.expected and os.path.isdir(paths.cache_dir()) and not cache.has_room(0):
            shutil.rmtree(paths.cache_dir(), ignore_errors=True)
        going = [session for plan in collecting for session in plan.sessions]
        index.warm(scanned, going, progress, packing=bool(report.expected))
        with running(overall := _Overall(steps, progress)) as run:
            tidier = _Tidier(workspace, policy, flags, run)
            for step in (step for step in steps if not run.stopped()):
                with failing_alone(outcome, step.scanned.store.home):
                    outcome.add(done := tidier.carry_out(step))
                    changes += _changes(step, done)
                overall.finish(step)
            outcome.interrupted = run.stopped()
            gc.record_run(outcome, report.holds, run)
    return replace(report, changes=changes, outcome=outcome, warning=gc.unlogged(run))
