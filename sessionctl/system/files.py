"""Looking at files without following links, and telling whether they have changed since."""

import os
import stat
from collections.abc import Collection, Iterator

from msgspec import Struct

from sessionctl.model import File, Problem
from sessionctl.model.errors import cause_of

CHUNK = 1 << 20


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

    def file(self, name: str, status: os.stat_result, kind: str) -> File:
        return _file(f"{self.path}{os.sep}{name}", status, kind)


def _file(path: str, s: os.stat_result, kind: str) -> File:
    allocated = s.st_size if os.name == "nt" else s.st_blocks * 512
    return File(
        path,
        kind,
        s.st_size,
        s.st_mtime_ns,
        s.st_ctime_ns,
        s.st_dev,
        s.st_ino,
        s.st_nlink,
        allocated,
    )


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
    names = os.listdir(path)
    # Looking names up from an open folder spares the kernel the walk down to it for each one.
    folder = os.open(path, os.O_RDONLY) if os.name != "nt" else None
    try:
        listing = Listing(path, relative, os.stat(folder or path).st_mtime, [], [], [])
        prefix = f"{path}{os.sep}" if folder is None else ""
        for name in names:
            try:
                # Not DirEntry.stat(): on Windows it has no inode or link count.
                status = os.lstat(prefix + name, dir_fd=folder)
            except FileNotFoundError:
                continue
            if stat.S_ISREG(status.st_mode):
                listing.files.append((name, status))
            else:
                (listing.folders if is_real_folder(status) else listing.others).append(name)
        return listing
    finally:
        if folder is not None:
            os.close(folder)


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
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return _file(path, status, kind) if stat.S_ISREG(status.st_mode) else None


def if_unchanged(file: File) -> File | None:
    """The file as it is now, or None if it is gone, replaced, rewritten or out of reach."""
    try:
        now = look(file.path, file.kind)
    except OSError:
        return None
    if now == file or now is None:
        return now
    # Removing one hard link moves the ctime and link count of the others.
    same = ("device", "inode", "size", "mtime_ns")
    if file.links > 1 and all(getattr(now, name) == getattr(file, name) for name in same):
        return now
    return None


def digest_of(path: str) -> str:
    import hashlib

    with open(path, "rb") as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def is_within(path: str, folder: str) -> bool:
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def volume_of(path: str) -> tuple[int, int, int]:
    """Device, total bytes and free bytes of the volume that `path` is or would be on."""
    import shutil

    while not os.path.exists(path) and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    usage = shutil.disk_usage(path)
    return os.stat(path).st_dev, usage.total, usage.free
