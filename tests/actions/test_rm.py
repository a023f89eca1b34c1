"""rm: putting aside, undo, expiry, and what it refuses."""

import os
import shutil
from pathlib import Path

import pytest

from sessionctl.model import DAY
from sessionctl.state import paths
from tests.support.agent_databases import opencode, rows
from tests.support.agents import grow, uid
from tests.support.archives import archives, configure, manifest_of, purposes
from tests.support.running import holding_open, kills, refuse, tree
from tests.support.surroundings import Drive, days_pass

A, B, C = uid(1), uid(2), uid(3)
PURGE = ("--purge", "--yes")
either_way = pytest.mark.parametrize("how", [(), PURGE], ids=["aside", "purge"])


def survivors(ctl, *arguments, status=0):
    return [Path(each["path"]) for each in ctl.json("rm", *arguments, status=status)["survives"]]


@pytest.mark.parametrize("archived", [False, True])
def test_undo(agents, ctl, home, archived):
    agents.claude(A, 5, prompt="About walruses")
    agents.file(f".claude/file-history/{A}/h@v1", age=5)
    before = tree(home)
    if archived:
        ctl("archive", A)
    assert ctl.json("rm", A)["removed"] == [{"store": "claude", "session": A}]
    assert tree(home) == {}
    assert purposes(home) == ["trash"]
    assert ctl.listed() == {}
    assert ctl.listed("--removed").keys() == {A}
    assert ctl("search", "walruses", "--json", status=None).json["sessions"] == []
    ctl("restore", A)
    assert tree(home) == before


def test_undo_of_rows(ctl, home):
    database = opencode(home, "ses_1")
    before = rows(database)
    ctl("rm", "ses_1")
    assert ctl.listed() == {}
    ctl("restore", "ses_1")
    assert {row for row in before if not row[0].startswith("event")} <= rows(database)


def test_a_restore_by_rule_passes_over_what_was_removed(agents, ctl):
    agents.pi(A)
    ctl("rm", A)
    assert ctl.json("restore", "--store", "pi", "--yes")["restored"] == []


def test_the_undo_lasts_for_keep_removed(agents, ctl, home, monkeypatch):
    configure('[tidy.pi]\nkeep_removed = "10d"')
    agents.pi(A)
    ctl("rm", A)
    manifest = manifest_of(archives(home)[0])
    assert manifest["expiresAt"] - manifest["createdAt"] == pytest.approx(10 * DAY, abs=5)
    for days, left in ((9, ["trash"]), (2, [])):
        days_pass(monkeypatch, days)
        ctl("tidy", "--yes")
        assert purposes(home) == left


@pytest.mark.parametrize("rescue", ["restore", "pin"])
def test_what_is_wanted_again_does_not_expire(agents, ctl, home, monkeypatch, rescue):
    path = agents.pi(A)
    ctl("rm", A)
    ctl(rescue, A)
    path.unlink(missing_ok=True)
    days_pass(monkeypatch, 31)
    ctl("tidy", "--yes")
    ctl("restore", A)
    assert path.exists()


def test_a_base_that_a_new_fork_needs_does_not_expire(agents, ctl, home, monkeypatch):
    agents.codex(A)
    ctl("rm", A)
    days_pass(monkeypatch, 31)
    agents.codex(B, 1, history_base={"thread_id": A})
    assert ctl.kept("tidy", "--yes", status=0) == {A: "needed"}
    assert purposes(home) == ["trash"]


@pytest.mark.parametrize("folder", ["default", "configured"])
@pytest.mark.parametrize("since", ["nothing", "grown", "swept", "half swept"])
def test_a_nightly_backup_does_not_bring_it_back(agents, ctl, home, monkeypatch, folder, since):
    configure("[archive]\nto = '~/nightly'" * (folder == "configured"))
    path = agents.claude(A, 2)
    if since == "half swept":
        agents.file(f".claude/projects/-code-app/{A}/subagents/a.jsonl", age=2)
    ctl("tidy", "--yes")
    if since == "grown":
        grow(path, "more", 1)
    if since.endswith("swept"):
        path.unlink()
    assert survivors(ctl, A, "--dry-run") == survivors(ctl, A) == []
    days_pass(monkeypatch, 31)
    ctl("tidy", "--yes")
    assert ctl.listed() == {}
    assert list(home.rglob("*.tar.zst*")) == []


def test_a_copy_with_more_in_it_or_in_a_folder_of_the_users_stays_and_is_named(agents, ctl, home):
    agents.pi(A, prompt="The first time")
    ctl("archive", A, "--copy")
    agents.pi(A, prompt="Begun afresh")
    ctl("archive", A, "--copy", "--to", home / "usb")
    earlier = archives(home)
    assert sorted(survivors(ctl, A)) == earlier
    assert purposes(home) == ["backup", "backup", "trash"]
    assert ctl.listed() == {}


