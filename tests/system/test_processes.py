import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from sessionctl.system import files, native, processes
from sessionctl.system.processes import OpenFiles
from tests.support.marks import WINDOWS, needs_proc, not_on_wine, posix_only
from tests.support.running import bystander, dead_pid, holding_open

REPORT = "import json, os, sys; print(json.dumps([os.getcwd(), sys.argv[1:]])); sys.exit(7)"
AWKWARD = ["a b", "$HOME", "x & echo y", "^(!a!)|<>", "end\\", ""]


@pytest.fixture
def file(home):
    (home / "file").write_bytes(b"x" * 10_000)
    return files.look(str(home / "file"))


def test_running_and_dead_processes():
    assert processes.is_running(os.getpid(), since=time.time())
    assert not processes.is_running(os.getpid(), since=0)
    assert not processes.is_running(dead_pid())


@not_on_wine("call that gives a process's image")
def test_a_process_is_named():
    assert "py" in processes.name_of(os.getpid()).lower()
    assert processes.name_of(0) is None


@pytest.mark.parametrize("pid", [None, True, "1", 0, -1, 2**40])
def test_what_is_no_pid_is_not_running(pid):
    assert not processes.is_running(pid)


def test_a_file_is_held_while_another_process_has_it_open(file):
    with bystander("import os\nheld = open(sys.argv[1])", file.path) as process:
        holders = OpenFiles().holders(file)
        assert processes.can_look_into(process.pid)
        # Wine's Restart Manager names nobody, and on Windows a venv's python is only a launcher.
        assert len(holders) == 1 if WINDOWS else holders == [process.pid]
    assert OpenFiles().holder(file) is None


@not_on_wine("Restart Manager to tell whose a handle is")
def test_our_own_handle_does_not_count(file):
    with open(file.path):
        assert OpenFiles().holder(file) is None


@needs_proc
def test_writers_come_first_and_access_mode_3_is_seen(file):
    with (
        bystander("import os\nos.open(sys.argv[1], 3)", file.path) as neither,
        holding_open(file.path) as reader,
        bystander("held = open(sys.argv[1], 'a')", file.path) as writer,
    ):
        holders = OpenFiles().holders(file)
    assert holders[0] == writer.pid
    assert set(holders) == {neither.pid, reader.pid, writer.pid}


@needs_proc
def test_a_program_that_is_running_is_held(home):
    program = shutil.copy(shutil.which("cat"), home / "cat")
    with subprocess.Popen([program], stdin=subprocess.PIPE) as process:
        assert OpenFiles().holder(files.look(str(program))) == process.pid


@posix_only("files that lose their name while Python has them open")
def test_a_deleted_file_is_listed_once_with_all_its_holders(file):
    with holding_open(file.path) as one, holding_open(file.path) as two:
        os.unlink(file.path)
        (found,) = [each for each in native.deleted_files() if each.path == file.path]
    assert found.size == 10_000
    assert sorted(found.pids) == sorted([one.pid, two.pid])


@needs_proc
def test_start_ticks_survive_a_name_with_brackets():
    rename = "open('/proc/self/comm', 'w').write('a) b (c')"
    with bystander(rename) as process:
        ours, theirs = (int(native.start_ticks(pid)) for pid in (os.getpid(), process.pid))
    assert 0 < ours <= theirs
    assert native.start_ticks(process.pid) is None
    assert os.readlink("/proc/self/ns/pid") == f"pid:[{native.pid_namespace()}]"


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        (["/usr/bin/pi", "-c"], ["-c"]),
        (["node", "--no-warnings", "/opt/bin/pi.js", "-c"], ["-c"]),
        (["node.exe", os.path.join("npm", "node_modules", "@a", "pi-cli", "index.js")], []),
        (["node", "server.js", "pi"], None),
        (["vim", "pi"], None),
        (["pip"], None),
        (["node"], None),
        ([], None),
    ],
)
def test_a_program_is_known_by_its_name_or_its_script(line, arguments):
    assert processes._arguments_of(line, "pi", "@a/pi-cli") == arguments


def test_a_running_program_comes_with_its_folder(home):
    with bystander("", "mark") as process:
        program = os.path.splitext(os.path.basename(sys.executable))[0]
        (found,) = [each for each in processes.running(program) if each.pid == process.pid]
    assert found.arguments[-1] == "mark"
    assert os.path.samefile(found.cwd, home)


def become(arguments, folder):
    code = f"native.replace_process({arguments!r}, {str(folder)!r}, os.environ)"
    line = [sys.executable, "-c", f"import os\nfrom sessionctl.system import native\n{code}"]
    return subprocess.run(line, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)


@pytest.fixture
def shim(home, monkeypatch):
    """A program called `agent`, installed as npm would."""
    (home / "report.py").write_text(REPORT)
    start = f'"{sys.executable}" "{home / "report.py"}"'
    path = home / ("agent.cmd" if WINDOWS else "agent")
    path.write_text(f"@{start} %*\n" if WINDOWS else f'#!/bin/sh\nexec {start} "$@"\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")


def test_another_program_gets_its_folder_and_text_and_gives_its_status(shim, temp):
    done = become(["agent", *AWKWARD], temp)
    assert done.returncode == 7, done.stderr
    assert json.loads(done.stdout) == [str(temp), AWKWARD]


def test_a_program_that_is_not_installed_is_named(temp):
    with pytest.raises(FileNotFoundError, match="no-such-agent"):
        native.replace_process(["no-such-agent"], str(temp), {})
