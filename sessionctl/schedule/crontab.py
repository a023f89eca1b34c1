"""Our one marked line in the user's crontab. Every other line stays byte for byte."""

import os
import shlex

from sessionctl.schedule.job import Job
from sessionctl.schedule.scheduler import Installed, failure, run
from sessionctl.system import native

MARK = "# sessionctl: daily gc"
_NO_TABLE = (b"no crontab", b"No such file", b"not allowed")


def render(job: Job) -> str:
    # cron cuts the command at a bare %, and some crons also eat a doubled backslash. Any word
    # with a backslash is in single quotes, where '' after it changes nothing for the shell.
    line = job.shell_line().replace("\\", "\\''").replace("%", "\\%")
    return f"{job.minute} {job.hour} * * * {line} {MARK}"


def is_available() -> bool:
    return native.find_program("crontab") is not None


def _read() -> list[bytes]:
    done = run("crontab", "-l")
    # Any other failure taken for an empty crontab would end in the user's jobs being replaced.
    if done.returncode and not any(words in done.stderr for words in _NO_TABLE):
        raise failure("crontab", done)
    return done.stdout.removesuffix(b"\n").split(b"\n") if done.stdout else []


def _is_ours(line: bytes) -> bool:
    return line.rstrip().endswith(MARK.encode()) and not line.lstrip().startswith(b"#")


def installed() -> Installed | None:
    for line in map(os.fsdecode, filter(_is_ours, _read() if is_available() else ())):
        try:
            return Installed("cron", line, shlex.split(line.replace("\\%", "%")))
        except ValueError:  # edited by hand
            return Installed("cron", line, ())
    return None


def _put(line: str | None) -> bool:
    before = _read()
    place = next((index for index, old in enumerate(before) if _is_ours(old)), len(before))
    after = [old for old in before if not _is_ours(old)]
    if line:
        after.insert(place, os.fsencode(line))
    if after != before:
        run("crontab", "-", text=b"".join(each + b"\n" for each in after), check=True)
    return after != before


def install(job: Job) -> bool:
    return _put(render(job))


def remove() -> None:
    _put(None)
