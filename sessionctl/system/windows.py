"""Windows, where an open or read-only file resists removal and st_ctime is no change time."""

import _winapi
import sys

assert sys.platform == "win32"

import errno
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Final

from sessionctl.model import File
from sessionctl.system import win32, windows_programs
from sessionctl.system.deleted import DeletedFile

NAME: Final = "windows"
SCHEDULERS: Final = ("windows",)
UNLINKS_OPEN_FILES: Final = False
HOLDS_FILES: Final = False

_EXTENDED = "\\\\?\\"
_LONGEST_FOLDER = 247
_PACKED = stat.FILE_ATTRIBUTE_SPARSE_FILE | stat.FILE_ATTRIBUTE_COMPRESSED
_RECALL_ON_DATA_ACCESS = 0x400000
_ELSEWHERE = stat.FILE_ATTRIBUTE_OFFLINE | _RECALL_ON_DATA_ACCESS
# Virus scanners and indexers hold a fresh file for a moment.
_PAUSES = (0.01, 0.04, 0.15, 0.3)

find_program = windows_programs.find_program
replace_process = windows_programs.replace_process

win32.allow_long_paths()


def temp_dir() -> str:
    chosen = os.environ.get("TEMP") or os.environ.get("TMP")
    return os.path.abspath(chosen or os.path.join(cache_dir(), "Temp"))


def cache_dir() -> str:
    return os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


def system_drive() -> str | None:
    return os.environ.get("SYSTEMDRIVE", "C:").upper()


def user_id() -> int | None:
    return None


def is_mine(path: str) -> bool:
    return win32.is_owned(path)


def others_can_read(path: str) -> bool:
    return False


def become_home_owner() -> None:
    """What an administrator creates in a profile inherits the access of the profile's user."""


def _extended(path: str) -> str:
    path = os.path.abspath(path)
    if path.startswith(_EXTENDED):
        return path
    return f"{_EXTENDED}UNC{path[1:]}" if path.startswith("\\\\") else _EXTENDED + path


def _plain(path: str) -> str:
    return path.replace(f"{_EXTENDED}UNC\\", "\\\\", 1).removeprefix(_EXTENDED)


def _unless_gone(path: str, error: FileNotFoundError) -> OSError:
    """Windows says "not found" of a path that is too long, or ends in a dot or a space."""
    suspect = len(path) > _LONGEST_FOLDER or path.endswith((".", " "))
    folder, name = os.path.split(path)
    if suspect and os.path.lexists(os.path.join(_extended(folder), name)):
        return OSError(errno.ENAMETOOLONG, "Windows cannot open a path this long or so named", path)
    return error


def list_folder(path: str) -> tuple[os.stat_result, list[tuple[str, os.stat_result]]]:
    try:
        status, names = os.stat(path), os.listdir(path)
    except FileNotFoundError as error:
        raise _unless_gone(path, error) from None
    entries = []
    for name in names:
        with suppress(FileNotFoundError):
            # Not DirEntry.stat(), which has no inode or link count, and may have a stale size.
            entries.append((name, lstat(os.path.join(path, name))))
    return status, entries


def lstat(path: str) -> os.stat_result:
    try:
        return os.lstat(path)
    except FileNotFoundError as error:
        raise _unless_gone(path, error) from None


def describe(path: str, status: os.stat_result, kind: str) -> File:
    changed, allocated = None, status.st_size
    with suppress(OSError), win32.opened(path, win32.READ_ATTRIBUTES, win32.SHARE_ALL) as handle:
        changed = win32.change_time_ns(handle)
        allocated = win32.allocated_bytes(handle, packed=bool(status.st_file_attributes & _PACKED))
    return File(
        path,
        kind,
        status.st_size,
        status.st_mtime_ns,
        changed or status.st_mtime_ns,
        status.st_dev,
        # ReFS has 128-bit file ids, and the cache stores 64.
        (status.st_ino ^ status.st_ino >> 64) & (2**64 - 1),
        status.st_nlink,
        0 if is_placeholder(status) else allocated,
    )


