"""Linux, where /proc tells what every process has open."""

import os
import stat
import struct
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Final

from sessionctl.model import File
from sessionctl.system import posix
from sessionctl.system.deleted import DeletedFile

assert sys.platform == "linux"

NAME: Final = "linux"
SCHEDULERS: Final = ("systemd", "cron")
UNLINKS_OPEN_FILES: Final = True
HOLDS_FILES: Final = True

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid
_DELETED = " (deleted)"

temp_dir = posix.temp_dir
system_drive = posix.system_drive
user_id = posix.user_id
is_mine = posix.is_mine
others_can_read = posix.others_can_read
become_home_owner = posix.become_home_owner
list_folder = posix.list_folder
lstat = posix.lstat
describe = posix.describe
is_within = posix.is_within
make_folder_link = posix.make_folder_link
read_link = posix.read_link
unlink = posix.unlink
check_removable = posix.check_removable
replace = posix.replace
rename_new = posix.rename_new
sync_folder = posix.sync_folder
try_lock = posix.try_lock
find_program = posix.find_program
replace_process = posix.replace_process


def cache_dir() -> str:
    chosen = os.environ.get("XDG_CACHE_HOME", "")
    return chosen if os.path.isabs(chosen) else os.path.expanduser("~/.cache")


def is_placeholder(status: os.stat_result) -> bool:
    return False


def hold(path: str) -> int | None:
    try:
        return os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return None


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def byte_holder(descriptor: int, offset: int) -> int | None:
    import fcntl

    question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
    kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    return None if kind == fcntl.F_UNLCK else max(int(pid), 0)


def _open_files() -> list[tuple[int, str, os.stat_result]]:
    """Pid, path and status of each file that another process has open or runs, writers first."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid == os.getpid():
            continue
        try:
            handles = ["exe", *(f"fd/{number}" for number in os.listdir(f"/proc/{pid}/fd"))]
        except OSError:  # it has ended, or is another user's
            continue
        for handle in handles:
            link = f"/proc/{pid}/{handle}"
            with suppress(OSError):
                path = os.readlink(link)
                if path.startswith("/") and stat.S_ISREG((status := os.stat(link)).st_mode):
                    # A descriptor's link has the permissions that the file was opened with.
                    writes = handle != "exe" and os.lstat(link).st_mode & stat.S_IWUSR
                    found.append((not writes, pid, path, status))
    return [entry[1:] for entry in sorted(found, key=lambda entry: entry[0])]


def survey_holders() -> Callable[[File], Sequence[int]]:
    return posix.index_holders((pid, status) for pid, _, status in _open_files())


def can_look_into(pid: int) -> bool:
    with suppress(OSError):
        return bool(os.readlink(f"/proc/{pid}/exe") and os.listdir(f"/proc/{pid}/fd"))
    return False


def deleted_files() -> list[DeletedFile]:
    found: dict[tuple[int, int], DeletedFile] = {}
    for pid, path, status in _open_files():
        if status.st_nlink == 0 and not path.startswith("/memfd:"):
            file = DeletedFile(
                path.removesuffix(_DELETED), status.st_size, status.st_blocks * 512, []
            )
            pids = found.setdefault((status.st_dev, status.st_ino), file).pids
            if pid not in pids:
                pids.append(pid)
    return list(found.values())


def _read(path: str) -> str | None:
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read().strip() or None
    return None


def start_ticks(pid: int) -> str | None:
    # It is field 22. Field 2, the name, is in brackets and can hold anything.
    fields = (_read(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()
    return fields[19] if fields else None


def boot_id() -> str | None:
    return _read("/proc/sys/kernel/random/boot_id")


def machine_id() -> str | None:
    return _read("/etc/machine-id")


def pid_namespace() -> int | None:
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return None
