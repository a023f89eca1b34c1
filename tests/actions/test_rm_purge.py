"""rm --purge: no copy of ours is left, and every other is named."""

from pathlib import Path

import pytest

from sessionctl.state import paths
from sessionctl.system.writing import PARTIAL
from tests.support.agent_databases import opencode
from tests.support.agents import QWEN_TMP, lines, uid
from tests.support.archives import archives, inflated
from tests.support.frames import rewrite
from tests.support.running import dead_pid, refuse
from tests.support.surroundings import Drive, days_pass

A, B = uid(1), uid(2)
SECRET = "hunter2swordfish"


def purge(ctl, *names, status=0):
    """The places where the text survives."""
    done = ctl.json("rm", *names, "--purge", "--yes", status=status)
    return [Path(each["path"]) for each in done["survives"]]


def holding_it(home):
    def content(path):
        return inflated(path) if path.suffix == ".zst" else path.read_bytes()

    return [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in content(path)]


@pytest.mark.parametrize("state", ["there", "archive", "rm"])
def test_no_archive_pointer_cache_index_or_log_holds_it(agents, ctl, home, monkeypatch, state):
    agents.claude(A, prompt=f"{SECRET} at first")
    ctl("archive", A, "--copy", "--to", home / "usb")
    agents.claude(A, prompt=SECRET)
    agents.claude(B, prompt="Another matter")
    days_pass(monkeypatch, 1)
    ctl("tidy", "--yes", "--archive-after", "never")
    ctl("search", SECRET)
    if state != "there":
        ctl(state, A)
    ctl("list")
    assert purge(ctl, A) == []
    assert holding_it(home) == []
    assert ctl("search", SECRET, "--json", status=None).json["sessions"] == []
    assert ctl.listed() == {B: False}
    assert len(archives(home)) == 1


def test_what_killed_runs_left_behind_goes_too(agents, ctl, home):
    agents.pi(A, prompt=SECRET)
    agents.file(Path(paths.archives_dir(), "pi", f"x{PARTIAL}"), SECRET.encode())
    agents.file(Path(paths.cache_dir(), f"unpacked-{dead_pid()}-x", "file"), SECRET.encode())
    purge(ctl, A)
    assert holding_it(home) == []


def test_its_damaged_archive_goes_too(agents, ctl, home):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A, B, "--copy")
    own, others = archives(home)
    rewrite(own, lambda data: data[:40])
    purge(ctl, A)
    assert archives(home) == [others]


def test_a_damaged_archive_of_an_unknown_session_may_need_it(agents, ctl):
    agents.codex(A)
    agents.file(Path(paths.archives_dir(), "codex", f"{B}.tar.zst"))
    assert ctl.kept("rm", A, "--purge", "--yes") == {A: "archive-unreadable"}


def test_a_damaged_archive_that_may_be_anothers_stays(proxy, ctl, home):
    proxy.session("a/b", 1)
    proxy.session("a:b", 1)
    ctl("archive", "a:b", "--copy")
    ctl("gc")
    damaged = rewrite(archives(home)[0], lambda data: data[:40])
    purge(ctl, "a/b")
    assert damaged.exists()


def test_the_prompt_history_is_named_and_not_edited(agents, ctl, home):
    agents.claude(A, prompt=SECRET)
    history = agents.file(".claude/history.jsonl", lines([{"display": SECRET, "sessionId": A}]))
    assert purge(ctl, A) == [history]
    assert holding_it(home) == [history]


def test_a_database_holds_no_trace_or_is_named(ctl, home):
    opencode(home, "ses_1", prompt=SECRET)
    named = purge(ctl, "ses_1")
    assert ctl.listed() == {}
    assert set(holding_it(home)) <= set(named)


def test_a_spill_that_another_session_uses_stays_and_is_named(agents, ctl, home):
    spill = agents.file(f"{QWEN_TMP}/run_shell_command_0a.output", SECRET.encode())
    for session in (A, B):
        agents.qwen(session, result=f"Saved to {spill}")
    assert purge(ctl, A) == [spill]
    assert purge(ctl, B) == []
    assert holding_it(home) == []


def test_an_archive_that_is_away_is_named_and_goes_next_time(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, home / "usb")
    agents.pi(A, prompt=SECRET)
    ctl("archive", A, "--copy", "--to", drive.point)
    away = archives(home)
    with drive.unplugged():
        assert purge(ctl, A, status=1) == away
    assert purge(ctl, A) == []
    assert holding_it(home) == []


def test_an_archive_that_will_not_go_is_named(agents, ctl, home, monkeypatch):
    agents.pi(A)
    ctl("archive", A, "--copy")
    refuse(monkeypatch, "unlink", *archives(home))
    assert purge(ctl, A, status=1) == archives(home)


def test_copies_stay_when_the_session_will_not_go(agents, ctl, home, monkeypatch):
    path = agents.pi(A)
    ctl("archive", A, "--copy")
    refuse(monkeypatch, "unlink", path)
    purge(ctl, A, status=1)
    assert len(archives(home)) == 1


def test_a_family_backup_is_not_erased_for_one_sub_agent(agents, ctl, home):
    agents.codex(A)
    helper = agents.codex(B, parent_thread_id=A)
    ctl("archive", A, "--copy")
    helper.unlink()
    assert ctl.kept("rm", B, "--purge", "--yes") == {B: "needed"}
    assert len(archives(home)) == 1


def test_leftovers_can_be_named(agents, ctl):
    left = agents.file(f".claude/projects/-code-app/{A}/subagents/a.jsonl")
    purge(ctl, A)
    assert not left.exists()
