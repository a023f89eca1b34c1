"""restore: bring sessions back, with whatever they need, and say where the result is not whole."""

from collections.abc import Sequence

from msgspec import Struct

from sessionctl.actions.report import Confirm, alone, skipped, unasked
from sessionctl.actions.restore.choosing import choose
from sessionctl.actions.restore.returning import Options, Restored, Returning, parse_move
from sessionctl.engine.run import running
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Problem, Progress, no_progress

__all__ = ["Options", "RestoreReport", "Restored", "parse_move", "restore"]


class RestoreReport(Struct, frozen=True):
    restored: Sequence[Restored]  # of a dry run, those that would be
    failed: Sequence[Problem]  # with whatever makes a result less than whole
    interrupted: bool = False


def restore(
    workspace: Workspace,
    selection: Selection,
    options: Options | None = None,
    *,
    dry_run: bool = False,
    confirm: Confirm = unasked,
    progress: Progress = no_progress,
) -> RestoreReport:
    """A name may be an archive's path. With no name and no condition, all that is archived."""
    policy = workspace.policy()
    with alone(dry_run):
        tasks = choose(workspace, workspace.scan(None, progress), selection)
        failed = skipped(workspace, selection.names)
        failed += [] if selection.names else workspace.problems(())  # the rule may mean these too
        if dry_run:
            planned = [Restored(t.session, t.archive.path if t.archive else None) for t in tasks]
            return RestoreReport(planned, failed)
        if tasks:
            confirm([task.session for task in tasks])
        with running(progress) as run:
            returning = Returning(workspace, options or Options(), policy, run)
            restored = returning.carry_out(tasks)
            return RestoreReport(restored, [*failed, *returning.outcome.failed], run.stopped())
