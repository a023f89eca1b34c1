"""What the verbs that change sessions have in common."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Outcome, Plan, Problem, Session
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.state.lock import exclusive_run

#: Shown the sessions that are about to change. It raises to stop the run.
Confirm = Callable[[Sequence[Session]], None]


def unasked(_: object) -> None:
    """For callers who need not confirm."""


class Report(Struct, frozen=True):
    planned: Sequence[Session]
    outcome: Outcome  # of a dry run, only what would be kept


@contextmanager
def alone(dry_run: bool) -> Iterator[None]:
    """From before the scan, so that no other run changes what it finds."""
    with nullcontext() if dry_run else exclusive_run():
        yield


@contextmanager
def failing_alone(outcome: Outcome, where: str) -> Iterator[None]:
    """One store's failure stops no other."""
    try:
        yield
    except (SessionctlError, OSError) as error:
        outcome.failed.append(Problem(where, explain(error)))


def in_home(scanned: Scanned, chosen: Sequence[Listed]) -> list[Session]:
    """Those of the chosen that lie in this home, as its scan found them."""
    keys = dict.fromkeys(each.session.key for each in chosen if each.store is scanned.store)
    return [scanned.in_place[key] for key in keys if key in scanned.in_place]


def skipped(workspace: Workspace, names: Sequence[str]) -> list[Problem]:
    """Stores that could not be read. They do not matter once every named session was found."""
    return [] if names else list(workspace.failed)


def dry_outcome(plans: Sequence[Plan], failed: Sequence[Problem]) -> Outcome:
    return Outcome(kept=[kept for plan in plans for kept in plan.kept], failed=list(failed))
