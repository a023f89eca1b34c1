import json
import os
import shutil
import subprocess
import sys

import pytest

from sessionctl.system import native
from tests.support.agents import uid
from tests.support.marks import needs_sh
from tests.support.running import stop_at_once

A, B = uid(1), uid(2)


@pytest.fixture
def project(home):
    (folder := home / "my app; $(true) 'x'").mkdir()
    return folder


@pytest.fixture
def started(monkeypatch):
    calls = []
    monkeypatch.setattr(native, "find_program", lambda name: name)
    monkeypatch.setattr(native, "replace_process", lambda *call: calls.append(call))
    return calls


def move(path, project):
    path.write_bytes(path.read_bytes().replace(b'"/code/app"', json.dumps(str(project)).encode()))
    os.utime(path, (0, 0))
    return path


def test_an_archived_session_is_put_back_and_its_agent_started(agents, ctl, project, started):
    path = move(agents.claude(A), project)
    ctl("archive", A)
    ctl("resume", A[:8])
    assert path.exists()
    assert [call[:2] for call in started] == [(["claude", "--resume", A], str(project))]


def test_the_archived_parent_of_a_fork_is_put_back(agents, ctl, project, started):
    parent = agents.codex(A)
    ctl("archive", A)
    move(agents.codex(B, first=7, history_base={"thread_id": A}), project)
    ctl("resume", B)
    assert parent.exists()


def test_a_missing_folder_is_said_before_anything_is_restored(agents, ctl, started):
    path = agents.claude(A)
    ctl("archive", A)
    assert f"restore {A} --map" in ctl("resume", A, status=1).err
    assert not path.exists()
    assert started == []


def test_a_missing_agent_is_said(agents, ctl, project, monkeypatch):
    monkeypatch.setattr(native, "find_program", lambda name: None)
    move(agents.claude(A), project)
    assert "Install Claude Code" in ctl("resume", A, status=1).err


def test_the_proxy_has_no_command_to_start(proxy, ctl):
    proxy.session("s")
    assert "no command that resumes" in ctl("resume", "s", status=1).err


@needs_sh
def test_the_printed_line_does_the_same_and_printing_changes_nothing(agents, ctl, project, home):
    path = move(agents.claude(A), project)
    ctl("archive", A)
    line = ctl("resume", A, "--print").out
    assert not path.exists()
    programs = f'sessionctl() {{ "{sys.executable}" -m sessionctl "$@" >&2; }}; '
    programs += 'claude() { pwd; echo "$@"; }'
    done = subprocess.run(
        [shutil.which("sh"), "-c", f"{programs}; {line}"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines() == [str(project), f"--resume {A}"]
    assert path.exists()


def test_no_agent_starts_on_a_session_that_did_not_come_back(agents, ctl, project, started):
    move(agents.claude(A), project)
    sidecar = agents.file(f".claude/file-history/{A}/h@v1")
    ctl("archive", A)
    agents.file(sidecar, b"another")
    assert "differs" in ctl("resume", A, status=1).err
    assert not started


def test_no_agent_starts_after_a_stop(agents, ctl, project, started, monkeypatch):
    move(agents.claude(A), project)
    ctl("archive", A)
    stop_at_once(monkeypatch)
    ctl("resume", A, status=130)
    assert not started
