"""The five agents' stores."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from sessionctl.system import native
from tests.support.agents import NAMES, lines, stamp, uid
from tests.support.frames import rewrite
from tests.support.running import dead_pid, holding_lock, refuse, tree

A, B, C = uid(1), uid(2), uid(3)
each_agent = pytest.mark.parametrize("name", NAMES)


def dialogue(ctl, session=A):
    _, *entries = map(json.loads, ctl("export", session, "--format", "jsonl").out.splitlines())
    return [(entry["role"], entry["text"]) for entry in entries]


def prompts(ctl, session=A):
    return [text for role, text in dialogue(ctl, session) if role == "user"]


@each_agent
def test_list_show_export_and_doctor(agents, ctl, name):
    path = getattr(agents, name)(
        A, prompt="Fix *this* \ud83d", more=[{"type": "from the future"}, [1]]
    )
    rewrite(path, lambda data: data + b'{"torn')
    (listed,) = ctl.json("list")["sessions"]
    assert (listed["store"], listed["id"], listed["title"]) == (name, A, "Fix *this* \ufffd")
    assert dialogue(ctl) == [
        ("user", "Fix *this* \ufffd"),
        ("assistant", '{"command":"make"}'),
        ("tool", "all green"),
        ("assistant", "Done."),
    ]
    assert ctl.json("show", A[:8])["kept"]["reason"] == "transcript"
    (store,) = ctl.json("doctor", "--store", name)["stores"]
    assert store["projects"] == [
        {"project": "/code/app", "sessions": 1, "bytes": path.stat().st_size}
    ]
    assert store["largestFiles"][0]["path"] == str(path)


@each_agent
@pytest.mark.parametrize("content_age", [2, 90])
def test_age_is_that_of_the_newest_record(agents, ctl, name, content_age):
    path = getattr(agents, name)(A, content_age)
    agents.file(path, path.read_bytes(), 30)
    assert ctl.json("list")["sessions"][0]["lastActivity"][:10] == stamp(content_age)[:10]


@pytest.mark.parametrize("name", ["qwen", "claude", "gemini", "pi"])
def test_one_id_in_two_projects_is_one_session(agents, ctl, name):
    paths = [getattr(agents, name)(A, project=project) for project in ("one", "two")]
    assert {file["path"] for file in ctl.json("show", A)["files"]} == set(map(str, paths))


def test_titles(agents, ctl):
    (
        agents.qwen(uid(1)),
        agents.file(f".qwen/projects/-code-app/chats/{uid(1)}.title.json", {"displayName": "qwen"}),
    )
    agents.claude(
        uid(2),
        more=[
            {"type": "custom-title", "customTitle": "claude"},
            {"type": "ai-title", "aiTitle": "x"},
        ],
    )
    (
        agents.codex(uid(3)),
        agents.file(
            ".codex/session_index.jsonl",
            lines({"id": uid(3), "thread_name": n} for n in ("x", "codex")),
        ),
    )
    agents.gemini(uid(4), more=[{"$set": {"summary": "gemini"}}])
    agents.pi(uid(5), more=[{"type": "session_info", "name": name} for name in ("x", "pi")])
    assert {s["store"]: s["title"] for s in ctl.json("list")["sessions"]} == {
        name: name for name in NAMES
    }


@pytest.mark.parametrize(
    ("name", "variable", "moved", "to"),
    [
        ("qwen", "QWEN_HOME", ".qwen", ""),
        ("qwen", "QWEN_RUNTIME_DIR", ".qwen", ""),
        ("claude", "CLAUDE_CONFIG_DIR", ".claude", ""),
        ("codex", "CODEX_HOME", ".codex", ""),
        ("gemini", "GEMINI_CLI_HOME", ".gemini", ".gemini"),
        ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", ""),
        ("pi", "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions/--code-app--", ""),
    ],
)
def test_moved_roots(agents, ctl, home, monkeypatch, name, variable, moved, to):
    getattr(agents, name)(A)
    os.renames(home / moved, home / "new" / to)
    monkeypatch.setenv(variable, str(home / "new"))
    before = tree(home)
    ctl("archive", A), ctl("restore", A)
    assert (prompts(ctl), tree(home)) == (["Run it"], before)


def test_sessions_that_the_agent_archived_are_listed(agents, ctl, home):
    for path, folder in (
        (agents.qwen(A), None),
        (agents.codex(B), home / ".codex/archived_sessions"),
    ):
        os.renames(path, (folder or path.parent / "archive") / path.name)
    agents.file(".qwen/projects/-code-app/chats/archive/archive-meta.jsonl")
    agents.file(f".qwen/projects/-code-app/chats/{C}.ledger.jsonl")
    assert {s["id"]: s["archived"] for s in ctl.json("list")["sessions"]} == {A: True, B: True}


def test_gc_takes_only_old_unmentioned_logs_and_dead_snapshots(agents, ctl, home):
    for name in NAMES:
        getattr(agents, name)(A, result=f"see C:\\Users\\me\\.{name}\\debug\\{B}.txt")
    going = [
        agents.file(p)
        for p in (
            f".qwen/debug/{A}.txt",
            f".claude/debug/{A}.txt",
            ".claude/shell-snapshots/snapshot-bash-1.sh",
            f".codex/shell_snapshots/{A}.17.sh",
        )
    ]
    for path in (
        f".qwen/debug/{B}.txt",
        f".claude/debug/{B}.txt",
        ".claude/debug/mine.txt",
        ".claude/history.jsonl",
        ".codex/logs_2.sqlite",
    ):
        agents.file(path)
    agents.file(f".claude/debug/{C}.txt", age=1)
    before = tree(home)
    ctl("gc", "--logs"), ctl("gc", "--store", "all")
    assert tree(home) == before
    ctl("gc", "--store", "all", "--logs")
    assert {home / path for path in before.keys() - tree(home).keys()} == set(going)


def test_a_running_agent_keeps_its_logs_and_snapshots(agents, ctl):
    agents.claude(A), agents.file(".claude/sessions/1.json", {"pid": os.getpid(), "sessionId": A})
    agents.file(f".claude/debug/{A}.txt"), agents.file(".claude/shell-snapshots/snapshot-bash-1.sh")
    assert ctl.json("gc", "--store", "claude", "--logs")["items"] == []


@pytest.mark.parametrize("unreadable", ["transcript", "folder"])
def test_logs_stay_while_something_that_may_mention_them_is_unreadable(
    agents, ctl, monkeypatch, unreadable
):
    path, log = agents.claude(A), agents.file(f".claude/debug/{B}.txt")
    refuse(
        monkeypatch, *(("open", path) if unreadable == "transcript" else ("listdir", path.parent))
    )
    ctl("gc", "--store", "claude", "--logs")
    assert log.exists()


@pytest.mark.parametrize("name", ["qwen", "claude"])
@pytest.mark.parametrize(
    ("marker", "age", "live"),
    [
        (lambda: {"pid": os.getpid(), "procStart": "77"}, 40, True),
        (lambda: {"pid": os.getpid(), "procStart": "1"}, 40, False),
        (lambda: {"pid": os.getpid(), "startedAt": 1}, 40, False),
        (lambda: {"pid": dead_pid()}, 0.5, False),
        (lambda: {"pid": dead_pid(), "procStart": "another-boot:1"}, 0.5, True),
        (lambda: {"pid": dead_pid(), "pidDomain": "linux:00:pid:[1]"}, 0.5, True),
        (lambda: {"pid": dead_pid(), "pidDomain": "linux:00:pid:[1]"}, 2, False),
    ],
)
def test_pid_markers(agents, ctl, monkeypatch, name, marker, age, live):
    monkeypatch.setattr(native, "start_ticks", {os.getpid(): "77"}.get)
    path = getattr(agents, name)(A, age)
    agents.file(f".{name}/sessions/1.json", marker() | {"sessionId": A})
    ctl("archive", A, status=int(live))
    assert path.exists() == live


def test_codex_is_live_by_its_lock_and_not_by_the_file(agents, ctl):
    agents.codex(A)
    lock = agents.file(f".codex/thread-writer-locks/{A}.lock")
    with holding_lock(lock):
        assert "holds its lock" in ctl("archive", A, status=1).err
    ctl("archive", A)


@pytest.mark.parametrize("pin", ["0, 'section'", "1, NULL"])
def test_pins_in_codex(agents, ctl, home, monkeypatch, pin):
    agents.codex(A), agents.codex(B)
    monkeypatch.setenv("CODEX_SQLITE_HOME", str(home))
    with closing(sqlite3.connect(home / "state_5.sqlite")) as db:
        db.executescript(f"""
            CREATE TABLE thread_sections(id, name);
            INSERT INTO thread_sections VALUES ('section', 'Pinned');
            CREATE TABLE threads(id, is_pinned, thread_section_id);
            INSERT INTO threads VALUES ('{A}', {pin}), ('{B}', 0, NULL);""")
    assert [kept["session"] for kept in ctl.json("archive", A, B, status=1)["kept"]] == [A]
    (home / "state_5.sqlite").write_bytes(b"damaged" * 100)
    assert "cannot be read" in ctl("archive", A, status=1).err


@pytest.mark.parametrize(
    ("content", "why"),
    [({"sessions": {A: {"pinnedAt": "then"}}}, "pinned in Qwen"), (b"{", "cannot be read")],
)
def test_pins_in_qwen(agents, ctl, content, why):
    path = agents.qwen(A)
    agents.file(".qwen/projects/-code-app/session-organization.v1.json", content)
    assert (why in ctl("archive", A, status=1).err, path.exists()) == (True, True)
