"""Which files are a session's, how old it is, and what is left when its transcript goes."""

import os
import time

import pytest

from sessionctl.model import DAY, no_progress
from sessionctl.model.units import iso
from sessionctl.state import cache
from sessionctl.state import paths as our_paths
from sessionctl.stores.agents import snapshot as snapshots
from sessionctl.system.processes import Running
from tests.support.agents import QWEN_TMP, lines, stamp, uid
from tests.support.running import refuse
from tests.support.scanning import paths, scan, sessions

A, B, C = uid(1), uid(2), uid(3)
P = ".claude/projects/-code-app"


def flat_subagent(agents, name, session, age=40):
    record = {"sessionId": session, "type": "user", "timestamp": stamp(age), "cwd": "/code/app"}
    return agents.file(f"{P}/agent-{name}.jsonl", lines([record]), age)


def test_what_is_a_claude_sessions(agents):
    own = [
        agents.claude(A),
        flat_subagent(agents, "a1", A),
        agents.file(f".claude/tasks/{A}/1.json"),
        agents.file(f".claude/tasks/{A}/.lock"),
        agents.file(f"{P}/{A}/workflows/scripts/audit.js"),
        agents.file(f"{P}/{A}/subagents/workflows/wf_1/journal.jsonl"),
    ]
    agents.claude(B), flat_subagent(agents, "b1", B)
    for other in ("tasks/release/1.json", "workflows/mine.js", "projects/-code-app/memory/a.md"):
        agents.file(f".claude/{other}")
    assert paths(sessions("claude")[A]) == set(map(str, own))


@pytest.mark.parametrize("flat", [False, True])
def test_pi_subagent_runs_are_their_sessions(agents, home, monkeypatch, flat):
    path = agents.pi(A)
    if flat:
        monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(path.parent))
    fork = f"forks/2026-01-02T00-00-00-000Z_{B}.jsonl"
    names = (fork, "9c8d/run-0/session.jsonl", "subagent-artifacts/out.md")
    own = [agents.file(path.with_suffix("") / name) for name in names]
    found = sessions("pi")
    assert found.keys() == {A}
    assert paths(found[A]) == set(map(str, [path, *own]))


@pytest.mark.parametrize(
    "marker", [".stfolder/syncthing-folder-1.txt", ".stignore", ".dropbox", "deep/.sync/ID"]
)
def test_a_sync_tools_marker_stays(agents, ctl, marker):
    history = agents.file(f".claude/file-history/{A}/0a1b@v1")
    agents.claude(A)
    kept = agents.file(history.parent / marker)
    (history.parent / ".stversions").mkdir()
    ctl("archive", A)
    assert not history.exists()
    assert kept.exists()
    assert (history.parent / ".stversions").is_dir()


def test_a_qwen_conflict_copy_is_no_sidecar(agents):
    path = agents.qwen(A)
    agents.file(path.with_name(f"{A}.sync-conflict-20260101-101010-ABCDEFG.jsonl"))
    assert paths(sessions("qwen")[A]) == {str(path)}


def test_a_session_with_no_dated_record_is_as_old_as_its_files(agents):
    agents.file(f"{P}/{A}.jsonl", lines([{"type": "last-prompt"}]), 12)
    assert iso(sessions("claude")[A].last_activity)[:10] == stamp(12)[:10]


def test_a_subagents_later_record_counts(agents):
    agents.claude(A, 40), flat_subagent(agents, "a1", A, 3)
    assert iso(sessions("claude")[A].last_activity)[:10] == stamp(3)[:10]


def test_a_session_is_empty_without_a_typed_prompt(agents):
    agents.claude(A), agents.file(f"{P}/{B}.jsonl", lines([{"type": "mode"}]))
    assert {key: s.empty for key, s in sessions("claude").items()} == {A: False, B: True}


def test_an_unreadable_folder_of_one_session_keeps_that_session_alone(agents, monkeypatch):
    agents.claude(A), agents.claude(B)
    refuse(monkeypatch, "listdir", agents.file(f".claude/file-history/{A}/0a1b@v1").parent)
    inventory = scan("claude").inventory
    assert [session.id for session in inventory.sessions if session.unarchivable] == [A]
    assert not inventory.holds


