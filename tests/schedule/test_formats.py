"""What each scheduler is given, read back as that scheduler would."""

import json
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessionctl.schedule import crontab, launchd, systemd, task_scheduler
from sessionctl.schedule.job import Job, log_file
from tests.support.marks import WINDOWS, needs_sh

AWKWARD = "50% <'\"$x> & 会话"
JOB = Job(["/a b/sessionctl"], ["gc", "--quiet"], {"V": AWKWARD}, 3, 7)


@needs_sh
@settings(max_examples=40)
@given(st.text("a %\\'\"$`#é", min_size=1, max_size=8), st.sampled_from(["%", "%\\"]))
def test_any_value_survives_cron_and_the_shell(value, unescaped_by_this_cron):
    show = "import json, os, sys; print(json.dumps([os.environ['V'], sys.argv[1]]))"
    line = crontab.render(Job([sys.executable, "-Sc", show], [value], {"V": value}, 3, 17))
    command = line.split(" ", 5)[5]
    assert "%" not in re.sub(r"\\.", "", command)
    command = re.sub(r"\\(.)", lambda m: m[1] if m[1] in unescaped_by_this_cron else m[0], command)
    shown = subprocess.run(["sh", "-c", command], capture_output=True).stdout
    assert json.loads(shown) == [value] * 2


def test_the_units():
    lines = systemd.render(JOB).splitlines()
    assert 'Environment="V=50%% <\'\\"$x> & 会话"' in lines
    assert 'ExecStart="/a b/sessionctl" "gc" "--quiet"' in lines
    assert "OnCalendar=*-*-* 03:07:00" in lines
    assert "Persistent=true" in lines


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("folder", ["plain", "a b 5%", "it's", '$x "y" \\', "[a]*"])
def test_systemd_accepts_the_units(home, temp, monkeypatch, folder):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(temp))
    program = home / folder / "sessionctl"
    program.parent.mkdir()
    program.touch(0o755)
    printed = systemd.render(Job([str(program)], ["gc"], {"V": AWKWARD}, 3, 7))
    for name, text in re.findall(r"# ~\S+/(\S+)\n(.*?)\n(?=# )", printed, re.S):
        (home / name).write_text(text, encoding="utf-8")
    units = [home / systemd.SERVICE, home / systemd.TIMER]
    done = subprocess.run(["systemd-analyze", "--user", "verify", *units], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"sessionctl-gc" not in done.stderr


def test_the_property_list():
    assert plistlib.loads(launchd.render(JOB).encode()) == {
        "Label": "sessionctl.gc",
        "ProgramArguments": ["/a b/sessionctl", "gc", "--quiet"],
        "EnvironmentVariables": {"V": AWKWARD},
        "StartCalendarInterval": {"Hour": 3, "Minute": 7},
        "StandardErrorPath": log_file(),
    }


def task_fields(job):
    task = ElementTree.fromstring(task_scheduler.definition(job))
    return {element.tag.partition("}")[2]: element.text for element in task.iter()}


def test_the_task_catches_up_and_runs_on_battery():
    fields = task_fields(JOB)
    assert fields["StartBoundary"].endswith("T03:07:00")
    assert fields["StartWhenAvailable"] == "true"
    assert fields["DisallowStartIfOnBatteries"] == "false"
    assert fields["StopIfGoingOnBatteries"] == "false"
    assert "-StartWhenAvailable -AllowStartIfOnBatteries" in task_scheduler.render(JOB)


def test_the_task_has_no_console(home, monkeypatch):
    (home / "pythonw.exe").touch()
    monkeypatch.setattr(sys, "executable", str(home / "python.exe"))
    assert task_fields(JOB)["Command"] == str(home / "pythonw.exe")


def test_the_task_sets_its_variables_and_logs_a_failure(home):
    named = home / "100%HOME% & it's.json"
    fields = task_fields(Job([], ["gc", "--quiet"], {"BILI_CONFIG_FILE": str(named)}, 3, 7))
    assert "%" not in fields["Arguments"]
    line = f'"{fields["Command"]}" {fields["Arguments"]}'
    assert subprocess.run(line if WINDOWS else shlex.split(line)).returncode == 2
    assert named.name in Path(log_file()).read_text(encoding="utf-8")
