"""What doctor finds in an agent's home, and that each fix settles it."""

import os
import shlex
import subprocess

import pytest

from tests.support.agents import uid
from tests.support.marks import needs_sh
from tests.support.running import tree
from tests.support.scanning import paths, sessions, survey

A, B = uid(1), uid(2)


def apply_the_fix(name, code, home):
    contents = sorted(tree(home).values())
    (finding,) = survey(name).findings
    assert finding.code == code
    subprocess.run(["sh", "-c", finding.fix], check=True)
    assert not survey(name).findings
    assert sorted(tree(home).values()) == contents


@needs_sh
@pytest.mark.parametrize(
    "copy",
    [
        "{}.jsonl.conflict.20260101",
        "{}.sync-conflict-20260101-101010-ABCDEFG.jsonl",
        "{} (Ann's conflicted copy $(date)).jsonl",
        "{} 2.jsonl",
    ],
)
def test_a_fuller_conflict_copy(agents, home, copy):
    path = agents.claude(A)
    whole = path.read_bytes() + b'{"type":"user"}\n'
    agents.file(path.with_name(copy.format(A)), whole)
    apply_the_fix("claude", "fuller-copy", home)
    assert path.read_bytes() == whole


def test_a_shorter_conflict_copy_is_no_news(agents):
    agents.file(f"{agents.claude(A)}.conflict.20260101")
    assert not survey("claude").findings


@needs_sh
@pytest.mark.parametrize(
    ("name", "folder", "companion"),
    [
        ("claude", ".claude/projects/-code-app", f"{A}/subagents/agent-1.jsonl"),
        ("qwen", ".qwen/projects/-code-app", f"chats/{A}.cwd.json"),
        ("gemini", ".gemini/tmp/app", None),
        ("pi", ".pi/agent/sessions/--code-app--", None),
    ],
)
def test_a_session_one_folder_too_deep(agents, home, name, folder, companion):
    own = [getattr(agents, name)(A), *([agents.file(f"{folder}/{companion}")] if companion else [])]
    os.rename(home / folder, home / "aside")
    os.renames(home / "aside", home / folder / "nested")
    apply_the_fix(name, "misplaced-session", home)
    assert paths(sessions(name)[A]) == set(map(str, own))


def test_a_sync_tools_old_version_is_not_misplaced(agents):
    agents.file(f".claude/projects/-code-app/.stversions/{A}.jsonl")
    assert not survey("claude").findings


def test_an_orphaned_folder(agents, ctl):
    agents.file(f".claude/projects/-code-app/{A}/subagents/agent-1.jsonl")
    (finding,) = survey("claude").findings
    assert finding.code == "orphaned-folder"
    ctl(*shlex.split(finding.fix)[1:])
    assert not survey("claude").findings


@pytest.mark.parametrize("other", [".claude-work", ".config/claude"])
def test_another_home_with_sessions(agents, home, other):
    agents.claude(A)
    os.renames(home / ".claude", home / other)
    agents.file(".claude.json"), agents.file(".claude-tools/settings.json")
    (finding,) = survey("claude").findings
    assert finding.code == "other-home"
    assert finding.path == str(home / other)


def test_the_default_home_is_another_when_a_variable_points_elsewhere(agents, home, monkeypatch):
    agents.claude(A)
    assert not survey("claude").findings
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    assert [finding.code for finding in survey("claude").findings] == ["other-home"]
