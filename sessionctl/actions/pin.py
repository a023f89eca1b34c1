"""pin and unpin: protect sessions from every verb that removes or moves them."""

from collections.abc import Sequence

from sessionctl import stores
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Progress, Session, no_progress
from sessionctl.state import pins
from sessionctl.state.lock import exclusive_run
from sessionctl.state.pins import Pin


def _names_of(session: Session) -> set[Pin]:
    return {Pin(session.store, session.id), Pin(session.store, session.key)}


def pinned(workspace: Workspace) -> list[Pin]:
    return sorted(each for each in workspace.pins if each.store in workspace.names)


def pin(workspace: Workspace, names: Sequence[str], progress: Progress = no_progress) -> list[Pin]:
    with exclusive_run():
        listed = workspace.listed(workspace.scan(None, progress), removed=None)
        added = {Pin(e.session.store, e.session.id) for e in Selection(names).apply(listed)}
        pins.add(added, stores.EVERY)
    return sorted(added)


def unpin(
    workspace: Workspace, names: Sequence[str], progress: Progress = no_progress
) -> list[Pin]:
    with exclusive_run():
        listed = workspace.listed(workspace.scan(None, progress), removed=None)
        # A pin outlives its session, and can still be removed by name.
        there = {name for each in listed for name in _names_of(each.session)}
        opened = {store.name: store for store in workspace.stores}
        listed += [
            Listed(opened[p.store], Session(p.store, p.id, p.id, 0))
            for p in workspace.pins - there
            if p.store in opened
        ]
        chosen = Selection(names).apply(listed)
        dropped = workspace.pins & {name for each in chosen for name in _names_of(each.session)}
        pins.drop(dropped, stores.EVERY)
    return sorted(dropped)
