"""gc: remove what can be rebuilt."""

import time
from collections.abc import Iterable, Sequence

from msgspec import Struct

from sessionctl.actions.report import alone, failing_alone
from sessionctl.engine import collect, plans
from sessionctl.engine.remove import carry_out
from sessionctl.engine.run import Run, running
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import File, Hold, Item, Outcome, Plan, Policy, Progress, no_progress
from sessionctl.model.errors import explain
from sessionctl.state import runs, unfinished

STORED_RESULTS_NOTE = (
    "Stored tool results go with their expired sessions, as in the proxy's own sweep, and cannot "
    "be rebuilt. sessionctl tidy archives such sessions instead."
)
LOGS_NOTE = "Old logs and temporary output cannot be rebuilt. No session needs them to resume."


class GcReport(Struct, frozen=True):
    outcome: Outcome  # of a dry run, what would happen
    reclaimable: int
    holds: Sequence[Hold]
    notes: Sequence[str]
    size_after: int | None = None  # of the stores, when there is a limit
    warning: str | None = None


def distinct(files: Iterable[File], seen: set[tuple[int, int]]) -> Iterable[File]:
    """Without second links to a file, which is how du counts."""
    for file in files:
        if file.links > 1:
            if (file.device, file.inode) in seen:
                continue
            seen.add((file.device, file.inode))
        yield file


def _total_size(scanned: Sequence[Scanned], progress: Progress) -> int:
    seen: set[tuple[int, int]] = set()
    listed = (
        files for each in scanned for files in each.snapshot.survey(False, progress).files.values()
    )
    return sum(file.size for files in listed for file in distinct(files, seen))


def _items(planned: Iterable[Plan]) -> list[Item]:
    return [item for plan in planned for item in collect.items(plan)]


def notes_on(planned: Sequence[Plan]) -> list[str]:
    """Where a plan takes something that cannot be rebuilt."""
    removals = [removal for plan in planned for removal in plan.removals]
    results = any(session.stored_results for r in removals for session in r.sessions)
    logs = any(removal.reason in ("old-log", "over-size") for removal in removals)
    return [STORED_RESULTS_NOTE] * results + [LOGS_NOTE] * logs


def holds_of(scanned: Sequence[Scanned], planned: Sequence[Plan]) -> list[Hold]:
    """Among several stores, a program that is not installed is no cause for doubt."""
    pairs = zip(scanned, planned, strict=True)
    return [
        hold
        for each, plan in pairs
        for hold in plan.holds
        if each.is_present or len(scanned) == 1 or hold.code != "no-sessions-folder"
    ]


def sweep(scanned: Scanned, plan: Plan, run: Run) -> Outcome:
    if not plan.folders:
        return carry_out(plan, run, scanned.snapshot.guard(plan.sessions, collecting=True))
    unfinished.begin(plan)
    outcome = carry_out(plan, run, scanned.snapshot.guard(plan.sessions, collecting=True))
    if not outcome.interrupted:
        unfinished.end(plan, (failure.path for failure in outcome.failed))
    return outcome


def record_run(outcome: Outcome, holds: Sequence[Hold], run: Run) -> None:
    if outcome.items or outcome.failed:
        run.audit.write(
            "sweep",
            removed=len(outcome.items),
            bytesFreed=outcome.freed,
            failed=len(outcome.failed),
            interrupted=outcome.interrupted,
        )
    held = {kept.why.code for kept in outcome.kept}
    saw_nothing = not held and not outcome.items
    skipped = "; ".join({h.message: None for h in holds if h.code in held or saw_nothing})
    if outcome.failed:
        runs.record(runs.Run(time.time(), "failed", str(outcome.failed[0])))
    elif outcome.interrupted:
        runs.record(runs.Run(time.time(), "interrupted"))
    else:
        runs.record(runs.Run(time.time(), "skipped" if skipped else "ok", skipped))


def unlogged(run: Run) -> str | None:
    return f"the audit log was not written: {explain(run.audit.error)}" if run.audit.error else None


def gc(
    workspace: Workspace, policy: Policy, *, dry_run: bool = False, progress: Progress = no_progress
) -> GcReport:
    with alone(dry_run):
        scanned = workspace.scan(policy, progress)
        planned, size, warning = [plans.collecting(each, policy) for each in scanned], None, None
        if policy.max_size is not None:
            size = _total_size(scanned, progress)
            excess = size - sum(item.bytes for item in _items(planned)) - policy.max_size
            planned = collect.evict(planned, [each.inventory for each in scanned], excess)
        holds, outcome = holds_of(scanned, planned), Outcome(failed=list(workspace.failed))
        expected = _items(planned)
        if dry_run:
            outcome.items, outcome.kept = expected, [k for plan in planned for k in plan.kept]
            outcome.freed_inside = sum(c.freed_inside for p in planned for c in p.compactions)
        else:
            with running(progress) as run:
                for each, plan in zip(scanned, planned, strict=True):
                    with failing_alone(outcome, each.store.home):
                        outcome.add(sweep(each, plan, run))
                record_run(outcome, holds, run)
            warning = unlogged(run)
    outcome.items.sort(key=lambda item: item.path)
    reclaimable, after = sum([item.bytes for item in expected]), size and size - outcome.removed
    return GcReport(outcome, reclaimable, holds, notes_on(planned), after, warning)
