"""archive: pack sessions into verified archives, and remove or keep the originals."""

import os
from collections.abc import Sequence
from math import inf

from sessionctl.actions.report import (
    Confirm,
    Report,
    alone,
    dry_outcome,
    failing_alone,
    in_home,
    skipped,
    unasked,
)
from sessionctl.engine import order, plans
from sessionctl.engine.pack import Packer, Repacker
from sessionctl.engine.remove import carry_out, copy_only
from sessionctl.engine.run import Run, running
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Done, Outcome, Plan, Progress, Purpose, no_progress
from sessionctl.model.errors import SessionctlError


def pack(
    scanned: Scanned, plan: Plan, run: Run, destination: str, purpose: Purpose, keep: float = inf
) -> Outcome:
    """`keep` is how long something that is put aside stays."""
    if not plan.removals:
        return Outcome(kept=list(plan.kept))
    packer = Packer(scanned, destination, purpose, keep)
    if purpose == "backup":
        return copy_only(plan, run, packer)
    return carry_out(plan, run, scanned.snapshot.guard(plan.sessions, collecting=False), packer)


def _repack(plan: Plan, run: Run, destination: str) -> Outcome:
    if not plan.removals:
        return Outcome(kept=list(plan.kept))
    return copy_only(
        plan, run, Repacker(plan.store, os.path.join(destination, plan.store), "backup")
    )


def _chosen(
    workspace: Workspace, scanned: Sequence[Scanned], selection: Selection, archived_too: bool
) -> list[Listed]:
    listed = workspace.listed(scanned)
    if not selection.names:
        return [e for e in selection.apply(listed) if archived_too or not e.session.archive]
    chosen = selection.apply([*listed, *(each for home in scanned for each in home.leftovers)])
    # A killed run may have left companions behind, and running it again should take them.
    there = {session.key for home in scanned for session in in_home(home, chosen)}
    for session in (each.session for each in chosen if each.session.key not in there):
        if not archived_too:
            raise SessionctlError(f"session {session.id} is already archived, in {session.archive}")
    return chosen


def archive(
    workspace: Workspace,
    selection: Selection,
    *,
    to: str | None = None,
    copy: bool = False,
    dry_run: bool = False,
    confirm: Confirm = unasked,
    progress: Progress = no_progress,
) -> Report:
    """With `copy` the originals stay. With `to` as well, archived sessions are copied too."""
    selection.require_condition()
    policy, destination = workspace.policy(), workspace.destination(to)
    with alone(dry_run):
        scanned = workspace.scan(policy, progress)
        chosen = _chosen(workspace, scanned, selection, copy and to is not None)
        planned, repacks, inside = [], [], destination + os.sep
        current: list[Done] = []
        for home in scanned:
            wanted = in_home(home, chosen)
            if copy:
                families = order.families(wanted, home.inventory.sessions)
                held, changed = plans.current_copies(home, families, inside)
                current += held
                plan = plans.backing_up(
                    home, changed, policy.now, destination, progress, even_live=False
                )
            else:
                plan = plans.leaving(home, wanted, "archived", policy, destination, progress)
            planned.append(plan)
            own = (each.session for each in chosen if copy and each.store is home.store)
            repacks.append(plans.copying_archives(home, own, inside))
        sessions = [session for plan in (*planned, *repacks) for session in plan.sessions]
        failed = skipped(workspace, selection.names)
        if dry_run:
            return Report(sessions, dry_outcome([*planned, *repacks], failed))
        if sessions:
            confirm(sessions)
        outcome = Outcome(done=current, failed=failed)
        with running(progress) as run:
            for home, plan, repack in zip(scanned, planned, repacks, strict=True):
                with failing_alone(outcome, destination):
                    outcome.add(pack(home, plan, run, destination, "backup" if copy else "archive"))
                    outcome.add(_repack(repack, run, destination))
    return Report(sessions, outcome)