def test_of_two_equal_archives_ours_is_put_aside(agents, ctl, home):
    agents.pi(A)
    ctl("archive", A)
    ctl("archive", A, "--copy", "--to", home / "usb")
    assert survivors(ctl, A, "--dry-run") == survivors(ctl, A) == archives(home / "usb")
    assert purposes(paths.data_dir()) == ["trash"]
    assert ctl.listed() == {}


def test_an_archive_that_is_away_is_not_said_to_be_removed(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, home / "usb")
    agents.pi(A)
    ctl("archive", A, "--to", drive.point)
    with drive.unplugged():
        assert ctl.json("rm", A, status=1)["removed"] == []


@either_way
def test_refusals(agents, ctl, home, how):
    live, held = uid(4), uid(5)
    agents.pi(A, 0.01)
    agents.pi(B)
    ctl("pin", B)
    agents.codex(C)
    agents.codex(uid(6), history_base={"thread_id": C})
    agents.claude(live)
    agents.file(".claude/sessions/1.json", {"pid": os.getpid(), "sessionId": live}, 0)
    with holding_open(agents.pi(held)):
        before = tree(home)
        guarded = {B: "pinned", C: "needed", live: "live", held: "open"}
        assert ctl.kept("rm", A, *guarded, *how) == guarded | {A: "recent"}
        assert tree(home) == before
        assert ctl.kept("rm", A, *guarded, *how, "--now") == guarded
    assert A not in ctl.listed()


@either_way
@pytest.mark.parametrize("base_too", [False, True])
def test_the_base_of_an_archived_fork_is_refused(agents, ctl, how, base_too):
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    ctl("archive", B, *[A] * base_too)
    assert ctl.kept("rm", A, *how) == {A: "needed"}
    ctl("rm", A, B, *how)
    assert ctl.listed() == {}


@either_way
def test_an_archived_base_stays_when_its_fork_will_not_go(agents, ctl, monkeypatch, how):
    agents.codex(A)
    ctl("archive", A)
    refuse(monkeypatch, "unlink", agents.codex(B, history_base={"thread_id": A}))
    assert ctl.json("rm", A, B, *how, status=1)["removed"] == []
    assert ctl.listed() == {A: True, B: False}


@either_way
def test_a_base_stays_when_its_archived_fork_is_out_of_reach(agents, ctl, home, monkeypatch, how):
    base, drive = agents.codex(A), Drive(monkeypatch, home / "usb")
    agents.codex(B, history_base={"thread_id": A})
    ctl("archive", B, "--to", drive.point)
    with drive.unplugged():
        assert ctl.json("rm", A, B, *how, status=1)["removed"] == []
    assert base.exists()


@either_way
def test_a_pinned_archived_session_is_refused(agents, ctl, how):
    agents.pi(A)
    ctl("archive", A)
    ctl("pin", A)
    assert ctl.kept("rm", A, *how) == {A: "pinned"}


@either_way
def test_a_family_goes_together_or_not_at_all(agents, ctl, how):
    agents.codex(A)
    agents.codex(B, parent_thread_id=A)
    ctl("archive", A)
    assert ctl.kept("rm", B, *how) == {B: "needed"}
    assert {each["session"] for each in ctl.json("rm", A, *how)["removed"]} == {A, B}
    assert ctl.listed() == {}


@either_way
def test_a_dry_run_changes_nothing(agents, ctl, home, how):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", B)
    before = tree(home), archives(home)
    assert len(ctl.json("rm", A, B, *how, "--dry-run")["removed"]) == 2
    assert (tree(home), archives(home)) == before


@pytest.mark.parametrize("arguments", [(A, "--purge"), ("--older-than", "1d"), ("--yes",)])
def test_a_purge_or_a_rule_needs_a_yes_and_a_rule_a_condition(agents, ctl, arguments):
    path = agents.pi(A)
    ctl("rm", *arguments, status=2)
    assert path.exists()


def test_nothing_is_put_aside_under_a_bare_mount_point(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, Path(paths.archives_dir()))
    agents.pi(A)
    path = agents.pi(B)
    ctl("archive", A)
    with drive.unplugged():
        assert "not connected" in ctl("rm", B, status=1).err
    assert path.exists()


def test_a_kill_at_any_step_can_be_undone(agents, ctl, home):
    def build():
        shutil.rmtree(paths.data_dir(), ignore_errors=True)
        agents.file(path, content)
        ctl("archive", A, "--copy")

    path = agents.pi(A)
    content = path.read_bytes()
    for _ in kills("rm", A, before=build):
        ctl("restore", A)
        assert path.read_bytes() == content
