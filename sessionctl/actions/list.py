"""list: the sessions that a selection means, as every other verb would see them."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Problem, Progress, Session, no_progress
from sessionctl.model.units import iso


class Listing(Struct, frozen=True):
    chosen: Sequence[Listed]
    everything: Sequence[Listed]
    unreadable: Sequence[Problem]  # single files
    skipped: Sequence[Problem]  # whole stores and folders, so that sessions may be missing


def summary_of(session: Session) -> dict[str, Any]:
    """A session as every command's JSON gives it."""
    return {
        "store": session.store,
        "id": session.id,
        "title": session.title,
        "project": session.project,
        "lastActivity": iso(session.last_activity),
        "bytes": session.size,
        "archived": session.archived or bool(session.archive),
    }


def list_sessions(
    workspace: Workspace,
    selection: Selection,
    *,
    removed: bool = False,
    progress: Progress = no_progress,
) -> Listing:
    """With `removed`, those that rm put aside."""
    scanned = workspace.scan(None, progress)
    listed, problems = workspace.listed(scanned, removed=removed), workspace.problems(scanned)
    skipped = [problem for problem in problems if problem.code in ("away", "folder")]
    unreadable = [problem for problem in problems if problem.code not in ("away", "folder")]
    return Listing(selection.apply(listed), listed, unreadable, [*workspace.failed, *skipped])
