"""schedule, against a stand-in for the crontab program."""

import json
import os
import plistlib
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionctl.schedule import job

STAND_IN = """#!/bin/sh
if [ -e "$HOME/broken" ]; then echo "crontab: cannot open the spool" >&2; exit 1; fi
if [ "$1" = - ]; then cat > "$HOME/table"
elif [ -e "$HOME/table" ]; then cat "$HOME/table"
else echo "no crontab for me" >&2; exit 1; fi
"""
THEIRS = b"MAILTO=me\n\n# caf\xe9 \x0c\n0 0 * * * sessionctl doctor\r\n"


@pytest.fixture(autouse=True)
def table(home, monkeypatch):
    (home / "crontab").write_text(STAND_IN)
    (home / "crontab").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    return home / "table"


def test_one_line_is_managed_and_the_others_are_left_alone(ctl, table):
    assert ctl.json("schedule", "status")["installed"] is False
    table.write_bytes(THEIRS)
    (
        ctl("schedule", "install"),
        ctl("schedule", "install", "--at", "4:05", "--logs", "--older-than", "30d"),
    )
    line = ctl.json("schedule")["line"]
    assert table.read_bytes() == THEIRS + line.encode() + b"\n"
    assert re.fullmatch(
        rf"5 4 \* \* \* HOME=\S+ /\S+ .*gc --quiet --older-than=30d --logs {job.MARK}", line
    )
    ctl("schedule", "remove"), ctl("schedule", "remove")
    assert table.read_bytes() == THEIRS


def test_a_crontab_that_cannot_be_read_is_not_replaced(ctl, home, table):
    table.write_bytes(THEIRS), (home / "broken").touch()
    assert ("cannot open" in ctl("schedule", "install", status=1).err, table.read_bytes()) == (
        True,
        THEIRS,
    )


@pytest.mark.parametrize("form", job.FORMATS)
def test_roots_and_policy_are_carried_but_never_the_key(ctl, home, table, monkeypatch, form):
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", "5e" * 32)
    monkeypatch.setenv("BILI_SESSIONS_DIR", "relative")
    monkeypatch.setenv("BILI_SESSION_GC_MAX_AGE_DAYS", "45")
    printed = ctl("schedule", "install", "--print", "--format", form).out
    assert [text in printed for text in (f"{home}/relative", "MAX_AGE_DAYS", "5e5e", "KEY")] == [
        True,
        True,
        False,
        False,
    ]
    assert not table.exists()


@pytest.mark.parametrize("bad", [["--at", "25:00"], ["--older-than", "0"], ["--max-size", "1\nGB"]])
def test_a_job_that_would_fail_is_not_installed(ctl, table, bad):
    ctl("schedule", "install", *bad, status=2)
    assert not table.exists()


def test_a_newline_cannot_add_a_line(ctl, monkeypatch):
    monkeypatch.setenv("BILI_SESSIONS_DIR", "/a\n* * * * * other")
    assert "control character" in ctl("schedule", "install", status=2).err


@given(st.text("a %\\'\"$`#é", min_size=1, max_size=8), st.sampled_from(["%", "%\\"]))
def test_any_value_survives_cron_and_the_shell(value, unescaped_by_this_cron):
    show = "import json, os, sys; print(json.dumps([os.environ['V'], sys.argv[1]]))"
    line = job.crontab_line(job.Job([sys.executable, "-Sc", show, value], {"V": value}, 3, 17))
    command = line.split(" ", 5)[5]
    assert "%" not in re.sub(r"\\.", "", command)
    command = re.sub(r"\\(.)", lambda m: m[1] if m[1] in unescaped_by_this_cron else m[0], command)
    assert (
        json.loads(subprocess.run(["sh", "-c", command], capture_output=True).stdout) == [value] * 2
    )


def test_the_other_schedulers_quote_in_their_own_ways():
    daily = job.Job(["/a b/sessionctl", "gc"], {"V": "50% <'\"$x>"}, 3, 7)
    assert (
        plistlib.loads(job.FORMATS["launchd"](daily).encode())["EnvironmentVariables"]
        == daily.environment
    )
    assert 'Environment="V=50%% <\'\\"$x>"\nExecStart=":/a b/sessionctl" "gc"' in job.FORMATS[
        "systemd"
    ](daily)
    assert "$env:V = ''50% <''''\\\"$x>''; & ''/a b/sessionctl'' ''gc''" in job.FORMATS["windows"](
        daily
    )
