"""Each program's own signs that it still wants a staging folder or an installed version."""

import os
import re

from sessionctl.model.errors import DamagedError
from sessionctl.stores import locating
from sessionctl.stores.junk.places import claude_version_locks
from sessionctl.system import jsontext
from sessionctl.system.locks import is_locked
from sessionctl.system.processes import is_running

LOCK = ".lock"
VERSION = r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})"
PRERELEASE = r"(?:-([\w.]+))?"
#: Claude Code keeps this many versions beside the one in use, to go back to.
SPARE_VERSIONS = 2


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _rank(name: str) -> tuple[int, ...]:
    """Sorts versions. A prerelease comes before its release, and any other name before both."""
    match = re.fullmatch(VERSION + PRERELEASE, name, re.A)
    if not match:
        return ()
    *release, prerelease = match.groups()
    numbers = re.findall("[0-9]+", prerelease or "")
    return (*map(int, release), not prerelease, *map(int, numbers))


def _newer_siblings(path: str) -> list[str]:
    folder, name = os.path.split(path)
    return [os.path.join(folder, other) for other in _names(folder) if _rank(other) > _rank(name)]


def has_held_lock(folder: str) -> bool:
    return is_locked(os.path.join(folder, LOCK))


def _names_live_process(lock: str) -> bool:
    try:
        return is_running(jsontext.read_object(lock).get("pid"))
    except FileNotFoundError:
        return False
    except DamagedError:
        return True


def claude_wants_version(path: str) -> bool:
    folder, version = os.path.split(path)
    launched = os.path.realpath(locating.home(".local", "bin", "claude"))
    where, current = os.path.split(launched)
    # A launcher that is a copy, or leads elsewhere, does not tell which version is in use.
    if where != os.path.realpath(folder) or not os.path.isfile(launched) or current == version:
        return True
    if len({*_newer_siblings(path)} - {os.path.join(folder, current)}) < SPARE_VERSIONS:
        return True
    return any(
        _names_live_process(os.path.join(place.path, name))
        for place in claude_version_locks()
        for name in _names(place.path)
        if re.fullmatch(rf"{re.escape(version)}(?:#[0-9]+)?\.lock", name)
    )


def copilot_wants_version(folder: str) -> bool:
    holds = [name for name in _names(folder) if re.fullmatch(r"inuse\.[0-9]+\.hold", name)]
    superseded = any(map(os.path.isdir, _newer_siblings(folder)))
    return not superseded or any(is_locked(os.path.join(folder, name)) for name in holds)
