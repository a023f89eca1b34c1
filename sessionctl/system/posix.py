"""What Linux and macOS do alike."""

import errno
import os
import shutil
import signal
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

import msgspec

from sessionctl.model import File
from sessionctl.model.errors import SettingsError, explain

assert sys.platform != "win32"

# A scan holds every file at once, so equal numbers share one object.
_numbers: dict[int, int] = {}


def failure(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def temp_dir() -> str:
    return os.path.abspath(os.environ.get("TMPDIR") or "/tmp")


def system_drive() -> str | None:
    return None


def user_id() -> int | None:
    return os.geteuid()


def is_mine(path: str) -> bool:
    return os.lstat(path).st_uid == os.geteuid()


def others_can_read(path: str) -> bool:
    return bool(os.stat(path).st_mode & (stat.S_IRGRP | stat.S_IROTH))


def _become(uid: int, gid: int) -> None:
    import pwd

    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        os.setgroups([])
    else:
        os.initgroups(user.pw_name, gid := user.pw_gid)
        os.environ.update(USER=user.pw_name, LOGNAME=user.pw_name)
    os.setgid(gid)
    # Modules are imported late, so Python, its libraries and this package must stay readable.
    folders = [os.path.dirname(module) for module in (os.__file__, msgspec.__file__, __file__)]
    os.seteuid(uid)
    try:
        for folder in folders:
            os.listdir(folder)
    finally:
        os.seteuid(0)
    os.setuid(uid)


def become_home_owner() -> None:
    home = os.path.expanduser("~")
    if os.geteuid() != 0 or not os.path.isdir(home) or (status := os.stat(home)).st_uid == 0:
        return
    try:
        _become(status.st_uid, status.st_gid)
    except OSError as error:
        raise SettingsError(
            f"{home} belongs to user {status.st_uid}, who could not use files that root left "
            f"there, and sessionctl cannot switch to that user ({explain(error)}). "
            "Run it as that user, without sudo."
        ) from None


def list_folder(path: str) -> tuple[os.stat_result, list[tuple[str, os.stat_result]]]:
    names, entries = os.listdir(path), []
    # Looking names up from an open folder spares the kernel the walk down to it for each one.
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            try:
                entries.append((name, os.lstat(name, dir_fd=folder)))
            except FileNotFoundError:
                continue
        return os.fstat(folder), entries
    finally:
        os.close(folder)


def lstat(path: str) -> os.stat_result:
    return os.lstat(path)


def describe(path: str, status: os.stat_result, kind: str) -> File:
    modified, changed = status.st_mtime_ns, status.st_ctime_ns
    device, allocated = status.st_dev, status.st_blocks * 512
    return File(
        path,
        kind,
        status.st_size,
        modified,
        modified if changed == modified else changed,
        _numbers.setdefault(device, device),
        status.st_ino,
        status.st_nlink,
        _numbers.setdefault(allocated, allocated),
    )


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def make_folder_link(target: str, link: str) -> None:
    os.symlink(target, link)


def read_link(path: str) -> str:
    return os.readlink(path)


def unlink(path: str) -> None:
    os.unlink(path)


def check_removable(path: str) -> None:
    folder = os.path.dirname(path) or "."
    owner, around = os.lstat(path).st_uid, os.stat(folder)
    if not os.access(folder, os.W_OK | os.X_OK):
        read_only = os.statvfs(folder).f_flag & os.ST_RDONLY
        raise failure(errno.EROFS if read_only else errno.EACCES, path)
    if around.st_mode & stat.S_ISVTX and os.geteuid() not in (0, owner, around.st_uid):
        raise failure(errno.EPERM, path)


def replace(source: str, target: str) -> None:
    os.replace(source, target)


def rename_new(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        # FAT and some network volumes have no hard links.
        if os.path.lexists(target):
            raise failure(errno.EEXIST, target) from None
        os.rename(source, target)
    else:
        os.unlink(source)


def sync_folder(path: str, sync: Callable[[int], None] | None = None) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        (sync or os.fsync)(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network volumes cannot
            raise
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    import fcntl

    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def index_holders(opened: Iterable[tuple[int, os.stat_result]]) -> Callable[[File], Sequence[int]]:
    by_inode: dict[int, dict[tuple[int, int], None]] = {}
    for pid, status in opened:
        by_inode.setdefault(status.st_ino, {})[status.st_dev, pid] = None

    def holders(file: File) -> Sequence[int]:
        if file.inode not in by_inode:
            return ()
        return [pid for device, pid in by_inode[file.inode] if device == file.device]

    return holders


def find_program(name: str) -> str | None:
    found = shutil.which(name)
    return found and os.path.abspath(found)


def replace_process(
    arguments: Sequence[str], folder: str, environment: Mapping[str, str]
) -> NoReturn:
    program = find_program(arguments[0])
    if not program:
        raise failure(errno.ENOENT, arguments[0])
    os.chdir(folder)
    # Python ignores these, and an ignored signal stays ignored in the next program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, list(arguments), {**environment, "PWD": os.path.abspath(folder)})
