"""A Windows task. It opens no window, runs on battery, and makes up a missed run."""

import os
import re
import subprocess
import sys
from html import escape, unescape

from sessionctl.schedule.job import Job, log_file
from sessionctl.schedule.scheduler import Installed, content_of, run, writing
from sessionctl.schedule.windowless import PERCENT
from sessionctl.state import paths
from sessionctl.system import native
from sessionctl.system.shell import powershell_quote
from sessionctl.system.writing import discard

TASK = "sessionctl-gc"
_DEFINITION = """\
<Task xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Daily sessionctl {verb}</Description></RegistrationInfo>
  <Triggers>
    <CalendarTrigger>
      <StartBoundary>2025-01-01T{time}:00</StartBoundary>
      <ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>
    </CalendarTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <StartWhenAvailable>true</StartWhenAvailable>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>"""


def _path() -> str:
    """schtasks prints in the console's code page, so what it was given is kept and read instead."""
    return os.path.join(paths.usual_dirs()[2], f"{TASK}.xml")


def _action(job: Job) -> tuple[str, str]:
    """The program and its command line."""
    windowless = os.path.join(os.path.dirname(sys.executable), "pythonw.exe")
    words = [log_file(), *job.assignments, "--", *job.arguments]
    line = subprocess.list2cmdline(["-P", "-m", "sessionctl.schedule.windowless", *words])
    program = windowless if os.path.isfile(windowless) else sys.executable
    return program, line.replace("%", PERCENT)


def definition(job: Job) -> str:
    program, arguments = (escape(text, quote=False) for text in _action(job))
    time = f"{job.hour:02}:{job.minute:02}"
    return _DEFINITION.format(
        verb=job.arguments[0], time=time, program=program, arguments=arguments
    )


def render(job: Job) -> str:
    """One line of PowerShell."""
    program, arguments = map(powershell_quote, _action(job))
    return (
        f"Register-ScheduledTask -Force -TaskName {TASK} "
        f"-Action (New-ScheduledTaskAction -Execute {program} -Argument {arguments}) "
        f"-Trigger (New-ScheduledTaskTrigger -Daily -At {job.hour:02}:{job.minute:02}) "
        "-Settings (New-ScheduledTaskSettingsSet -StartWhenAvailable "
        "-AllowStartIfOnBatteries -DontStopIfGoingOnBatteries)"
    )


def is_available() -> bool:
    return native.find_program("schtasks") is not None


def _is_registered() -> bool:
    done = run("schtasks", "/Query", "/TN", TASK)
    return not done.returncode and (TASK.encode() in done.stdout or os.path.exists(_path()))


def installed() -> Installed | None:
    if not _is_registered():
        return None
    text = (content_of(_path()) or b"").decode("utf-16", "replace")
    found = re.search(r"T(..:..):00<.*<Command>(.*)</Command>.*<Arguments>(.*)</Arg", text, re.S)
    if not found:  # registered by hand
        return Installed("windows", TASK, ())
    time, program, arguments = map(unescape, found.groups())
    words = [w.strip('"').replace(PERCENT, "%") for w in re.findall(r'".*?"|\S+', arguments)]
    return Installed(
        "windows", f"{time} {program} {arguments}", [program, *words], [_path()], log_file()
    )


def install(job: Job) -> bool:
    was_registered = _is_registered()
    # schtasks takes only little-endian UTF-16 with a byte order mark.
    text = f'\ufeff<?xml version="1.0" encoding="UTF-16"?>\n{definition(job)}\n'
    with writing({_path(): text.encode("utf-16-le")}) as changed:
        run("schtasks", "/Create", "/TN", TASK, "/XML", _path(), "/F", check=True)
    return changed or not was_registered


def remove() -> None:
    run("schtasks", "/Delete", "/TN", TASK, "/F", check=True)
    discard(_path())
