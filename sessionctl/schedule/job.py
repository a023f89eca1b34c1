"""The daily job, in no scheduler's words."""

import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from sessionctl.model.errors import SettingsError
from sessionctl.state import paths


class Job(Struct, frozen=True):
    program: Sequence[str]
    arguments: Sequence[str]
    environment: Mapping[str, str]
    hour: int
    minute: int

    @property
    def command(self) -> list[str]:
        return [*self.program, *self.arguments]

    @property
    def assignments(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.environment.items()]

    def shell_line(self) -> str:
        words = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join([*words, shlex.join(self.command)])


def log_file() -> str:
    """Where failures are written under a scheduler that has neither mail nor a journal."""
    return os.path.join(paths.log_dir(), "schedule.log")


def _program() -> list[str]:
    called = os.path.abspath(sys.argv[0])
    if os.path.basename(called) in ("sessionctl", "sessionctl.exe") and os.path.isfile(called):
        return [called]
    return [sys.executable, "-P", "-m", "sessionctl"]  # -P: not a folder of that name in the home


def _anchored(name: str, value: str) -> str:
    """A job starts in another folder, so a relative path would name another place."""
    is_path = name.endswith(("HOME", "DIR", "SSE", "TMP", "TEMP"))
    is_file = name.endswith("FILE") and (os.path.dirname(value) or os.path.isfile(value))
    expanded_later = value.replace("\\", "/").partition("/")[0] == "~"
    return os.path.abspath(value) if (is_path or is_file) and not expanded_later else value


def carried(variables: Iterable[str]) -> dict[str, str]:
    return {name: _anchored(name, os.environ[name]) for name in variables if os.environ.get(name)}


def daily(arguments: Sequence[str], variables: Iterable[str], hour: int, minute: int) -> Job:
    """Only the named variables are carried over, with the values that they have now."""
    given = carried(variables)
    job = Job(_program(), arguments, given, hour, minute)
    for text in (*job.command, *given.values()):
        if any(character < " " or character == "\x7f" for character in text):
            raise SettingsError(f"{text!r} has a control character, which no scheduler can carry")
    return job
