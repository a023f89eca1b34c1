"""Several homes for one agent: every verb covers them all, and each session keeps to its own."""

import os

import pytest

from sessionctl.system import native
from tests.support.agents import NAMES, Agents, uid
from tests.support.archives import archives, configure
from tests.support.marks import needs_folder_links
from tests.support.running import refuse, tree

A, B = uid(1), uid(2)
FOLDERS = {name: f".{name}" for name in NAMES} | {"pi": ".pi/agent"}


@pytest.fixture
def work(home):
    listed = (f"{name} = ['~/work/{folder}']" for name, folder in FOLDERS.items())
    configure("\n".join(["[homes]", *listed]))
    return Agents(home / "work")


@pytest.mark.parametrize("name", NAMES)
def test_tidy_covers_both_and_each_session_returns_to_its_own(agents, work, ctl, home, name):
    getattr(agents, name)(A)
    getattr(work, name)(B, prompt="About invoices")
    before = tree(home)
    ctl("tidy", "--yes")
    assert ctl.listed() == {A: True, B: True}
    assert ctl.json("search", "invoices")["sessions"][0]["id"] == B
    ctl("restore", A, B)
    assert tree(home) == before


def test_a_home_that_is_listed_and_in_force_counts_once(work, ctl, monkeypatch):
    work.claude(A)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(work.home / ".claude"))
    assert len(ctl.json("list")["sessions"]) == 1


@pytest.fixture
def twins(agents, work):
    return agents.claude(A, 2, prompt="At home"), work.claude(A, 2, prompt="At work")


def test_one_id_in_two_homes_is_named_with_its_home(twins, ctl):
    assert f"{A}@~/work/.claude" in ctl("rm", A, status=1).err
    assert "At work" in ctl("export", f"{A}@~/work/.claude").out


def test_their_copies_are_kept_apart(twins, ctl, home):
    before = tree(home)
    ctl("tidy", "--yes")
    for path in twins:
        path.unlink()
    ctl("restore", "--store", "claude", "--yes")
    assert tree(home) == before


def test_a_purge_in_one_home_spares_the_other(twins, ctl, home):
    ctl("tidy", "--yes")
    ctl("rm", f"{A}@~/work/.claude", "--purge", "--yes")
    assert [path.exists() for path in twins] == [True, False]
    assert len(archives(home)) == 1


def test_the_copy_of_a_home_that_is_not_listed_now_is_not_replaced(agents, work, ctl, home):
    content = work.claude(A, 2).read_bytes()
    ctl("tidy", "--yes")
    configure("")
    agents.file(agents.claude(A), content + b"{}\n", 2)
    ctl("tidy", "--yes")
    assert len(archives(home)) == 2


def test_a_sessions_own_copy_beats_that_of_an_unlisted_home(agents, work, ctl):
    path = agents.claude(A, prompt="At home")
    ctl("archive", f"{A}@~/.claude")
    work.claude(A, 2, prompt="At work")
    ctl("archive", f"{A}@~/work/.claude")
    configure("")
    ctl("restore", A, status=None)
    assert b"At home" in path.read_bytes()


def test_a_fork_that_goes_in_one_home_frees_no_base_in_the_other(agents, work, ctl, monkeypatch):
    for each in (agents, work):
        base, fork = each.codex(A), each.codex(B, history_base={"thread_id": A})
    refuse(monkeypatch, "unlink", fork)
    ctl("tidy", "--yes", status=1)
    assert base.exists()


@pytest.fixture
def shared(agents, work, home):
    """A session in a folder that both homes see."""
    path = agents.claude(A)
    (work.home / ".claude").mkdir(parents=True)
    native.make_folder_link(str(home / ".claude/projects"), str(work.home / ".claude/projects"))
    return path


@needs_folder_links
def test_a_shared_folders_session_is_one_session(shared, ctl, home):
    assert len(ctl.json("list")["sessions"]) == 1
    ctl("tidy", "--yes")
    assert len(archives(home)) == 1


@needs_folder_links
def test_it_is_live_if_either_home_says_so(shared, work, ctl):
    work.file(".claude/sessions/1.json", {"pid": os.getpid(), "sessionId": A}, 0)
    assert ctl.kept("archive", A) == {A: "live"}
