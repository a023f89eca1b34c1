"""What every command has in common."""

import os
import re
import subprocess
import sys

import pytest

from sessionctl import __version__
from sessionctl.cli.main import COMMANDS
from sessionctl.demo import sample
from tests.support.agents import uid
from tests.support.marks import needs_pty
from tests.support.running import command, spawn

HOSTILE = "\x1b]0;owned\x07[bold red]\x9b2J\u202e"
CONTROLS = set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(ctl, name):
    assert f"  sessionctl {name}" in ctl(name, "--help").out.partition("Example")[2]


def test_version(ctl):
    assert ctl("--version").out.split() == ["sessionctl", __version__]


def test_threads_and_exit_handlers_end_before_the_process_does():
    prelude = """
import atexit, os, threading
from sessionctl.cli import main as cli
def late():
    threading.main_thread().join()
    os.write(1, b"thread ")
def work():
    threading.Thread(target=late).start()
    atexit.register(os.write, 1, b"handler")
    return 3
cli.main = work
"""
    done = spawn(prelude=prelude)
    assert (done.status, done.out) == (3, "thread handler")


def test_help_groups_the_commands(ctl):
    shown = ctl("--help").out.partition("Look:")[2]
    names = re.findall(r"^(?:  (\w+) |(\w[\w ]*):)", shown, re.M)
    assert " ".join(name or f"[{group}]" for name, group in names) == (
        "doctor list show search export [Free space] tidy gc compress archive rm "
        "[Get back] restore resume [Set up] pin unpin schedule relocate [Other] stream demo"
    )


def completed(shell, **variables):
    return spawn(env=os.environ | {"_SESSIONCTL_COMPLETE": f"complete_{shell}", **variables}).out


def test_options_are_completed():
    assert completed("bash", COMP_WORDS="sessionctl gc --dr", COMP_CWORD="2").split() == [
        "--dry-run"
    ]


def test_ids_are_completed_archived_ones_too(proxy, ctl):
    for name in ("ses_here", "ses_packed", "other"):
        proxy.session(name)
    ctl("archive", "ses_packed")
    offered = completed("bash", COMP_WORDS="sessionctl restore ses", COMP_CWORD="2")
    assert sorted(offered.split()) == ["ses_here", "ses_packed"]


def test_completion_offers_nothing_that_a_shell_would_run(proxy):
    proxy.session("s$(id)")
    proxy.session("safe", title="`id` $(id)")
    offered = completed("zsh", _TYPER_COMPLETE_ARGS="sessionctl show s")
    assert '"safe"' in offered
    assert "$(" not in offered
    assert "`" not in offered


def on_a_terminal(*arguments):
    import pty

    master, slave = pty.openpty()
    output = b""
    with (
        subprocess.Popen(command(*arguments), stdout=slave, stderr=slave),
        open(master, "rb", 0) as screen,
    ):
        os.close(slave)
        try:
            while chunk := screen.read(4096):
                output += chunk
        except OSError:  # how Linux ends a terminal's output
            pass
    return output.decode()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("list", 0),
        ("list --json", 0),
        ("doctor", 0),
        ("gc -v", 0),
        ("show a", 0),
        ("search owned", 0),
        ("export a", 0),
        ("export a 1 -o -", 0),
        ("export a 9", 1),
        ("pin a", 0),
        ("archive a -n", 0),
        ("rm a", 0),
        ("rm a --purge", 2),
        ("compress a", 1),
        ("tidy -n -v", 0),
    ],
)
def test_users_text_cannot_steer_a_terminal(proxy, ctl, monkeypatch, line, status):
    proxy.session(f"a{HOSTILE}", title=HOSTILE, texts=[HOSTILE])
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    done = ctl(*line.split(), status=status)
    assert "owned" in done.out + done.err
    assert not CONTROLS & {*done.out, *done.err}


@pytest.mark.parametrize("line", ["list", "doctor", f"show {uid(1)}", "search Run"])
def test_a_hostile_project_stays_on_its_line(agents, ctl, monkeypatch, line):
    path = agents.claude(uid(1))
    path.write_bytes(path.read_bytes().replace(b"/code/app", rb"/a\u001b[2J\nFAKE[b]"))
    monkeypatch.setenv("COLUMNS", "200")
    shown = ctl(*line.split()).out
    assert r"a\x1b[2J\nFAKE[" in shown
    assert "\nFAKE" not in shown
    assert "\x1b" not in shown


@needs_pty
def test_colour_only_on_a_terminal(proxy, ctl):
    assert "\x1b[" in on_a_terminal("doctor")
    assert "\x1b[" not in ctl("doctor").out


@pytest.mark.parametrize("name", ["list", "doctor"])
def test_a_console_that_is_not_utf8(proxy, name):
    proxy.session("s", title="会话")
    done = spawn(name, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.status == 0
    assert b"\\u4f1a" in done.raw


@pytest.mark.parametrize("arguments", [["list"], ["list", "--json"], ["export", "s"]])
def test_a_closed_pipe_gives_no_traceback(proxy, arguments):
    proxy.session("s")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command(*arguments), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert b"Error" not in done.stderr


def test_the_demo_touches_only_its_own_folder(proxy, ctl, home, monkeypatch):
    proxy.session("mine", title="Private")
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(proxy.sessions))
    shown = ctl("demo", home / "demo").out
    assert "can be freed" in shown
    assert "Freed" in shown
    assert "$ sessionctl search 'one cent'" in shown
    assert "Private" not in shown
    assert "not empty" in ctl("demo", home, status=1).err


def test_the_demo_names_its_own_temp_folder_for_every_program(home):
    """On macOS, Claude Code's is /private/tmp whatever TMPDIR says."""
    variables = sample.environment(home / "demo")
    assert variables["CLAUDE_CODE_TMPDIR"] == variables["TMPDIR"] == str(home / "demo" / "tmp")
