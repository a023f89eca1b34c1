"""Folders that this run's environment does not name, or cannot reach, but that bear on it.

One retrieve tree serves every sessions folder, and a proxy leaves its marker wherever its own
environment says. A run from cron often has other variables than the shell that started the proxy.
"""

import os
from collections.abc import Iterable, Iterator

from sessionctl.model import Hold
from sessionctl.state import known, volumes
from sessionctl.stores.bili import names
from sessionctl.stores.bili.roots import SESSIONS_VARIABLE, Roots, default_path
from sessionctl.system.files import walk

_TOPIC = "billion-context-places"


def is_same(first: str, second: str) -> bool:
    """By identity, since either may be reached through a link. Raises OSError."""
    try:
        return first == second or os.path.samefile(first, second)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _usual() -> tuple[str, str]:
    return os.path.join(default_path("data"), "sessions"), default_path("state")


def _states_by_folder() -> dict[str, list[str]]:
    sessions, state = _usual()
    seen = known.recall(_TOPIC, list[str])
    return seen | {sessions: [state, *seen.get(sessions, ())]}


def note(folders: Iterable[str], state: str) -> None:
    """Remember that these sessions folders have been used with this state folder."""
    new = [folder for folder in folders if (folder, state) != _usual() and os.path.isdir(folder)]
    if new:
        before = known.recall(_TOPIC, list[str])
        now = before | {folder: sorted({*before.get(folder, ()), state}) for folder in new}
        known.remember(_TOPIC, now, before)


def state_folders(roots: Roots) -> list[str]:
    """Wherever a proxy of this sessions folder may have left its marker."""
    real = os.path.realpath
    found = {real(roots.state.path): roots.state.path}
    for folder, states in _states_by_folder().items():
        if real(folder) == real(roots.sessions.path):
            found = {real(state): state for state in states} | found
    return list(found.values())


def _holds_sessions(folder: str) -> bool:
    listed = (name for listing in walk(folder, []) for name, _ in listing.files)
    return any(names.classify(name)[0] in ("record", "database") for name in listed)


def _others(roots: Roots, folders: Iterable[str]) -> Iterator[str]:
    ours = os.path.realpath(roots.sessions.path)
    return (folder for folder in sorted(folders) if os.path.realpath(folder) != ours)


def misplaced(roots: Roots) -> tuple[str | None, str | None]:
    """Sessions folders that the proxy no longer reads: one inside its own, and the default one."""
    inner = os.path.join(roots.sessions.path, "sessions")
    defaults = {os.path.join(roots.data.path, "sessions"), _usual()[0]} - {inner}
    inside, left_behind = (
        next(filter(_holds_sessions, _others(roots, folders)), None)
        for folders in ([inner], defaults)
    )
    return inside, left_behind


def neighbours(roots: Roots) -> list[str]:
    """The other sessions folders whose sessions may own exports here."""
    ours = os.path.realpath(roots.state.path)
    seen = _states_by_folder().items()
    folders = [folder for folder, states in seen if ours in map(os.path.realpath, states)]
    in_use = [f for f in _others(roots, folders) if volumes.is_away(f) or _holds_sessions(f)]
    return [*{*in_use, *filter(None, misplaced(roots))}]


def keys_in(folder: str) -> set[str]:
    listed = (name for listing in walk(folder, []) for name, _ in listing.files)
    return {key for name in listed if (key := names.classify(name)[1])}


def out_of_reach(roots: Roots) -> Hold | None:
    """A folder that is absent is not thereby empty."""
    for root in (roots.sessions, roots.cold):
        if volumes.is_away(root.path):
            message = f"{root.path} is on a volume that is not connected"
            return Hold("volume-away", message, volumes.way_out(root.path))
    if os.path.isdir(roots.sessions.path):
        return None
    fix = f"Give sessionctl the same {SESSIONS_VARIABLE} and XDG_* variables as the proxy."
    return Hold("no-sessions-folder", f"there is no sessions folder at {roots.sessions.path}", fix)
