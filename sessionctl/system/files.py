"""Looking at files without following links, and telling whether they have changed since."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from sessionctl.model import File, Problem
from sessionctl.model.errors import cause_of
from sessionctl.system import native

CHUNK = 1 << 20
_IN_THE_CLOUD = "it is kept in a cloud drive, and has not been downloaded"
_identity = attrgetter("device", "inode", "size", "mtime_ns")


class Listing(Struct, frozen=True):
    """One folder's own entries."""

    path: str
    relative: str  # to the top of the walk, with forward slashes; "" for the top
    mtime: float
    files: list[tuple[str, os.stat_result]]
    folders: list[str]  # a caller may drop names from this to keep the walk out of them
    others: list[str]  # links, sockets and the like

    @property
    def empty(self) -> bool:
        return not (self.files or self.folders or self.others)

    def all_as(self, kind: str) -> list[File]:
        describe, start = native.describe, self.path + os.sep
        return [describe(start + name, status, kind) for name, status in self.files]

    def file(self, name: str, status: os.stat_result, kind: str) -> File:
        return native.describe(f"{self.path}{os.sep}{name}", status, kind)


def is_real_folder(status: os.stat_result) -> bool:
    """Windows reports a junction as a directory, though it leads elsewhere like a link."""
    junction = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT, which stat defines on Windows alone
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != junction


def is_link(path: str) -> bool:
    """A symlink or a junction."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or (
        stat.S_ISDIR(status.st_mode) and not is_real_folder(status)
    )


def _list(path: str, relative: str) -> Listing:
    if native.is_placeholder(native.lstat(path)):
        raise OSError(errno.ENODATA, _IN_THE_CLOUD, path)
    own, entries = native.list_folder(path)
    listing = Listing(path, relative, own.st_mtime, [], [], [])
    for entry in entries:
        if stat.S_ISREG(entry[1].st_mode):
            listing.files.append(entry)
        else:
            (listing.folders if is_real_folder(entry[1]) else listing.others).append(entry[0])
    return listing


def walk(top: str, unreadable: list[Problem], skip: Collection[str] = ()) -> Iterator[Listing]:
    """Every folder under `top`, parents first. `top` may be a link; nothing below is followed.

    Folders that cannot be listed are added to `unreadable`. `skip` holds real paths to stay out of.
    """
    real_top = os.path.realpath(top)
    pending = [(top, "")]
    while pending:
        path, relative = pending.pop()
        try:
            listing = _list(path, relative)
        except FileNotFoundError:
            continue
        except OSError as error:
            unreadable.append(Problem(path, cause_of(error), "folder"))
            continue
        yield listing
        for name in sorted(listing.folders, reverse=True):
            below = f"{path}{os.sep}{name}"
            if not skip or real_top + below[len(top) :] not in skip:
                pending.append((below, f"{relative}/{name}" if relative else name))


def look(path: str, kind: str = "") -> File | None:
    """The regular file at `path` now, if there is one."""
    try:
        status = native.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return native.describe(path, status, kind) if stat.S_ISREG(status.st_mode) else None


def if_unchanged(file: File) -> File | None:
    """The file as it is now, or None if it is gone, replaced, rewritten or out of reach."""
    try:
        now = look(file.path, file.kind)
    except OSError:
        return None
    # Removing one hard link moves the ctime and link count of the others. Blocks are not compared:
    # a volume allocates them late, and a clone gains those of a twin that goes.
    if not now or (file.links == 1 and now.ctime_ns != file.ctime_ns):
        return None
    return now if _identity(now) == _identity(file) else None


def require_local(file: File) -> None:
    """Raise OSError for a cloud drive's placeholder, which reading would download."""
    if file.size and not file.allocated and native.is_placeholder(native.lstat(file.path)):
        raise OSError(errno.ENODATA, _IN_THE_CLOUD, file.path)


def digest_of(path: str) -> str:
    with open(path, "rb") as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or below it, going by the names alone."""
    return native.is_within(path, folder)


def lies_in(path: str, places: Iterable[str]) -> bool:
    """Whether it is one of these files, or below one of these folders, under whatever name."""

    def identities(paths: Iterable[str | Path]) -> Iterator[tuple[int, int]]:
        for each in paths:
            with suppress(OSError):
                status = os.stat(each)
                yield status.st_dev, status.st_ino

    real = Path(os.path.realpath(path))
    return not set(identities([real, *real.parents])).isdisjoint(identities(places))


def volume_of(path: str) -> tuple[int, int, int]:
    """Device, total bytes and free bytes of the volume that `path` is or would be on."""
    while not os.path.exists(path) and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    device = os.stat(path).st_dev  # first, because its error names a missing drive
    usage = shutil.disk_usage(path)
    return device, usage.total, usage.free
