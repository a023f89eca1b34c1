"""What every command has in common."""

import os
import subprocess

import pytest
from rich.cells import cell_len

from sessionctl import __version__
from sessionctl.cli.main import COMMANDS
from tests.support.marks import needs_pty
from tests.support.running import command, spawn

HOSTILE = "\x1b]0;owned\x07[bold red]\x9b2J\u202e"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(ctl, name):
    assert f"  sessionctl {name}" in ctl(name, "--help").out.partition("Example")[2]


def test_version_and_completion(ctl):
    assert ctl("--version").out == f"sessionctl {__version__}\n"
    asking = {
        "_SESSIONCTL_COMPLETE": "complete_bash",
        "COMP_WORDS": "sessionctl gc --dr",
        "COMP_CWORD": "2",
    }
    assert spawn(env=os.environ | asking).out.split() == ["--dry-run"]


def test_list_sorts_and_filters(proxy, ctl):
    for name, age, size in (("a", 1, 3000), ("b", 50, 2000), ("c", 90, 10)):
        proxy.session(name, age, texts=["x" * size])

    def listed(*flags):
        return "".join(session["id"] for session in ctl.json("list", *flags)["sessions"])

    assert [listed(), listed("--sort", "age"), listed("-r", "--limit", 2)] == ["abc", "cba", "cb"]
    assert [listed("--older-than", "30d"), listed("--larger-than", "1kB")] == ["bc", "ab"]


def test_list_fits_80_columns_and_its_ids_can_be_pasted(proxy, ctl, monkeypatch):
    for number in range(3):
        proxy.session(
            f"{'0123456789' * 2}{number}-and-much-more", title="排查发票导入卡住的问题😀" * 9
        )
    monkeypatch.setenv("COLUMNS", "80")
    _, *rows = ctl("list").out.splitlines()
    assert {cell_len(row) for row in rows} == {80}
    assert len({ctl.json("show", row.split()[1])["id"] for row in rows}) == 3


def test_show_says_why_a_session_is_kept(proxy, ctl):
    paths = (
        proxy.session("s", summary="x"),
        proxy.companion("s", {"m00003": "x"}),
        proxy.export("s", "m00003", "x"),
    )
    shown = ctl.json("show", "s")
    assert shown["kept"]["reason"] == "compressed"
    assert shown["storedRefs"] == ["m00003"]
    assert shown["messageRefs"] == ["m00001"]
    assert [file["path"] for file in shown["files"]] == list(map(str, paths))
    assert "keeps it (compressed)" in ctl("show", "s").out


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
    "arguments",
    [
        ["list"],
        ["list", "--json"],
        ["doctor"],
        ["gc", "-v"],
        ["show", "a"],
        ["export", "a"],
        ["export", "a", "1", "-o", "-"],
        ["pin", "a"],
        ["archive", "a"],
        ["rm", "a"],
        ["rm", "--older-than", "1d", "-n"],
        ["compress", "a"],
        ["tidy", "-n", "-v"],
        ["export", "a", "9"],
    ],
)
@needs_pty
def test_users_text_cannot_steer_a_terminal(proxy, monkeypatch, arguments):
    proxy.session(f"a{HOSTILE}", title=HOSTILE, texts=[HOSTILE])
    monkeypatch.setenv("NO_COLOR", "1")
    screen = on_a_terminal(*arguments)
    assert "owned" in screen
    assert not set(screen) & set("\x1b\x07\x9b\u202e")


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
    assert "Freed" in shown
    assert "Private" not in shown
    assert "not empty" in ctl("demo", home, status=1).err
