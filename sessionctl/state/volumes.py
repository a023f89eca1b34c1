"""Telling a folder whose volume is away from one that is empty or was never there."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sessionctl.model.errors import SessionctlError
from sessionctl.state import known
from sessionctl.system.files import is_link, is_within
from sessionctl.system.shell import quote

_TOPIC = "volumes"


def _upwards(path: str) -> Iterator[str]:
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _is_bare(folder: str) -> bool:
    """Missing, or empty."""
    with suppress(PermissionError):
        try:
            with os.scandir(folder) as entries:
                return next(entries, None) is None
        except (FileNotFoundError, NotADirectoryError):
            return True
    return False


def _mount_point(folder: str) -> str | None:
    """None on the system's own volume, which cannot be away."""
    real = os.path.realpath(folder)
    if os.stat(real).st_dev == os.stat(os.sep).st_dev:
        return None
    return next(filter(os.path.ismount, _upwards(real)), None)


def note(folders: Iterable[str]) -> None:
    """Remember the mount points of those of these folders that are there now."""
    before = known.recall(_TOPIC, str)
    now = dict(before)
    for folder in filter(os.path.isdir, folders):
        point = _mount_point(folder)
        if point != now.get(folder) and not is_away(folder):
            now.pop(folder, None)
            now |= {folder: point} if point else {}
    known.remember(_TOPIC, now, before)


def is_away(folder: str) -> bool:
    """Whether it is behind a link that leads nowhere, or on a volume that is not mounted now."""
    if not _is_bare(folder):
        return False
    there = next((path for path in _upwards(folder) if os.path.lexists(path)), None)
    if there is None or (is_link(there) and not os.path.exists(there)):
        return True
    real = os.path.realpath(folder)
    return any(
        is_within(real, point) and not os.path.ismount(point) and _was_on(folder, seen, point)
        for seen, point in known.recall(_TOPIC, str).items()
    )


def _was_on(folder: str, seen: str, point: str) -> bool:
    return is_within(folder, seen) or _is_bare(point)


def way_out(folder: str) -> str:
    marker = os.path.join(os.path.realpath(folder), ".keep")
    return f"Connect the volume. If it is gone for good, make the file {quote(marker)}."


def require_mounted(folder: str) -> None:
    """Raise rather than let a folder that the user named be made on a bare mount point."""
    if is_away(folder):
        raise SessionctlError(f"{folder} is on a volume that is not connected. {way_out(folder)}")
    there = next(path for path in _upwards(folder) if os.path.lexists(path))
    used = there in (folder, os.path.expanduser("~")) or os.path.ismount(there)
    if not used and (_is_bare(there) or _holds_mount_points(there)):
        raise SessionctlError(
            f"{folder} does not exist, and {there} looks like the place of a volume that is not "
            "connected. Connect it, or make the folder yourself."
        )


def _holds_mount_points(folder: str) -> bool:
    """Desktops make a folder here for each drive, and remove it with the drive."""
    parent = os.path.dirname(folder)
    return folder in ("/Volumes", "/media", "/mnt") or parent in ("/media", "/run/media")
