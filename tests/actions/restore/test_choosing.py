"""Which copy a restore takes, what it brings along, and when it says that it is not whole."""

import os
import shutil

import pytest

from tests.support.agent_databases import codex_rows, opencode
from tests.support.agents import grow, uid
from tests.support.archives import archives, purposes
from tests.support.frames import rewrite
from tests.support.running import refuse, tree
from tests.support.surroundings import Drive, days_pass

A, B, C = uid(1), uid(2), uid(3)


def restored(ctl, *arguments, status=0):
    return [each["session"] for each in ctl.json("restore", *arguments, status=status)["restored"]]


def archive_of(ctl, *arguments):
    return ctl.json("archive", *arguments)["items"][0]["path"]


@pytest.fixture
def chain(agents, ctl):
    """Three archived sessions, each a fork of the one before, and their archives."""
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    agents.codex(C, history_base={"thread_id": B})
    return {item["session"]: item["path"] for item in ctl.json("archive", A, B, C)["items"]}


@pytest.mark.parametrize("by", ["id", "path"])
def test_ancestors_come_first(chain, ctl, by):
    assert restored(ctl, C if by == "id" else chain[C]) == [A, B, C]


def test_a_copied_archive_brings_the_ancestors_that_lie_beside_it(chain, ctl, home):
    shutil.move(os.path.dirname(chain[C]), home / "usb")
    assert restored(ctl, home / "usb" / os.path.basename(chain[C])) == [A, B, C]


def test_descendants_do_not_come(chain, ctl):
    assert restored(ctl, A) == [A]


def test_an_ancestor_that_is_nowhere_is_said(chain, ctl):
    os.unlink(chain[A])
    assert f"needs session {A}" in ctl("restore", C, status=1).err
    assert ctl.listed() == {B: False, C: False}


def test_an_ancestor_that_was_gone_before_the_packing_is_no_shortfall(agents, ctl):
    agents.codex(B, history_base={"thread_id": A})
    ctl("archive", B)
    assert restored(ctl, B) == [B]


def test_an_ancestor_that_is_away_is_said(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, home / "usb")
    agents.codex(A)
    agents.codex(B, history_base={"thread_id": A})
    ctl("archive", B)
    ctl("archive", A, "--to", drive.point)
    with drive.unplugged():
        assert "connect its volume" in ctl("restore", B, status=1).err


def test_drop_takes_only_the_archive_that_was_asked_for(chain, ctl, home):
    ctl("restore", C, "--drop")
    assert set(map(str, archives(home))) == {chain[A], chain[B]}


def test_drop_takes_the_pointer_too(agents, ctl, home):
    agents.pi(A)
    ctl("archive", A, "--to", home / "usb")
    assert not ctl.json("restore", A, "--drop")["restored"][0]["archiveKept"]
    assert list(home.rglob("*.tar.zst*")) == []


def test_drop_keeps_an_archive_that_did_not_come_back(agents, ctl, home, monkeypatch):
    path = agents.pi(A)
    ctl("archive", A)
    refuse(monkeypatch, "mkdir", path.parent)
    shutil.rmtree(path.parent, ignore_errors=True)
    ctl("restore", A, "--drop", status=1)
    assert purposes(home) == ["archive"]


def test_drop_keeps_an_archive_whose_rows_had_nowhere_to_go(agents, ctl, home):
    codex_rows(home / ".codex", A, agents.codex(A))
    ctl("archive", A)
    for database in home.glob(".codex/*.sqlite*"):
        database.unlink()
    (done,) = ctl.json("restore", A, "--drop")["restored"]
    assert done["notes"]
    assert purposes(home) == ["archive"]


def test_a_dry_run_changes_nothing(chain, ctl, home):
    assert restored(ctl, C, "--drop", "--dry-run") == [A, B, C]
    assert tree(home) == {}
    assert len(archives(home)) == 3


def test_a_rule_asks_first_and_no_rule_is_refused(chain, ctl, home):
    ctl("restore", "--older-than", "1d", status=2)
    ctl("restore", "--yes", status=2)
    assert tree(home) == {}


@pytest.mark.parametrize("clock", [-400, 400])
def test_the_copy_made_last_wins_whatever_the_clock_said(agents, ctl, home, monkeypatch, clock):
    with monkeypatch.context() as wrong:
        days_pass(wrong, clock)
        agents.pi(A, prompt="First")
        ctl("archive", A, "--to", home / "usb")
    last = agents.pi(A, prompt="Last")
    content = last.read_bytes()
    ctl("archive", A)
    ctl("restore", A, status=1)
    assert last.read_bytes() == content


