"""macOS's module, with its system calls faked after Apple's headers and manual pages."""

import ctypes
import errno
import os
import stat
import subprocess
from ctypes import c_int32, c_int64, c_short, c_uint32, c_uint64, c_ushort
from types import SimpleNamespace

import psutil
import pytest

from sessionctl.system import files
from sessionctl.system.deleted import DeletedFile

fcntl = pytest.importorskip("fcntl", reason="Windows has no fcntl to fake")
macos = pytest.importorskip("sessionctl.system.macos")


class Flock(ctypes.Structure):
    _fields_ = (
        *(("l_start", c_int64), ("l_len", c_int64), ("l_pid", c_int32)),
        *(("l_type", c_short), ("l_whence", c_short)),
    )


class AttrList(ctypes.Structure):
    _fields_ = (
        *(("bitmapcount", c_ushort), ("reserved", c_ushort)),
        *((group, c_uint32) for group in ("common", "vol", "dir", "file", "fork")),
    )


@pytest.fixture
def path(home):
    (home / "file").write_bytes(os.urandom(8192))
    return str(home / "file")


@pytest.mark.parametrize("sensitive", [0, 1])
def test_names_ignore_their_encoding_always_and_case_as_the_volume_does(monkeypatch, sensitive):
    monkeypatch.setattr(os, "pathconf", lambda _, name: {11: sensitive}[name])
    assert macos.is_within("/Users/caf\u00e9/x", "/Users/cafe\u0301")
    assert macos.is_within("/users/CAF\u00c9/x", "/Users/cafe\u0301") is not bool(sensitive)
    assert not macos.is_within("/Users/caf\u00e9/x", "/Users/cafe")


@pytest.mark.parametrize(
    ("result", "flags", "allocated"),
    [(0, 0x1, 4096), (0, 0x2, 8192), (-1, 0x1, 8192)],
    ids=["clone", "only in a snapshot", "not APFS"],
)
def test_a_clone_counts_only_its_own_blocks(path, monkeypatch, result, flags, allocated):
    def getattrlist(name, question, answer, size, options):
        asked = AttrList.from_buffer_copy(question)
        assert (name, asked.bitmapcount, asked.fork, options) == (path.encode(), 5, 0x208, 0x21)
        answer.raw = b"".join(map(bytes, (c_uint32(size), c_int64(4096), c_uint64(flags))))
        return result

    monkeypatch.setattr(macos, "_getattrlist", lambda: getattrlist)
    assert macos.describe(path, os.lstat(path), "").allocated == allocated


def test_dataless_files_are_placeholders_and_compressed_ones_are_not():
    assert macos.is_placeholder(SimpleNamespace(st_flags=0x40000000 | stat.UF_COMPRESSED))
    assert not macos.is_placeholder(SimpleNamespace(st_flags=stat.UF_COMPRESSED))


def test_a_file_that_is_locked_in_the_finder_cannot_go(path, monkeypatch):
    monkeypatch.setattr(macos, "_flags", lambda _: stat.UF_IMMUTABLE)
    with pytest.raises(PermissionError):
        macos.check_removable(path)


@pytest.fixture
def drive(monkeypatch):
    """Records the calls that flush. F_FULLFSYNC fails with `drive.error`."""
    state = SimpleNamespace(calls=[], error=None)

    def control(_, command):
        state.calls.append(command)
        if state.error:
            raise OSError(state.error, os.strerror(state.error))

    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: state.calls.append("fsync"))
    return state


@pytest.mark.parametrize(("error", "calls"), [(None, [51]), (errno.ENOTSUP, [51, "fsync"])])
def test_a_sync_empties_the_drives_cache_where_it_can(home, drive, error, calls):
    drive.error = error
    macos.sync_folder(str(home))
    assert drive.calls == calls


def test_a_failed_sync_is_not_hidden(drive):
    drive.error = errno.EIO
    with pytest.raises(OSError):
        macos.sync_file(0)


@pytest.mark.parametrize(
    ("kind", "pid", "holder"), [("F_RDLCK", 77, 77), ("F_RDLCK", -1, 0), ("F_UNLCK", 0, None)]
)
def test_the_holder_of_a_byte(monkeypatch, kind, pid, holder):
    def get_lock(_, command, question):
        lock = Flock.from_buffer_copy(question)
        assert (command, lock.l_type) == (fcntl.F_GETLK, fcntl.F_WRLCK)
        assert (lock.l_start, lock.l_len, lock.l_whence) == (128, 1, os.SEEK_SET)
        lock.l_type, lock.l_pid = getattr(fcntl, kind), pid
        return bytes(lock)

    monkeypatch.setattr(fcntl, "fcntl", get_lock)
    assert macos.byte_holder(0, 128) == holder


def test_holders_are_found_without_proc_whatever_other_processes_do(path, monkeypatch):
    def process(pid, error=None):
        def open_files():
            if error:
                raise error
            return [SimpleNamespace(path="/gone"), SimpleNamespace(path=path)]

        return SimpleNamespace(pid=pid, open_files=open_files, exe=lambda: "")

    failing = [process(1, psutil.AccessDenied()), process(2, RuntimeError())]
    monkeypatch.setattr(
        psutil, "process_iter", lambda: [*failing, process(os.getpid()), process(3)]
    )
    assert macos.survey_holders()(files.look(path)) == [3]


def test_deleted_files_come_from_lsof(monkeypatch):
    log = b"f3\0tREG\0D0x1000012\0s5000\0i81\0n/private/tmp/a\nb.log\0\n"
    listed = b"p41\0\n" + log + log + b"f4\0tDIR\0D0x1\0s64\0i9\0n/old\0\n" + b"p42\0\n" + log
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listed))
    assert macos.deleted_files() == [DeletedFile("/private/tmp/a\nb.log", 5000, 5000, [41, 42])]
