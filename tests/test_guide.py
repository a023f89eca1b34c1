"""docs/guide.md is run from top to bottom on the demo's home, and must print what it shows."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from sessionctl.demo import sample
from tests.support.marks import linux_only
from tests.support.running import command
from tests.support.schedulers import Machine

GUIDE = Path(__file__).parents[1] / "docs/guide.md"
BLOCK = re.compile(r"^```(console|toml)\n(.*?)^```", re.M | re.S)
#: A prompt, which may name the new machine, its command, and the lines up to the next one.
STEP = re.compile(r"^(new)?\$ (.*)\n((?:(?!(?:new)?\$ ).*\n)*)", re.M)
#: What differs from run to run: sizes, dates, and the ends of archives' names.
VARYING = re.compile(r"[\d.]+ [kMGT]?B\b|\d{4}-\d\d-\d\d(T[\d:]+Z)?|\d{8}T\d{6}Z-\w+")


class Reader:
    """Types the guide's commands. Its /home/me and /mnt are throwaway folders."""

    def __init__(self, home, top, programs):
        self.homes = {"": home, "new": top / "new"}
        self.mounts, self.programs = top / "mnt", programs
        sample.build(home)
        for folder in ("new/src/billing", "new/src/search", "mnt/usb/photos", "mnt/data/bili"):
            (top / folder).mkdir(parents=True)
        for name, line in (("sessionctl", f'exec {shlex.join(command())} "$@"'), ("codex", "")):
            (programs / name).write_text(f"#!/bin/sh\n{line}\n")
            (programs / name).chmod(0o755)

    def _as_typed(self, text):
        return re.sub(
            "/home/me|/mnt", lambda m: str(self.mounts if m[0] == "/mnt" else self.homes[""]), text
        )

    def _as_printed(self, text):
        for home in self.homes.values():
            text = text.replace(str(home), "/home/me")
        return text.replace(str(self.mounts), "/mnt")

    def save(self, toml):
        """Its first line is a comment that names the file."""
        path = Path(toml.splitlines()[0].removeprefix("# ")).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self._as_typed(toml))

    def type(self, machine, line):
        """Any question gets a yes."""
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"y\n")
        variables = {"PATH": str(self.programs), "COLUMNS": "80", "LANG": "C.UTF-8"}
        done = subprocess.run(
            ["/bin/sh", "-c", self._as_typed(line)],
            env=sample.environment(self.homes[machine]) | variables | {"PYTHONUNBUFFERED": "1"},
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=60,
        )
        os.close(keyboard)
        os.close(terminal)
        assert done.returncode == 0, f"{line}\n{done.stdout}"
        return self._as_printed(done.stdout).replace("[y/N]: ", "[y/N]: y\n")


@pytest.fixture
def reader(home, tmp_path, monkeypatch):
    (programs := tmp_path / "programs").mkdir()
    Machine(programs, monkeypatch).has("cron")
    return Reader(home, tmp_path, programs)


def gist(text):
    return " ".join(VARYING.sub("#", " ".join(text.split())).split())


def pattern(shown):
    """A line of three dots stands for any lines."""
    return ".*".join(re.escape(gist(part)) for part in re.split(r"(?m)^ *\.\.\.\n", shown))


@linux_only
def test_the_guide_prints_what_it_shows(reader):
    steps = 0
    for language, block in BLOCK.findall(GUIDE.read_text(encoding="utf-8")):
        if language == "toml":
            reader.save(block)
        for machine, line, shown in STEP.findall(block):
            printed, steps = reader.type(machine, line), steps + 1
            assert re.fullmatch(pattern(shown), gist(printed)), f"$ {line}\n{printed}"
    assert steps >= 12
