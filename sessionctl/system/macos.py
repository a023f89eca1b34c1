"""macOS: no /proc, names that ignore case and accents' encoding, clones and dataless files."""

import ctypes
import errno
import os
import stat
import struct
import subprocess
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from ctypes import c_char_p, c_size_t, c_ulong
from functools import cache
from typing import Any, Final

import psutil
from msgspec.structs import replace as with_fields

from sessionctl.model import File
from sessionctl.system import posix
from sessionctl.system.deleted import DeletedFile

assert sys.platform != "win32"

NAME: Final = "macos"
SCHEDULERS: Final = ("launchd", "cron")
UNLINKS_OPEN_FILES: Final = True
HOLDS_FILES: Final = False

# From sys/fcntl.h, sys/stat.h, sys/unistd.h and sys/attr.h.
_FLOCK = struct.Struct("qqihh")  # start, length, pid, type, whence
_F_FULLFSYNC = 51
_SF_DATALESS = 0x40000000
_PC_CASE_SENSITIVE = 11
_ATTR_CMNEXT_PRIVATESIZE, _ATTR_CMNEXT_EXT_FLAGS = 0x8, 0x200
_FSOPT_NOFOLLOW, _FSOPT_ATTR_CMN_EXTENDED = 0x1, 0x20
_EF_MAY_SHARE_BLOCKS = 0x1
# A struct attrlist: the number of groups, then a mask for each. The extended ones are the fifth.
_SHARING_QUESTION = struct.pack("=H18xI", 5, _ATTR_CMNEXT_PRIVATESIZE | _ATTR_CMNEXT_EXT_FLAGS)
_SHARING_ANSWER = struct.Struct("=IqQ")  # its own length, private size, flags
_LOCKED = stat.UF_IMMUTABLE | stat.SF_IMMUTABLE | stat.UF_APPEND | stat.SF_APPEND

temp_dir = posix.temp_dir
system_drive = posix.system_drive
user_id = posix.user_id
is_mine = posix.is_mine
others_can_read = posix.others_can_read
become_home_owner = posix.become_home_owner
list_folder = posix.list_folder
lstat = posix.lstat
make_folder_link = posix.make_folder_link
read_link = posix.read_link
unlink = posix.unlink
replace = posix.replace
rename_new = posix.rename_new
try_lock = posix.try_lock
find_program = posix.find_program
replace_process = posix.replace_process


def cache_dir() -> str:
    return os.path.expanduser("~/Library/Caches")


@cache
def _getattrlist() -> Any:
    function = ctypes.CDLL(None).getattrlist
    function.argtypes = [c_char_p, c_char_p, c_char_p, c_size_t, c_ulong]
    return function


def _unshared_bytes(path: str) -> int | None:
    """What removing a clone would free. None for a file that was never cloned, and off APFS."""
    answer = ctypes.create_string_buffer(_SHARING_ANSWER.size)
    options = _FSOPT_NOFOLLOW | _FSOPT_ATTR_CMN_EXTENDED
    if _getattrlist()(os.fsencode(path), _SHARING_QUESTION, answer, len(answer), options):
        return None
    length, private, flags = _SHARING_ANSWER.unpack(answer.raw)
    return int(private) if length == len(answer) and flags & _EF_MAY_SHARE_BLOCKS else None


def describe(path: str, status: os.stat_result, kind: str) -> File:
    file = posix.describe(path, status, kind)
    unshared = _unshared_bytes(path) if file.allocated else None
    return file if unshared is None else with_fields(file, allocated=unshared)


def _flags(status: os.stat_result) -> int:
    return getattr(status, "st_flags", 0)


def is_placeholder(status: os.stat_result) -> bool:
    return bool(_flags(status) & _SF_DATALESS)


def _minds_case(folder: str) -> bool:
    while not os.path.exists(folder) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    with suppress(OSError):
        return os.pathconf(folder, _PC_CASE_SENSITIVE) == 1
    return False


def is_within(path: str, folder: str) -> bool:
    path, inside = unicodedata.normalize("NFD", path), unicodedata.normalize("NFD", folder)
    return posix.is_within(path, inside) or (
        posix.is_within(path.casefold(), inside.casefold()) and not _minds_case(folder)
    )


def check_removable(path: str) -> None:
    posix.check_removable(path)
    if _flags(os.lstat(path)) & _LOCKED:  # "Locked" in the Finder
        raise posix.failure(errno.EPERM, path)


def hold(path: str) -> int | None:
    return None


def sync_file(descriptor: int) -> None:
    """fsync alone leaves the bytes in the drive's own cache."""
    import fcntl

    try:
        fcntl.fcntl(descriptor, _F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY):  # network volumes
            raise
        os.fsync(descriptor)


def sync_folder(path: str) -> None:
    posix.sync_folder(path, sync_file)


def byte_holder(descriptor: int, offset: int) -> int | None:
    import fcntl

    question = _FLOCK.pack(offset, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
    _, _, pid, kind, _ = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    return None if kind == fcntl.F_UNLCK else max(int(pid), 0)


def _open_files() -> Iterator[tuple[int, os.stat_result]]:
    for process in psutil.process_iter():
        paths = []
        # psutil raises RuntimeError where libproc fails and sets no errno.
        with suppress(psutil.Error, OSError, RuntimeError):
            paths += [file.path for file in process.open_files()]
            paths.append(process.exe())
        for path in paths if process.pid != os.getpid() else ():
            with suppress(OSError):
                yield process.pid, os.stat(path)


def survey_holders() -> Callable[[File], Sequence[int]]:
    return posix.index_holders(_open_files())


def can_look_into(pid: int) -> bool:
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).num_fds())
    return False


def deleted_files() -> list[DeletedFile]:
    # Files with fewer than one link. Each field is a letter, its value and a NUL.
    line = ["/usr/sbin/lsof", "-nPw", "+L1", "-F0ptDisn"]
    try:
        listed = subprocess.run(line, capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    found: dict[tuple[str, str], DeletedFile] = {}
    pid = 0
    for record in os.fsdecode(listed).split("\0\n"):
        fields = {field[:1]: field[1:] for field in record.split("\0")}
        pid = int(fields.get("p", pid))
        if fields.get("t") == "REG" and fields.keys() >= set("Disn") and pid != os.getpid():
            file = DeletedFile(fields["n"], int(fields["s"]), int(fields["s"]), [])
            pids = found.setdefault((fields["D"], fields["i"]), file).pids
            if pid not in pids:
                pids.append(pid)
    return list(found.values())


def start_ticks(pid: int) -> str | None:
    return None


def boot_id() -> str | None:
    return None


def machine_id() -> str | None:
    return None


def pid_namespace() -> int | None:
    return None
