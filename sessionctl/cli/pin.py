from collections.abc import Iterable

from msgspec.structs import asdict

from sessionctl import stores
from sessionctl.cli import options, terminal
from sessionctl.engine import sessions
from sessionctl.model import Session
from sessionctl.model.errors import SettingsError
from sessionctl.state import pins
from sessionctl.state.lock import exclusive_run


def pin(
    names: options.SessionNames = None, store: options.Stores = None, as_json: options.Json = False
) -> None:
    """Protect sessions from gc and archive. With no SESSION, list the pins.

    \b
    Example:
      sessionctl pin ses_billing
    """
    searched = stores.select(store)
    if not names:
        _report("pinned", (p for p in pins.load() if p.store in searched), as_json)
        return
    with exclusive_run(), terminal.progress() as progress:
        known, _ = sessions.everything(searched, progress)
        chosen = [sessions.resolve(name, known).session for name in names]
        added = {pins.Pin(session.store, session.id) for session in chosen}
        pins.store(pins.load() | added)
    _report("pinned", added, as_json)


def unpin(
    names: options.SessionNames = None, store: options.Stores = None, as_json: options.Json = False
) -> None:
    """Let gc and archive take sessions again.

    \b
    Example:
      sessionctl unpin ses_billing
    """
    if not names:
        raise SettingsError("name a session to unpin; sessionctl pin lists the pins")
    searched = stores.select(store)
    with exclusive_run(), terminal.progress() as progress:
        known, _ = sessions.everything(searched, progress)
        current = pins.load()
        # A pin outlives its session, and can still be removed by name.
        there = {
            pins.Pin(k.session.store, name) for k in known for name in (k.session.id, k.session.key)
        }
        known += [
            sessions.Known(stores.open_store(p.store), Session(p.store, p.id, p.id, 0))
            for p in current - there
            if p.store in searched
        ]
        chosen = [sessions.resolve(name, known).session for name in names]
        dropped = current & {pins.Pin(s.store, name) for s in chosen for name in (s.id, s.key)}
        pins.store(current - dropped)
    _report("unpinned", dropped, as_json)


def _report(state: str, changed: Iterable[pins.Pin], as_json: bool) -> None:
    ordered = sorted(changed)
    if as_json:
        terminal.emit_json({state: [asdict(each) for each in ordered]})
    elif ordered:
        terminal.say(*terminal.table([(state, p.store, p.id) for p in ordered], "<<<", cut=False))
    else:
        terminal.note("Nothing is pinned." if state == "pinned" else "That was not pinned.")
