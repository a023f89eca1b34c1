"""No original goes before its copy is whole, verified and on disk."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard
from msgspec.structs import replace

from sessionctl.engine import pack
from sessionctl.state import paths
from sessionctl.vault import container, manifest, writing
from tests.support.agents import uid
from tests.support.archives import after_packing, archives, purposes
from tests.support.marks import posix_only
from tests.support.running import after_the_scan, on_a_small_volume, refuse, stop_at_once, tree

A, B = uid(1), uid(2)


@pytest.fixture(params=["in memory", "streamed"])
def either_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(container, "SMALL", 1)


@pytest.mark.parametrize("event", ["changed", "live"])
def test_a_session_that_stirs_while_it_is_packed_stays(agents, ctl, home, monkeypatch, event):
    sidecar, transcript = agents.file(f".claude/file-history/{A}/h@v1"), agents.claude(A)
    marker = {"pid": os.getpid(), "sessionId": A}
    actions = {
        "changed": lambda: os.utime(transcript),
        "live": lambda: agents.file(".claude/sessions/1.json", marker),
    }
    after_packing(monkeypatch, actions[event])
    assert ctl.json("archive", A, status=1)["kept"][0]["reason"] == event
    assert sidecar.exists()
    assert transcript.exists()
    assert archives(home) == []


@pytest.mark.parametrize("change", ["deleted", "shortened", "rewritten"])
def test_a_file_that_changes_before_it_is_read(either_size, agents, ctl, home, monkeypatch, change):
    path = agents.pi(A)
    changes = {
        "deleted": path.unlink,
        "shortened": lambda: path.write_bytes(b"{}"),
        "rewritten": lambda: path.write_bytes(path.read_bytes().replace(b"Run", b"Ran")),
    }
    after_the_scan(monkeypatch, changes[change])
    done = ctl.json("archive", A, "--to", home / "usb", status=1)
    assert [kept["reason"] for kept in done["kept"]] == ["changed"]
    assert done["failed"] == []
    assert list(home.rglob("*.tar.zst*")) == []


def test_a_large_file_that_changes_between_its_two_readings(agents, ctl, monkeypatch):
    path, real = agents.pi(A), writing.new_path

    def new_path(*arguments):
        path.write_bytes(path.read_bytes().replace(b"Run", b"Ran"))
        return real(*arguments)

    monkeypatch.setattr(container, "SMALL", 1)
    monkeypatch.setattr(writing, "new_path", new_path)
    assert ctl.kept("archive", A) == {A: "changed"}


class Rotting:
    """A file on a disk that changes the last byte of each write."""

    def __init__(self, file):
        self._file = file

    def write(self, data):
        return self._file.write(bytes(data[:-1]) + bytes([data[-1] ^ 1]))

    def __getattr__(self, name):
        return getattr(self._file, name)


@pytest.mark.parametrize("verb", ["archive", "rm"])
def test_a_copy_that_does_not_read_back_removes_nothing(
    either_size, agents, ctl, monkeypatch, verb
):
    path = agents.pi(A)
    for name in ("write", "write_small"):
        real = getattr(container, name)
        monkeypatch.setattr(container, name, lambda to, *rest, f=real: f(Rotting(to), *rest))
    assert "failed its check" in ctl(verb, A, status=1).err
    assert path.exists()
    assert os.listdir(Path(paths.archives_dir(), "pi")) == []


def test_a_base_goes_only_if_its_fork_was_packed(agents, ctl, home, monkeypatch):
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    before, real = tree(home), writing.publish

    def no_room_for_the_fork(partial, path):
        if B in path:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(partial, path)

    monkeypatch.setattr(writing, "publish", no_room_for_the_fork)
    assert "No space left" in ctl("archive", A, B, status=1).err
    assert tree(home) == before
    assert archives(home) == []


def test_nothing_goes_if_the_copys_name_cannot_be_made_to_last(agents, ctl, monkeypatch):
    def fail(folder):
        raise OSError(errno.EIO, "Input/output error")

    path = agents.pi(A)
    monkeypatch.setattr(pack, "sync_folder", fail)
    assert ctl.kept("archive", A) == {A: "failed"}
    assert path.exists()


def test_a_copy_stays_once_a_part_of_its_session_has_gone(agents, ctl, home, monkeypatch):
    agents.file(f".claude/file-history/{A}/h@v1")
    path, before = agents.claude(A), tree(home)
    with monkeypatch.context() as stubborn:
        refuse(stubborn, "unlink", path)
        assert "it is whole in" in ctl("archive", A, status=1).err
    ctl("restore", A)
    assert tree(home) == before


def test_an_earlier_copy_outlives_a_new_one_that_is_withdrawn(agents, ctl, home, monkeypatch):
    path = agents.pi(A)
    ctl("archive", A, "--copy")
    refuse(monkeypatch, "unlink", path)
    ctl("rm", A, status=1)
    assert purposes(home) == ["backup"]


def test_what_was_put_aside_is_neither_reused_nor_replaced(agents, ctl, home):
    path = agents.pi(A)
    content = path.read_bytes()
    ctl("rm", A)
    agents.file(path, content)
    ctl("archive", A)
    assert purposes(home) == ["archive", "trash"]
    assert ctl.listed() == {A: True}


def test_an_equal_copy_is_not_reused_when_a_later_one_would_win(agents, ctl, home):
    path = agents.pi(A)
    content = path.read_bytes()
    ctl("archive", A, "--copy")
    agents.pi(A, prompt="In between")
    ctl("archive", A, "--to", home / "usb")
    agents.file(path, content)
    ctl("archive", A)
    ctl("restore", A, status=None)
    assert path.read_bytes() == content


def test_a_parent_stays_when_its_fork_will_not_go(agents, ctl, monkeypatch):
    parent = agents.codex(A)
    refuse(monkeypatch, "unlink", agents.codex(B, first=7, history_base={"thread_id": A}))
    assert "Permission denied" in ctl("archive", A, B, status=1).err
    assert parent.exists()


def test_a_full_disk_leaves_the_session_whole(agents, home):
    agents.pi(A, result=os.urandom(400_000).hex())
    done = on_a_small_volume(home, "1m", '"$@"; echo $?; find "$V" -type f -size +8k', "archive", A)
    *_, status, only_file = done.stdout.splitlines()
    assert status == "1"
    assert only_file.endswith(".jsonl")
    assert "No space left" in done.stderr


def test_another_volume_rescues_a_full_disk(agents, home):
    agents.pi(A, result="x" * 100_000)
    done = on_a_small_volume(
        home,
        "1m",
        'cat /dev/zero > "$V/fill"; "$@" && find "$V" -name "*.pointer"',
        "archive",
        A,
        "--to",
        home / "out",
    )
    assert done.returncode == 0
    assert done.stdout.endswith(".pointer\n")
    assert len(archives(home)) == 1


@pytest.mark.parametrize("command", ["archive", "restore"])
@posix_only("way to sync a folder")
def test_the_new_copy_is_on_disk_before_the_old_one_goes(agents, ctl, home, monkeypatch, command):
    transcript = agents.pi(A)
    if command == "restore":
        ctl("archive", A)
    old = next(home.rglob("*.tar.zst"), transcript)
    synced, real = set(), os.fsync

    def noting(descriptor):
        if old.exists():
            synced.add(os.fstat(descriptor).st_ino)
        real(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    ctl(command, A, *["--drop"] * (command == "restore"))
    new = next(home.rglob("*.tar.zst"), transcript)
    assert not old.exists()
    assert synced >= {new.stat().st_ino, new.parent.stat().st_ino}


def test_a_sound_archive_of_something_else_does_not_pass(
    either_size, agents, ctl, home, monkeypatch
):
    path, real = agents.pi(A), manifest.encode
    monkeypatch.setattr(manifest, "encode", lambda sent: real(replace(sent, generation=9)))
    assert "did not read back" in ctl("archive", A, status=1).err
    assert path.exists()
    assert archives(home) == []


def test_bytes_that_the_compressor_got_wrong_do_not_pass(agents, ctl, monkeypatch):
    path, wrong = agents.pi(A), lambda tar: zstandard.compress(tar.replace(b"Run", b"Ran"))
    codecs = SimpleNamespace(compress={False: wrong}, decompress=zstandard.decompress)
    monkeypatch.setattr(container, "_codecs", codecs)
    assert "did not read back" in ctl("archive", A, status=1).err
    assert path.exists()


def test_a_stop_while_packing_leaves_the_session_and_no_copy(agents, ctl, home, monkeypatch):
    path = agents.pi(A)
    stop_at_once(monkeypatch)
    monkeypatch.setattr(writing, "publish", lambda *_: pytest.fail("it went on packing"))
    assert ctl.json("archive", A, status=130)["kept"][0]["reason"] == "interrupted"
    assert path.exists()
    assert archives(home) == []
