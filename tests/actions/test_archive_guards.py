"""The checks that stand between archive or restore and a loss, each on its own."""

import errno
import os
import shutil
from contextlib import ExitStack

import pytest

from sessionctl.demo.builder import as_javascript, record, write
from sessionctl.system.writing import publish
from sessionctl.vault import container
from tests.support.agents import QWEN_TMP, uid
from tests.support.archives import after_packing, archives
from tests.support.marks import posix_only
from tests.support.running import holding_open, refuse, tree

A, B, C = uid(1), uid(2), uid(3)


def refusals(ctl, *arguments):
    done = ctl.json("archive", *arguments, status=1)
    return {kept["session"]: kept["reason"] for kept in done["kept"]}


def test_a_folder_that_cannot_be_listed_may_hold_a_fork(agents, ctl, monkeypatch):
    agents.codex(A)
    refuse(monkeypatch, "listdir", agents.file(".codex/archived_sessions/x").parent)
    assert refusals(ctl, A) == {A: "folder-unreadable"}


def test_a_refusal_reaches_every_ancestor(agents, ctl):
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    agents.codex(C, history_base={"thread_id": B})
    assert refusals(ctl, A, B) == {A: "needed", B: "needed"}


def test_a_family_goes_only_if_every_member_was_packed(agents, ctl, home, monkeypatch):
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    before, real = tree(home), container.write

    def no_room_for_the_fork(target, manifest, sources):
        if manifest.session.id == B:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(target, manifest, sources)

    monkeypatch.setattr(container, "write", no_room_for_the_fork)
    assert "No space left" in ctl("archive", A, B, status=1).err
    assert tree(home) == before
    assert archives(home) == []


def test_a_file_opened_after_the_plan_keeps_its_session(agents, ctl, monkeypatch):
    path = agents.pi(A)
    with ExitStack() as stack:
        after_packing(monkeypatch, lambda: stack.enter_context(holding_open(path)))
        assert refusals(ctl, A) == {A: "open"}
    assert path.exists()


def test_a_dry_run_knows_of_an_open_file(agents, ctl):
    with holding_open(agents.pi(A)):
        assert refusals(ctl, A, "--dry-run") == {A: "open"}


def test_a_spill_stays_while_a_transcript_cannot_be_searched(agents, ctl, monkeypatch):
    spill = agents.file(f"{QWEN_TMP}/run_shell_command_0a.output")
    agents.qwen(A, result=f"Saved to {spill}")
    refuse(monkeypatch, "open", agents.qwen(B))
    assert refusals(ctl, A, B) == {B: "unreadable"}
    assert spill.exists()


def test_the_transcript_outlasts_a_spill_that_will_not_go(agents, ctl, monkeypatch):
    spill = agents.file(f"{QWEN_TMP}/run_shell_command_0a.output")
    transcript = agents.qwen(A, result=f"Saved to {spill}")
    refuse(monkeypatch, "unlink", spill)
    assert refusals(ctl, A) == {A: "failed"}
    assert transcript.exists()


def test_an_export_folder_that_two_sessions_share_stays(proxy, ctl):
    proxy.session("s")
    proxy.session("S", 1)
    export = proxy.export("s", "m00001", "may be either's")
    ctl("archive", "s")
    assert export.exists()


def test_a_session_with_a_misnamed_copy_is_refused(proxy, ctl):
    proxy.session("s")
    write(proxy.sessions / "copy.json", as_javascript(record("s")), 30)
    assert refusals(ctl, "s") == {"s": "unreadable"}


def test_a_copy_in_another_folder_does_not_stand_in(agents, ctl, home):
    agents.pi(A)
    ctl("archive", A, "--copy")
    ctl("archive", A, "--to", home / "volume")
    assert len(list(home.glob("volume/pi/*.tar.zst"))) == 1


def test_an_archive_swapped_behind_its_pointer_restores_nothing(agents, ctl, home):
    agents.pi(A)
    agents.pi(B)
    done = ctl.json("archive", A, B, "--to", home / "volume")
    paths = {item["session"]: item["path"] for item in done["items"]}
    shutil.copy(paths[B], paths[A])
    assert "not the archive that was listed" in ctl("restore", A, status=1).err
    assert os.path.exists(paths[A])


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


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_name_taken_at_the_last_moment_is_not_overwritten(home, monkeypatch, hard_links):
    partial, taken = write(home / "partial", b"ours", 0), write(home / "taken", b"theirs", 0)
    if not hard_links:
        refuse(monkeypatch, "link", partial, error=errno.EPERM)
    with pytest.raises(FileExistsError):
        publish(str(partial), str(taken))
    assert taken.read_bytes() == b"theirs"
