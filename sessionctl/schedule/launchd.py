"""A launch agent. launchd makes up a run that was missed while the Mac slept."""

import os
import plistlib
import shlex
from xml.parsers.expat import ExpatError

from sessionctl.schedule.job import Job, log_file
from sessionctl.schedule.scheduler import Installed, content_of, run, writing
from sessionctl.system import native
from sessionctl.system.writing import discard

LABEL = "sessionctl.gc"


def _path() -> str:
    return os.path.join(os.path.expanduser("~"), "Library", "LaunchAgents", f"{LABEL}.plist")


def _domain() -> str:
    return f"gui/{native.user_id()}"


def _succeeds(verb: str) -> bool:
    return not run("launchctl", verb, f"{_domain()}/{LABEL}").returncode


def render(job: Job) -> str:
    document = {
        "Label": LABEL,
        "ProgramArguments": job.command,
        "EnvironmentVariables": dict(job.environment),
        "StartCalendarInterval": {"Hour": job.hour, "Minute": job.minute},
        "StandardErrorPath": log_file(),
    }
    return plistlib.dumps(document).decode().rstrip()


def is_available() -> bool:
    """Not for a user who is logged in only through ssh."""
    return not run("launchctl", "print", _domain()).returncode


def installed() -> Installed | None:
    if (data := content_of(_path())) is None:
        return None
    try:
        found = plistlib.loads(data)
        words = [f"{name}={value}" for name, value in found["EnvironmentVariables"].items()]
        words += found["ProgramArguments"]
        line = "{Hour:02}:{Minute:02} ".format(**found["StartCalendarInterval"]) + shlex.join(words)
    except (ValueError, ExpatError, LookupError, TypeError, AttributeError):  # edited by hand
        found, words, line = {}, [], LABEL
    enabled = _succeeds("print") or not is_available()
    return Installed("launchd", line, words, [_path()], found.get("StandardErrorPath"), enabled)


def install(job: Job) -> bool:
    os.makedirs(os.path.dirname(log_file()), 0o700, exist_ok=True)
    was_loaded = _succeeds("print")
    with writing({_path(): f"{render(job)}\n".encode()}) as changed:
        if was_loaded and not changed:
            return False
        _succeeds("bootout")  # launchd reads the file only when it loads the job
        _succeeds("enable")
        run("launchctl", "bootstrap", _domain(), _path(), check=True)
    return True


def remove() -> None:
    _succeeds("bootout")
    discard(_path())