def test_a_whole_copy_beats_later_leftovers(agents, ctl):
    path = agents.claude(A)
    ctl("archive", A)
    agents.file(f".claude/projects/-code-app/{A}/subagents/a.jsonl")
    ctl("archive", A)
    ctl("restore", A)
    assert path.exists()


@pytest.mark.parametrize("prompt", ["Short", "Begun afresh, and by now longer than it was"])
def test_a_copy_with_other_history_is_named(agents, ctl, prompt):
    agents.pi(A, prompt="The first time")
    first = archive_of(ctl, A)
    agents.pi(A, prompt=prompt)
    ctl("archive", A)
    assert first in ctl("restore", A, status=1).err


@pytest.mark.parametrize("form", ["plain", "compressed"])
def test_a_copy_that_the_latest_contains_is_no_news(agents, ctl, home, form):
    path = agents.codex(A, cli_version="0.160.0")
    ctl("archive", A, "--copy", "--to", home / "usb")
    grow(path, "more", 4)
    if form == "compressed":
        ctl("compress", A)
    ctl("archive", A)
    assert ctl.json("restore", A)["restored"][0]["notes"] == []


def test_a_session_that_was_compressed_each_time_and_only_grew_is_whole(agents, ctl):
    path = agents.codex(A, cli_version="0.160.0")
    for turn in range(2):
        grow(path, f"turn {turn}", 4)
        ctl("compress", A)
        ctl("archive", A)
        assert ctl.json("restore", A)["restored"][0]["notes"] == []
        ctl("restore", A)


def test_history_is_named_even_if_the_latest_is_compressed(agents, ctl):
    agents.codex(A, cli_version="0.160.0", prompt="The first time")
    first = archive_of(ctl, A)
    agents.codex(A, cli_version="0.160.0", prompt="Begun afresh")
    ctl("compress", A)
    ctl("archive", A)
    assert first in ctl("restore", A, status=1).err


def test_a_copy_with_another_companion_is_a_note(agents, ctl):
    agents.claude(A)
    companion = agents.file(f".claude/file-history/{A}/h@v1")
    first = archive_of(ctl, A, "--copy")
    companion.unlink()
    ctl("archive", A, "--to", agents.home / "usb")
    assert first in " ".join(ctl.json("restore", A)["restored"][0]["notes"])


def test_an_older_copy_by_its_path_is_what_was_asked_for(agents, ctl, home):
    path = agents.pi(A)
    content, older = path.read_bytes(), archive_of(ctl, A, "--copy", "--to", home / "usb")
    grow(path, "more", 4)
    later = archive_of(ctl, A)
    assert later in " ".join(ctl.json("restore", older)["restored"][0]["notes"])
    assert path.read_bytes() == content


def test_a_copy_that_cannot_be_read_is_said(agents, ctl, home):
    path = agents.pi(A)
    ctl("archive", A, "--copy", "--to", home / "usb")
    grow(path, "more", 4)
    later = rewrite(home / archive_of(ctl, A), lambda data: data[:40])
    assert str(later) in ctl("restore", A, status=1).err
    assert path.exists()


def test_the_only_copy_being_unreadable_is_said(agents, ctl, home):
    agents.pi(A)
    only = rewrite(home / archive_of(ctl, A), lambda data: data[:40])
    assert str(only) in ctl("restore", A, status=1).err


def test_a_later_copy_that_is_away_is_not_passed_over(agents, ctl, home, monkeypatch):
    path, drive = agents.pi(A), Drive(monkeypatch, home / "usb")
    ctl("archive", A, "--copy")
    grow(path, "more", 4)
    ctl("archive", A, "--to", drive.point)
    with drive.unplugged():
        assert "connect its volume" in ctl("restore", A, status=1).err
    assert not path.exists()


@pytest.mark.parametrize("store", ["claude", "opencode"])
def test_a_session_that_is_there_under_another_name_is_not_doubled(agents, ctl, home, store):
    if store == "claude":
        agents.claude(A)
        ctl("archive", A)
        agents.claude(A, project="moved")
    else:
        opencode(home, A)
        ctl("archive", A)
        opencode(home, A, prompt="Begun afresh")
    before = ctl("export", A).out
    ctl("restore", A, status=1)
    assert ctl("export", A).out == before


def test_one_failure_stops_no_other(agents, ctl):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A, B)
    agents.pi(A, prompt="Begun afresh")
    assert restored(ctl, A, B, status=1) == [B]


def test_a_sub_agents_name_brings_its_family(agents, ctl):
    agents.codex(A)
    agents.codex(B, parent_thread_id=A)
    ctl("archive", A)
    ctl("restore", B)
    assert ctl.listed() == {A: False, B: False}
