"""archive: what it takes, what it refuses, and what a fault leaves."""

import os
import shutil
from pathlib import Path

import pytest
import zstandard

from sessionctl.demo.builder import write
from sessionctl.state import paths
from tests.support.agents import NAMES, QWEN_TMP, uid
from tests.support.archives import archives
from tests.support.frames import KEY, encrypted, rewrite
from tests.support.marks import WINDOWS, posix_only
from tests.support.running import (
    holding_open,
    kills,
    spawn,
    tree,
)

A, B, C = uid(1), uid(2), uid(3)
COMPANIONS = {
    "qwen": [
        f".qwen/projects/-code-app/chats/{A}.cwd.json",
        f".qwen/projects/-code-app/subagents/{A}/a.jsonl",
        f".qwen/file-history/{A}/h@v1",
        f".qwen/todos/{A}.json",
    ],
    "claude": [
        f".claude/projects/-code-app/{A}/tool-results/out.txt",
        f".claude/projects/-code-app/{A}/subagents/a.jsonl",
        f".claude/file-history/{A}/h@v1",
    ],
    "codex": [f".codex/tui-thread-reference-capabilities/{A}"],
    "gemini": [
        f".gemini/tmp/app/tool-outputs/session-{A}/out.txt",
        f".gemini/tmp/app/chats/{A}/{C}.jsonl",
        f".gemini/tmp/app/tool-outputs/session-{C}/out.txt",
    ],
    "pi": [],
}


@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip(agents, ctl, home, name):
    own = [getattr(agents, name)(A, result="x" * 9000), *map(agents.file, COMPANIONS[name])]
    own[0].chmod(0o640)
    getattr(agents, name)(B)
    agents.file(f".{name}/settings.json", {})
    before, talk = tree(home), ctl("export", A).out
    assert ctl.json("archive", A, "--dry-run")["bytesFreed"] == 0
    assert tree(home) == before
    assert archives(home) == []
    done = ctl.json("archive", A)
    (archive,) = archives(home)
    gone = before.keys() - tree(home).keys()
    assert {home / path for path in gone} == set(own)
    assert done["bytesFreed"] == sum(before[path][1] for path in gone) - archive.stat().st_size
    assert WINDOWS or archive.stat().st_mode & 0o777 == 0o600
    assert {s["id"]: s["archived"] for s in ctl.json("list")["sessions"]} == {A: True, B: False}
    assert ctl("export", A).out == talk
    assert ctl.json("show", A)["archives"] == [str(archive)]
    assert "already archived" in ctl("archive", A, status=1).err
    ctl("restore", A)
    assert tree(home) == before


def test_a_proxy_session_with_its_twins_exports_and_spills(proxy, ctl, home):
    proxy.session("a/b", summary="x")
    proxy.companion("a/b", {"m00003": "text"})
    write(proxy.path("a/b", place="../sessions-cold/"), proxy.path("a/b").read_bytes(), 30)
    proxy.export("a/b", "m00003", "text")
    proxy.spill("a/b")
    before = tree(home)
    assert "before you resume" in ctl("archive", "a/b", "-n").out
    ctl("archive", "a/b")
    assert tree(home) == {}
    assert ctl("export", "a/b", "3", "-o", "-").out == "text"
    assert ctl.json("show", "a/b")["storedRefs"] == ["m00003"]
    ctl("restore", "a/b")
    assert tree(home) == before


def test_gc_keeps_the_parent_of_an_archived_session_even_while_its_volume_is_away(proxy, ctl, home):
    proxy.session("parent")
    proxy.session("child", metadata={"derivedFromSessionId": "parent"})
    assert "session child needs it" in ctl("archive", "parent", status=1).err
    ctl("archive", "child", "--to", home / "volume")
    (home / "volume").rename(home / "away")
    assert ctl.reasons() == {"parent": "ancestor"}
    assert "archive-missing" in ctl.findings()
    (home / "away").rename(home / "volume")
    ctl("restore", "child")
    assert proxy.path("child").exists()


def test_an_encrypted_sessions_title_is_not_written_out(proxy, ctl, home, monkeypatch):
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", KEY.hex())
    rewrite(proxy.session("s", title="Secret"), encrypted)
    ctl("archive", "s")
    assert (
        b"Secret"
        not in zstandard.ZstdDecompressor().stream_reader(archives(home)[0].read_bytes()).read()
    )
    assert ctl("export", "s", "1", "-o", "-").out == "hello"


