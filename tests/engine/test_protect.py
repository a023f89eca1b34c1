"""What keeps a session or a shared file in place, each guard on its own."""

import os
import shutil
from contextlib import ExitStack

from sessionctl.demo.builder import as_javascript, record, write
from tests.support.agents import QWEN_TMP, uid
from tests.support.archives import after_packing
from tests.support.running import holding_open, refuse

A, B, C = uid(1), uid(2), uid(3)


def test_a_folder_that_cannot_be_listed_may_hold_a_fork(agents, ctl, monkeypatch):
    agents.codex(A)
    refuse(monkeypatch, "listdir", agents.file(".codex/archived_sessions/x").parent)
    assert ctl.kept("archive", A) == {A: "folder-unreadable"}


def test_a_refusal_reaches_every_ancestor(agents, ctl):
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    agents.codex(C, history_base={"thread_id": B})
    assert ctl.kept("archive", A, B) == {A: "needed", B: "needed"}


def test_a_file_opened_after_the_plan_keeps_its_session(agents, ctl, monkeypatch):
    path = agents.pi(A)
    with ExitStack() as stack:
        after_packing(monkeypatch, lambda: stack.enter_context(holding_open(path)))
        assert ctl.kept("archive", A) == {A: "open"}
    assert path.exists()


def test_a_dry_run_knows_of_an_open_file(agents, ctl):
    with holding_open(agents.pi(A)):
        assert ctl.kept("archive", A, "--dry-run") == {A: "open"}


def test_a_spill_stays_while_a_transcript_cannot_be_searched(agents, ctl, monkeypatch):
    spill = agents.file(f"{QWEN_TMP}/run_shell_command_0a.output")
    agents.qwen(A, result=f"Saved to {spill}")
    refuse(monkeypatch, "open", agents.qwen(B))
    assert ctl.kept("archive", A, B) == {B: "unreadable"}
    assert spill.exists()


def test_the_transcript_outlasts_a_spill_that_will_not_go(agents, ctl, monkeypatch):
    spill = agents.file(f"{QWEN_TMP}/run_shell_command_0a.output")
    transcript = agents.qwen(A, result=f"Saved to {spill}")
    refuse(monkeypatch, "unlink", spill)
    assert ctl.kept("archive", A) == {A: "failed"}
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
    assert ctl.kept("archive", "s") == {"s": "unreadable"}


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
