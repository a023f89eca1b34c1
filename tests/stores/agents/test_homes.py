"""Finding an agent's home: variables, .env files, links and volumes."""

import os

import pytest

from sessionctl.stores import open_store
from sessionctl.system import native
from tests.support.agents import uid
from tests.support.marks import needs_folder_links, needs_symlinks
from tests.support.running import tree
from tests.support.scanning import scan, sessions, survey

A, B = uid(1), uid(2)


def roots(name, home=None):
    return [root.path for root in open_store(name, home).roots]


@pytest.mark.parametrize(
    ("environment", "files", "expected"),
    [
        ({"QWEN_HOME": "~/q"}, {}, ["q"]),
        ({"QWEN_HOME": "", "QWEN_RUNTIME_DIR": "~/r"}, {}, [".qwen", "r"]),
        ({}, {".qwen/.env": "\ufeffexport QWEN_RUNTIME_DIR='~/r' # moved\r\n"}, [".qwen", "r"]),
        ({}, {".env": "not a line\nQWEN_HOME=~/q"}, ["q"]),
        ({}, {".env": "QWEN_HOME=~/x", ".qwen/.env": "QWEN_HOME=~/q"}, ["q"]),
        ({}, {".env": "QWEN_HOME=~/q", "q/.env": "QWEN_RUNTIME_DIR=~/r"}, ["q", "r"]),
        ({"QWEN_HOME": "~/q"}, {".env": "QWEN_RUNTIME_DIR=~/x"}, ["q"]),
        ({"QWEN_RUNTIME_DIR": "~/r"}, {".qwen/.env": "QWEN_RUNTIME_DIR=~/x"}, [".qwen", "r"]),
        ({}, {".qwen/settings.json": '{"advanced": {"runtimeOutputDir": "~/r"}}'}, [".qwen", "r"]),
    ],
)
def test_qwens_roots(agents, home, monkeypatch, environment, files, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for path, text in files.items():
        agents.file(path, text.encode())
    assert roots("qwen") == [str(home / folder) for folder in expected]


def test_pis_variables_may_start_with_a_tilde(home, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", "~/a")
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "~/s")
    assert roots("pi") == [str(home / "a"), str(home / "s")]


def test_a_gemini_home_may_be_given_as_its_variable_would_be(home):
    (home / "work/.gemini").mkdir(parents=True)
    assert roots("gemini", str(home / "work")) == [str(home / "work/.gemini")]


def test_only_a_home_that_the_agent_would_miss_is_named_to_it(agents, home):
    agents.claude(A)
    session, work = sessions("claude")[A], str(home / "work")
    assert open_store("claude").resume_command(session).environment == {}
    assert open_store("claude", work).resume_command(session).environment == {
        "CLAUDE_CONFIG_DIR": work
    }


def moved_and_linked(folder, target):
    os.rename(folder, target)
    native.make_folder_link(str(target), str(folder))
    return target


@needs_folder_links
@pytest.mark.parametrize(
    ("name", "linked"),
    [
        ("claude", ".claude/projects"),
        ("claude", ".claude/projects/-code-app"),
        ("qwen", ".qwen/projects"),
        ("gemini", ".gemini/tmp"),
        ("pi", ".pi/agent/sessions"),
        ("pi", ".pi/agent"),
    ],
)
def test_a_linked_folder_of_transcripts(agents, ctl, home, name, linked):
    getattr(agents, name)(A)
    target = moved_and_linked(home / linked, home / "drive")
    before = tree(target)
    ctl("archive", A)
    assert not sessions(name)
    ctl("restore", A)
    assert tree(target) == before
    os.rename(target, home / "unplugged")
    inventory = scan(name).inventory
    assert [hold.code for hold in inventory.holds] == ["volume-away"]
    assert [problem.path for problem in inventory.problems] == [str(home / linked)]


@needs_symlinks
@pytest.mark.parametrize("target", ["-code-app", "-code-gone", ".", ".."])
def test_a_link_within_the_home_adds_nothing(agents, target):
    path = agents.claude(A)
    (path.parent.parent / "-code-alias").symlink_to(target, target_is_directory=True)
    inventory = scan("claude").inventory
    assert [file.path for s in inventory.sessions for file in s.files] == [str(path)]
    assert not inventory.holds


@needs_folder_links
def test_a_link_among_a_sessions_files_is_not_followed(agents, home):
    path, spill = agents.claude(A), agents.file(f".claude/projects/-code-app/{A}/tool-results/a")
    moved_and_linked(spill.parent, home / "elsewhere")
    assert [file.path for file in sessions("claude")[A].files] == [str(path)]


def test_folders_that_hold_no_session_are_still_counted(agents):
    agents.claude(A)
    for path in ("plugins/a/b.js", "unknown/c", f"file-history/{A}/.stfolder/d"):
        agents.file(f".claude/{path}")
    kinds = sorted(file.kind for file in survey("claude").files["home"])
    assert kinds == ["extensions", "transcript", "unrecognised", "unrecognised"]