def test_refusals(agents, ctl, home):
    agents.pi(A, 0.02)
    agents.pi(B)
    ctl("pin", B)
    before = tree(home)
    with holding_open(agents.pi(C)):
        done = ctl.json("archive", A, B, C, status=1)
    assert {kept["session"]: kept["reason"] for kept in done["kept"]} == {
        A: "recent",
        B: "pinned",
        C: "open",
    }
    assert before.items() <= tree(home).items()
    assert len(tree(home)) == 3
    assert archives(home) == []


def test_a_selection_by_rule_asks_first_and_means_the_proxy_alone(proxy, agents, ctl):
    files = [
        proxy.session("big", texts=["x" * 5000]),
        proxy.session("small"),
        proxy.session("new", 1),
        agents.pi(A),
    ]
    done = spawn("archive", "--older-than", "7d", input=b"y\n")
    assert done.status == 2
    assert "big" in done.err
    assert "--yes" in done.err
    assert files[0].exists()
    ctl("archive", "--older-than", "7d", "--larger-than", "2kB", "--yes")
    assert [path.exists() for path in files] == [False, True, True, True]
    ctl("archive", status=2)
    ctl("archive", "small", "--older-than", "1d", status=2)


def test_a_codex_parent_goes_only_with_its_forks_and_takes_its_sub_agents(agents, ctl, home):
    agents.codex(A)
    agents.codex(C, parent_thread_id=A)
    agents.codex(B, first=7, history_base={"thread_id": A, "end_ordinal_exclusive": 7})
    before = tree(home)
    assert f"session {B} needs it" in ctl("archive", A, status=1).err
    assert tree(home) == before
    ctl("archive", A, B)
    assert tree(home) == {}
    ctl("restore", B)
    assert tree(home) == before
    assert len(archives(home)) == 2


@pytest.mark.parametrize(
    ("name", "spill"),
    [
        ("qwen", f"{QWEN_TMP}/run_shell_command_0a.output"),
        ("claude", f".claude/projects/-code-app/{A}/tool-results/out.txt"),
    ],
)
def test_a_shared_spill_stays_until_its_last_user_goes(agents, ctl, home, name, spill):
    path, unrelated = agents.file(spill), agents.file(spill.replace(A, C).replace("0a", "0b"))
    for session in (A, B):
        getattr(agents, name)(session, result=f"Full output saved to: {path}\nPreview")
    assert "Left in place" in ctl("archive", A).out
    assert path.exists()
    ctl("archive", B)
    assert not path.exists()
    assert unrelated.exists()
    ctl("restore", A)
    assert path.read_bytes() == b"data"


def test_copy_keeps_the_originals_and_never_overwrites_an_archive(agents, ctl, home):
    agents.pi(A)
    ctl("pin", A)
    before = tree(home, times=True)
    assert [ctl.json("archive", A, "--copy")["bytesFreed"] for _ in range(2)] == [0, 0]
    (first,) = archives(home)
    content = first.read_bytes()
    assert tree(home, times=True) == before
    agents.pi(A, prompt="Later")
    ctl("unpin", A)
    ctl("archive", A)
    assert len(archives(home)) == 2
    assert first.read_bytes() == content
    assert "Later" in ctl("export", A).out


def test_a_damaged_earlier_copy_is_not_relied_on(agents, ctl, home):
    agents.pi(A, result=os.urandom(400_000).hex())
    ctl("archive", A, "--copy")
    rewrite(archives(home)[0], lambda data: data[:-99] + bytes(99))
    assert "archive-damaged" in ctl.findings("--verify", status=1)
    ctl("archive", A)
    ctl("restore", A)
    assert len(tree(home)) == 1


def test_a_kill_at_any_step_leaves_the_session_whole_somewhere(agents, ctl, home):
    def build():
        for folder in (paths.data_dir(), home / ".claude"):
            shutil.rmtree(folder, ignore_errors=True)
        agents.file(transcript, content)
        for path in COMPANIONS["claude"]:
            agents.file(path)

    transcript = agents.claude(A)
    content = transcript.read_bytes()
    build()
    before = tree(home)
    for _ in kills("archive", A, before=build):
        if transcript.exists():
            ctl("archive", A)
        assert tree(home) == {}
        assert len(archives(home)) == 1
        ctl("restore", A)
        assert tree(home) == before


@posix_only("names that are not Unicode")
def test_names_that_are_long_or_not_utf8(agents, ctl, home):
    agents.claude(A, project="p" * 200)
    agents.file(Path(f".claude/file-history/{A}") / os.fsdecode(b"\xff\n name"))
    before = tree(home)
    ctl("archive", A)
    ctl("restore", A)
    assert tree(home) == before