def is_placeholder(status: os.stat_result) -> bool:
    return bool(status.st_file_attributes & _ELSEWHERE)


def is_within(path: str, folder: str) -> bool:
    path, folder = os.path.normcase(_plain(path)), os.path.normcase(_plain(folder))
    return path == folder or path.startswith(folder.rstrip("\\") + "\\")


def make_folder_link(target: str, link: str) -> None:
    target = _plain(target)
    if target.startswith("\\\\"):
        raise OSError(errno.ENOTSUP, "a junction cannot lead to a network share", link)
    existed = os.path.lexists(link)
    try:
        _winapi.CreateJunction(target, link)
    except OSError as error:
        if not existed:
            with suppress(OSError):
                os.rmdir(link)  # the folder is made first, and left if it cannot become a junction
        error.filename = link
        raise


def read_link(path: str) -> str:
    return _plain(os.readlink(path))


def _is_read_only(path: str) -> bool:
    with suppress(OSError):
        return bool(os.lstat(path).st_file_attributes & stat.FILE_ATTRIBUTE_READONLY)
    return False


def _patiently(action: Callable[[], None], passing: int = win32.SHARING_VIOLATION) -> None:
    for pause in _PAUSES:
        try:
            return action()
        except PermissionError as error:
            if error.winerror not in (win32.SHARING_VIOLATION, passing):
                raise
        time.sleep(pause)
    return action()


def _displace(path: str, action: Callable[[], None]) -> None:
    """Do what takes the file at `path` away. If that fails, the file stays as it was."""
    read_only = _is_read_only(path)
    if read_only:
        os.chmod(path, stat.S_IWRITE)
    try:
        action()
    except OSError:
        if read_only:
            os.chmod(path, stat.S_IREAD)
        raise


def unlink(path: str) -> None:
    # Of a junction, os.unlink takes the link alone.
    _displace(path, lambda: _patiently(lambda: os.unlink(path)))


def check_removable(path: str) -> None:
    def ask() -> None:
        with win32.opened(path, win32.DELETE, win32.SHARE_ALL):
            pass

    _patiently(ask)


def replace(source: str, target: str) -> None:
    # A target that is open makes it "access denied".
    _displace(target, lambda: _patiently(lambda: os.replace(source, target), win32.ACCESS_DENIED))


def rename_new(source: str, target: str) -> None:
    _patiently(lambda: os.rename(source, target))


def hold(path: str) -> int | None:
    return None


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(path: str) -> None:
    """Windows has no call for it. NTFS journals names."""


def try_lock(descriptor: int) -> bool:
    return win32.try_lock(descriptor, 0, 2**64 - 1)


def byte_holder(descriptor: int, offset: int) -> int | None:
    if not win32.try_lock(descriptor, offset, 1):
        return 0
    win32.unlock(descriptor, offset, 1)
    return None


def _holders(file: File) -> list[int]:
    """An open that shares nothing fails while anyone else has the file, and costs one call."""
    try:
        with win32.opened(file.path, win32.READ_DATA, win32.SHARE_NOTHING):
            return []
    except OSError as error:
        if error.winerror != win32.SHARING_VIOLATION:
            return []
    return sorted(set(win32.users_of(file.path) or [0]) - {os.getpid()})


def survey_holders() -> Callable[[File], Sequence[int]]:
    return _holders


def can_look_into(pid: int) -> bool:
    return True  # the file is asked, not the process


def deleted_files() -> list[DeletedFile]:
    """Only a walk through every handle of every process could find them."""
    return []


def start_ticks(pid: int) -> str | None:
    return None


def boot_id() -> str | None:
    return None


def machine_id() -> str | None:
    return None


def pid_namespace() -> int | None:
    return None
