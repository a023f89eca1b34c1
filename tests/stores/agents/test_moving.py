"""Where sessions belong, and what in them changes, once their project has moved."""

import json
import os

import pytest

from sessionctl.stores.agents import claude, gemini_projects, moving
from tests.support.agents import uid
from tests.support.scanning import sessions

A = uid(1)
OLD = "/code/app"


@pytest.fixture
def move(ctl):
    def archive_and_restore(name, new):
        ctl("archive", A)
        ctl("restore", A, "--map", f"{OLD}={new}")
        return sessions(name)[A]

    return archive_and_restore


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("claude", "-new-app-"),
        ("qwen", "-new-app-"),
        ("gemini", "new-app"),
        ("pi", "-new app\xe9--"),
    ],
)
def test_a_moved_session_is_the_new_projects(agents, ctl, home, move, name, folder):
    getattr(agents, name)(A)
    new = str(home / "new app\xe9")
    session = move(name, new)
    assert [listed["id"] for listed in ctl.json("list", "--project", new)["sessions"]] == [A]
    assert f"{folder}{os.sep}" in session.files[-1].path


@pytest.mark.parametrize(
    ("name", "spill"),
    [
        ("claude", f".claude/projects/-code-app/{A}/tool-results/b1.txt"),
        ("gemini", f".gemini/tmp/app/tool-outputs/session-{A}/b1.txt"),
    ],
)
def test_the_transcript_names_a_spills_new_place(agents, home, move, name, spill):
    getattr(agents, name)(A, result=str(agents.file(spill)))
    spill, transcript = move(name, str(home / "shop")).files
    assert "shop" in spill.path
    assert json.dumps(spill.path) in (home / transcript.path).read_text()


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_only_the_projects_fields_change(size):
    def record(*paths):
        fields = b",".join(b'{"cwd":%s}' % json.dumps(path).encode() for path in paths)
        return (
            b'[%s,{"cwd":"/code/app2"},"\\"cwd\\":\\"/code/app\\" \\ud83d \xff"]\r\n{"cwd' % fields
        )

    data = record(OLD, f"{OLD}/src")
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    moved = b"".join(moving.with_project(chunks, "cwd", OLD, 'C:\\1 "x"'))
    assert moved == record('C:\\1 "x"', f'C:\\1 "x"{os.sep}src')


def test_a_long_projects_folder_is_named_as_claude_code_2_1_does():
    project = f"/tmp/ag-long/{'a' * 120}/\xe9\U0001f600{'b' * 110}"
    assert claude.project_folder(project) == f"-tmp-ag-long-{'a' * 120}----{'b' * 63}-ggl50w"


def test_a_gemini_slug_of_another_project_is_not_taken(agents, home):
    agents.gemini(A)
    agents.file(".gemini/projects.json", {"projects": {"/third/app": "app-1"}})
    assert gemini_projects.slug_of(str(home / "app"), str(home / ".gemini")) == "app-2"


def test_an_unmoved_gemini_session_leaves_a_slug_that_is_now_anothers(agents, ctl, home):
    project, marker = os.path.normcase(home / "app"), ".gemini/tmp/app/.project_root"
    agents.gemini(A), agents.file(marker, project.encode())
    ctl("archive", A)
    agents.file(marker, b"/other/app")
    ctl("restore", A)
    assert sessions("gemini")[A].project == project
    assert (home / marker).read_bytes() == b"/other/app"