def test_a_folder_without_its_transcript_is_an_orphan(agents, ctl):
    spill = agents.file(f"{P}/{A}/tool-results/b1.txt")
    agents.file(f".claude/todos/{B}-agent-{B}.json", [])
    found = sessions("claude")
    assert found.keys() == {A}
    assert found[A].orphan
    ctl("gc", "--store", "claude", "--logs")
    assert spill.exists()


def test_a_spill_that_a_fork_names_is_no_orphan(agents):
    spill = agents.file(f"{P}/{A}/tool-results/b1.txt")
    agents.claude(B, result=f"saved to {spill}")
    snapshot = scan("claude")
    (fork,) = snapshot.inventory.sessions
    assert [f.path for f in snapshot.related_files([fork], no_progress)[B].files] == [str(spill)]


def test_there_are_no_orphans_while_a_transcript_may_be_out_of_sight(agents, monkeypatch):
    agents.file(f".claude/file-history/{A}/0a1b@v1")
    refuse(monkeypatch, "listdir", agents.claude(A).parent)
    assert not sessions("claude")


def test_the_files_of_an_unreadable_gemini_session_are_no_orphans(agents, monkeypatch):
    agents.file(f".gemini/tmp/app/tool-outputs/session-{A}/out.txt")
    refuse(monkeypatch, "open", agents.gemini(A))
    assert not any(session.orphan for session in sessions("gemini").values())


def test_a_repeat_scan_reads_no_transcript(agents, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_NS", -(10**9))
    spill = agents.file(f"{QWEN_TMP}/run_shell_command_1.output")
    texts = [
        agents.qwen(A, result=str(spill)),
        agents.file(f".qwen/projects/-code-app/subagents/{B}/agent-1.jsonl"),
    ]

    def related():
        snapshot = scan("qwen")
        assert not snapshot.inventory.problems
        return snapshot.related_files(snapshot.inventory.sessions, no_progress)

    first = related()
    refuse(monkeypatch, "open", *texts)
    assert related() == first


def test_a_removed_sessions_title_leaves_the_cache(agents, monkeypatch):
    def cached():
        folder = our_paths.cache_dir()
        names = (name for name in os.listdir(folder) if name.endswith(".facts"))
        return b"".join((agents.home / folder / name).read_bytes() for name in names)

    monkeypatch.setattr(cache, "SETTLED_NS", -(10**9))
    path, _ = agents.claude(A, prompt="secret plan"), agents.claude(B)
    snapshot = scan("claude")
    assert b"secret plan" in cached()
    snapshot.guard([], collecting=False).finish([str(path)], bool)
    assert b"secret plan" not in cached()


@pytest.mark.parametrize("name", ["gemini", "pi"])
def test_a_running_agent_without_markers_keeps_what_it_may_have_open(agents, monkeypatch, name):
    write, ids = getattr(agents, name), [uid(number) for number in range(1, 6)]
    old, named, written, latest, elsewhere = ids
    for session, age in ((old, 90), (named, 80), (latest, 50)):
        write(session, age)
    write(elsewhere, 1, project="other")
    path = write(written, 70)
    agents.file(path, path.read_bytes(), 2)
    process = Running(7, time.time() - 3 * DAY, "/code/app", ["--resume", named])
    monkeypatch.setattr(snapshots, "running", lambda *_: [process])
    live = {key for key, session in sessions(name).items() if session.in_use}
    assert live == {named, written, latest}


def test_where_text_survives(agents, home):
    agents.gemini(A), agents.gemini(B, project="other"), agents.claude(C)
    for project in ("app", "other"):
        agents.file(f".gemini/tmp/{project}/logs.json")
    log = agents.file(f".claude/debug/{C}.txt")

    def traces(name, session):
        return {trace.path for trace in scan(name).traces([sessions(name)[session]])}

    assert traces("gemini", A) == {str(home / ".gemini/tmp/app/logs.json")}
    assert traces("claude", C) == {str(log)}
    history = agents.file(".claude/history.jsonl")
    assert traces("claude", C) == {str(log), str(history)}
