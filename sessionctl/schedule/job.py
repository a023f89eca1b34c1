"""The daily job, and how each scheduler wants it written."""

import os
import plistlib
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from sessionctl.model.errors import SettingsError
from sessionctl.state import settings as config
from sessionctl.system.shell import powershell_quote

MARK = "# sessionctl: daily gc"
_POLICY_VARIABLES = (config.AGE_VARIABLE, config.TOKENS_VARIABLE)
# These place our own config and pins, whichever stores the job sweeps.
_OWN_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")


class Job(Struct, frozen=True):
    command: Sequence[str]
    environment: Mapping[str, str]
    hour: int
    minute: int


def _program() -> list[str]:
    called = os.path.abspath(sys.argv[0])
    if os.path.basename(called) in ("sessionctl", "sessionctl.exe") and os.path.isfile(called):
        return [called]
    return [sys.executable, "-m", "sessionctl"]


def _carried(name: str, value: str) -> str:
    """A job starts in another folder, so a relative path would name another place."""
    is_path = name.endswith(("HOME", "DIR", "SSE"))
    is_file = name.endswith("FILE") and (os.path.dirname(value) or os.path.isfile(value))
    return os.path.abspath(value) if is_path or is_file else value


def daily(options: Sequence[str], variables: Iterable[str], hour: int, minute: int) -> Job:
    """Only the named variables are carried over, and no store names a secret."""
    names = dict.fromkeys((*_OWN_VARIABLES, *variables, *_POLICY_VARIABLES))
    environment = {name: _carried(name, os.environ[name]) for name in names if os.environ.get(name)}
    command = [*_program(), "gc", "--quiet", *options]
    for text in (*command, *environment.values()):
        if any(character < " " for character in text):
            raise SettingsError(f"{text!r} has a control character, which no scheduler can carry")
    return Job(command, environment, hour, minute)


def crontab_line(job: Job) -> str:
    words = [f"{name}={shlex.quote(value)}" for name, value in job.environment.items()]
    line = " ".join([*words, shlex.join(job.command)])
    # cron cuts the command at a bare %, and some crons also eat a doubled backslash. Any word
    # with a backslash is in single quotes, where '' after it changes nothing for the shell.
    line = line.replace("\\", "\\''").replace("%", "\\%")
    return f"{job.minute} {job.hour} * * * {line} {MARK}"


def _systemd(job: Job) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

    lines = ["# ~/.config/systemd/user/sessionctl-gc.service", "[Service]", "Type=oneshot"]
    lines += [f"Environment={quoted(f'{name}={value}')}" for name, value in job.environment.items()]
    # The leading colon turns off the expansion of $NAME.
    program, *arguments = job.command
    lines += [f"ExecStart={' '.join(map(quoted, [f':{program}', *arguments]))}", ""]
    lines += ["# ~/.config/systemd/user/sessionctl-gc.timer", "[Timer]"]
    lines += [f"OnCalendar=*-*-* {job.hour:02}:{job.minute:02}:00", "Persistent=true"]
    lines += ["[Install]", "WantedBy=timers.target", ""]
    return "\n".join([*lines, "# Then: systemctl --user enable --now sessionctl-gc.timer"])


def _launchd(job: Job) -> str:
    document = {
        "Label": "sessionctl.gc",
        "ProgramArguments": list(job.command),
        "EnvironmentVariables": dict(job.environment),
        "StartCalendarInterval": {"Hour": job.hour, "Minute": job.minute},
    }
    return plistlib.dumps(document).decode().rstrip()


def _task_scheduler(job: Job) -> str:
    """PowerShell. A task has no environment of its own, so it starts a shell that sets one."""
    script = [f"$env:{name} = {powershell_quote(value)}" for name, value in job.environment.items()]
    script += [f"& {' '.join(map(powershell_quote, job.command))}", "exit $LASTEXITCODE"]
    arguments = ["-NoProfile", "-WindowStyle", "Hidden", "-Command", "; ".join(script)]
    argument = powershell_quote(subprocess.list2cmdline(arguments))
    return (
        "Register-ScheduledTask -Force -TaskName sessionctl-gc "
        f"-Action (New-ScheduledTaskAction -Execute powershell.exe -Argument {argument}) "
        f"-Trigger (New-ScheduledTaskTrigger -Daily -At {job.hour:02}:{job.minute:02})"
    )


FORMATS: Mapping[str, Callable[[Job], str]] = {
    "cron": crontab_line,
    "systemd": _systemd,
    "launchd": _launchd,
    "windows": _task_scheduler,
}
