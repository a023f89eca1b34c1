"""Gathers what a plan depends on, and takes plans through the sweep."""

import time
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.engine.collect import Context, evict, items, plan
from sessionctl.engine.remove import sweep
from sessionctl.model import File, Inventory, Item, Outcome, Plan, Policy, Progress, Session
from sessionctl.model.errors import explain
from sessionctl.state import pins
from sessionctl.state import runs as memory
from sessionctl.state.audit import AuditLog, audit_log
from sessionctl.stores.optional import DatabaseSnapshot
from sessionctl.stores.protocol import Snapshot, Store
from sessionctl.system.processes import open_files
from sessionctl.system.signals import deferred_stop
from sessionctl.vault import catalog


class Prepared(Struct, frozen=True):
    """One store, scanned and judged."""

    store: Store
    inventory: Inventory
    plan: Plan
    snapshot: Snapshot


def _doomed(plan: Plan) -> list[Session]:
    return [step.session for step in plan.steps if step.session]


def prepare(
    store: Store, policy: Policy, pinned: Collection[pins.Pin], progress: Progress
) -> Prepared:
    snapshot = store.scan(policy, progress)
    inventory = snapshot.inventory
    archives, _ = catalog.archives(store.name)
    context = Context(
        pinned=pins.ids_in(pinned, store.name),
        needed={key for archive in archives for key in archive.manifest.session.needs},
        open_files=open_files() if policy.logs and inventory.loose_files else (),
        unfinished=memory.unfinished(store.name),
    )
    planned = plan(inventory, policy, context)
    forecast = (
        next(iter(snapshot.forecast(_doomed(planned), collecting=True)), None)
        if isinstance(snapshot, DatabaseSnapshot)
        else None
    )
    return Prepared(store, inventory, replace(planned, compaction=forecast), snapshot)


def distinct(files: Iterable[File], seen: set[tuple[int, int]]) -> list[File]:
    """Without second links to a file, which is how du counts."""
    found = []
    for file in files:
        if file.links > 1:
            if (file.device, file.inode) in seen:
                continue
            seen.add((file.device, file.inode))
        found.append(file)
    return found


def fit(
    prepared: Sequence[Prepared], max_size: int, progress: Progress
) -> tuple[list[Prepared], int]:
    """Extend the plans toward a size limit. Also returns the stores' size before any sweep."""
    seen: set[tuple[int, int]] = set()
    total = 0
    for each in prepared:
        for files in each.snapshot.survey(False, progress).files.values():
            total += sum(file.size for file in distinct(files, seen))
    planned = sum(item.bytes for each in prepared for item in items(each.plan))
    plans = [each.plan for each in prepared]
    plans = evict(plans, [each.inventory for each in prepared], total - planned - max_size)
    return [replace(each, plan=new) for each, new in zip(prepared, plans, strict=True)], total


def _in_order(found: Iterable[Item]) -> list[Item]:
    return sorted(found, key=lambda item: item.path)


def expected(prepared: Sequence[Prepared]) -> Outcome:
    """What `collect` does if nothing changes or fails, which is what a dry run shows."""
    plans = [each.plan for each in prepared]
    return Outcome(
        _in_order(item for plan in plans for item in items(plan)),
        [kept for plan in plans for kept in plan.kept],
        freed_inside=sum(plan.compaction.freed_inside for plan in plans if plan.compaction),
    )


def _remember(prepared: Sequence[Prepared], outcome: Outcome, audit: AuditLog) -> None:
    if outcome.items or outcome.failed:
        audit.write(
            "sweep",
            removed=len(outcome.items),
            bytesFreed=sum(item.bytes for item in outcome.items),
            failed=len(outcome.failed),
            interrupted=outcome.interrupted,
        )
    holds = {hold.code: hold.message for each in prepared for hold in each.plan.holds}
    held = {kept.why.code for kept in outcome.kept}
    saw_nothing = not held and not outcome.items
    skipped = [message for code, message in holds.items() if code in held or saw_nothing]
    if outcome.failed:
        memory.record(memory.Run(time.time(), "failed", str(outcome.failed[0])))
    elif outcome.interrupted:
        memory.record(memory.Run(time.time(), "interrupted"))
    else:
        memory.record(memory.Run(time.time(), "skipped" if skipped else "ok", "; ".join(skipped)))


def collect(prepared: Sequence[Prepared], policy: Policy, progress: Progress) -> Outcome:
    """The caller has held the lock since before the scan."""
    outcomes = []
    with deferred_stop() as stopped, audit_log() as audit:
        for each in prepared:
            memory.begin(each.plan)
            guard = each.snapshot.guard(_doomed(each.plan), collecting=True)
            outcomes.append(sweep(each.plan, guard, audit, stopped, progress))
            if not stopped():
                memory.end(each.plan, (failure.path for failure in outcomes[-1].failed))
        outcome = Outcome(
            _in_order(item for outcome in outcomes for item in outcome.items),
            [kept for outcome in outcomes for kept in outcome.kept],
            [failure for outcome in outcomes for failure in outcome.failed],
            sum(outcome.freed_inside for outcome in outcomes),
            stopped(),
        )
        _remember(prepared, outcome, audit)
    unlogged = audit.error and f"the audit log was not written: {explain(audit.error)}"
    return replace(outcome, warning=unlogged or None)
