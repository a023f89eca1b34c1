from collections.abc import Sequence

from sessionctl.actions import pin as action
from sessionctl.cli import options, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.model.errors import SettingsError
from sessionctl.state.pins import Pin


def pin(
    names: options.SessionNames = None, store: options.Stores = None, as_json: options.Json = False
) -> None:
    """Protect sessions from removal. With no SESSION, list the pins.

    \b
    Example:
      sessionctl pin ses_billing
    """
    workspace = Workspace(store)
    with terminal.progress() as progress:
        found = action.pin(workspace, names, progress) if names else action.pinned(workspace)
    _report("pinned", found, as_json)


def unpin(
    names: options.SessionNames = None, store: options.Stores = None, as_json: options.Json = False
) -> None:
    """Take the pins off sessions.

    \b
    Example:
      sessionctl unpin ses_billing
    """
    if not names:
        raise SettingsError("name a session to unpin; sessionctl pin lists the pins")
    with terminal.progress() as progress:
        dropped = action.unpin(Workspace(store), names, progress)
    _report("unpinned", dropped, as_json)


def _report(state: str, pins: Sequence[Pin], as_json: bool) -> None:
    if as_json:
        terminal.emit_json({state: pins})
    elif pins:
        terminal.say(*terminal.table([(state, p.store, p.id) for p in pins], "<<<", cut=False))
    else:
        terminal.note("Nothing is pinned." if state == "pinned" else "That was not pinned.")
