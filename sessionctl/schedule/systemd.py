"""A user timer. It is persistent, so a run missed while asleep or off is made up."""

import os
import re
import shlex

from sessionctl.schedule.job import Job
from sessionctl.schedule.scheduler import Installed, content_of, run, writing
from sessionctl.system.writing import discard

SERVICE, TIMER = "sessionctl-gc.service", "sessionctl-gc.timer"
_FOLDER = "~/.config/systemd/user"  # the manager does not see a shell's XDG_CONFIG_HOME


def _path(*names: str) -> str:
    return os.path.normpath(os.path.join(os.path.expanduser(_FOLDER), *names))


def _succeeds(*arguments: str, check: bool = False) -> bool:
    return not run("systemctl", "--user", *arguments, check=check).returncode


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _units(job: Job) -> dict[str, str]:
    command = job.command
    if re.search(r"""['"\\$*?[]""", command[0]):  # fine in an argument, but not in the executable
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    about = ["[Unit]", f"Description=Daily sessionctl {job.arguments[0]}", ""]
    service = [*about, "[Service]", "Type=oneshot"]
    service += [f"Environment={_quoted(word)}" for word in job.assignments]
    service += ["ExecStart=" + " ".join(map(_quoted, command)).replace("$", "$$")]
    timer = [*about, "[Timer]", f"OnCalendar=*-*-* {job.hour:02}:{job.minute:02}:00"]
    timer += ["Persistent=true", "", "[Install]", "WantedBy=timers.target"]
    return {SERVICE: "\n".join(service) + "\n", TIMER: "\n".join(timer) + "\n"}


def render(job: Job) -> str:
    files = [f"# {_FOLDER}/{name}\n{text}" for name, text in _units(job).items()]
    return "\n".join([*files, f"# Then: systemctl --user enable --now {TIMER}"])


def is_available() -> bool:
    return _succeeds("show-environment")


def _values(unit: str, key: str) -> list[str]:
    text = os.fsdecode(content_of(_path(unit)) or b"")
    return re.findall(rf"^{key}=(.*?)\r?$", text.replace("%%", "%"), re.M)


def installed() -> Installed | None:
    files = [path for path in (_path(SERVICE), _path(TIMER)) if os.path.lexists(path)]
    if not files:
        return None
    command = [text.replace("$$", "$") for text in _values(SERVICE, "ExecStart")]
    try:
        words = shlex.split(" ".join([*_values(SERVICE, "Environment"), *command]))
    except ValueError:  # edited by hand
        words = []
    line = " ".join([*_values(TIMER, "OnCalendar"), shlex.join(words)])
    enabled = _succeeds("is-enabled", TIMER) or not is_available()
    return Installed("systemd", line, words, files, enabled=enabled)


def install(job: Job) -> bool:
    was_enabled = _succeeds("is-enabled", TIMER)
    with writing({_path(name): text.encode() for name, text in _units(job).items()}) as changed:
        _succeeds("daemon-reload", check=True)
        if not _succeeds("enable", "--now", TIMER):
            # A manager with an XDG_CONFIG_HOME of its own has to be given the paths.
            _succeeds("link", _path(SERVICE), _path(TIMER))
            _succeeds("enable", "--now", TIMER, check=True)
    return changed or not was_enabled


def remove() -> None:
    """Also where the manager cannot be reached, as under su."""
    _succeeds("disable", "--now", TIMER)
    for path in (_path("timers.target.wants", TIMER), _path(TIMER), _path(SERVICE)):
        discard(path)
    _succeeds("daemon-reload")
