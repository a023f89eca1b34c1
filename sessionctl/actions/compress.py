"""compress: shrink idle transcripts where they lie, for programs that read them so."""

from collections.abc import Sequence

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
from sessionctl.engine.compress import Compressor
from sessionctl.engine.remove import carry_out
from sessionctl.engine.run import Run, running
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Outcome, Plan, Progress, no_progress
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.optional import CompressingSnapshot


def shrink(scanned: Scanned, plan: Plan, run: Run) -> Outcome:
    if not plan.removals:
        return Outcome(kept=list(plan.kept))
    guard = scanned.snapshot.guard([], collecting=False)
    outcome = carry_out(plan, run, guard, Compressor(scanned.store.home))
    run.gone[plan.home].difference_update(session.key for session in plan.sessions)
    return outcome


def idle(scanned: Scanned, age: float, now: float) -> list[Listed]:
    return [e for e in scanned.listed if not e.session.archive and e.last_active <= now - age]


def _chosen(
    workspace: Workspace, scanned: Sequence[Scanned], selection: Selection, now: float
) -> list[Listed]:
    if selection.names:
        chosen = selection.apply(workspace.listed(scanned))
        for session in (each.session for each in chosen if each.session.archive):
            raise SessionctlError(f"session {session.id} is archived, in {session.archive}")
        return chosen
    able = [home for home in scanned if isinstance(home.snapshot, CompressingSnapshot)]
    if selection.has_condition:
        return selection.apply(workspace.listed(able))
    ages = ((home, workspace.tidy_rules(home.store).compress_after) for home in able)
    return [each for home, age in ages for each in idle(home, age, now)]


def compress(
    workspace: Workspace,
    selection: Selection,
    *,
    dry_run: bool = False,
    confirm: Confirm = unasked,
    progress: Progress = no_progress,
) -> Report:
    """With no name and no condition, those that tidy would."""
    policy = workspace.policy()
    with alone(dry_run):
        scanned = workspace.scan(policy, progress)
        chosen, planned = _chosen(workspace, scanned, selection, policy.now), []
        for home in scanned:
            families = order.families(in_home(home, chosen), home.inventory.sessions)
            wanted = (
                [s for family in families for s in family]
                if selection.names
                else in_home(home, chosen)
            )
            planned.append(plans.compressing(home, wanted, policy.now))
        sessions = [session for plan in planned for session in plan.sessions]
        failed = skipped(workspace, selection.names)
        if dry_run:
            return Report(sessions, dry_outcome(planned, failed))
        if sessions:
            confirm(sessions)
        outcome = Outcome(failed=failed)
        with running(progress) as run:
            for home, plan in zip(scanned, planned, strict=True):
                with failing_alone(outcome, home.store.home):
                    outcome.add(shrink(home, plan, run))
    return Report(sessions, outcome)
