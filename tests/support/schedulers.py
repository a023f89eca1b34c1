"""Stand-ins for the programs of the schedulers, in a folder that is all of PATH."""

import json
import sys

from sessionctl.system import native
from tests.support.marks import WINDOWS

STAND_IN = """
import json, os, pathlib, sys
name, *words = sys.argv[1:]
folder = pathlib.Path(__file__).parent
state, refused = folder / f"{name}.state", folder / f"{name}.refuses"
with open(folder / "calls", "a") as calls:
    print(json.dumps([name, *words]), file=calls)
if refused.exists() and refused.read_text() in words:
    sys.exit(f"{name}: it will not")
if words == ["-"]:
    state.write_bytes(sys.stdin.buffer.read())
elif words == ["-l"]:
    sys.stdout.buffer.write(state.read_bytes()) if state.exists() else sys.exit("no crontab for me")
elif "/Create" in words:
    state.write_bytes(pathlib.Path(words[words.index("/XML") + 1]).read_bytes())
elif "--now" in words and "enable" in words or "bootstrap" in words:
    state.touch()
elif {"disable", "bootout", "/Delete"} & {*words}:
    state.unlink()
elif {"is-enabled", "/Query"} & {*words} or words[-1].endswith("/sessionctl.gc"):
    sys.exit(not state.exists())
"""
PROGRAMS = {
    "cron": "crontab",
    "systemd": "systemctl",
    "launchd": "launchctl",
    "windows": "schtasks",
}


class Machine:
    """Has no scheduler until `has` gives it some, best first."""

    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        (folder / "stand_in.py").write_text(STAND_IN)
        monkeypatch.setenv("PATH", str(folder))

    def has(self, *schedulers):
        self._monkeypatch.setattr(native, "SCHEDULERS", schedulers)
        for program in map(PROGRAMS.get, schedulers):
            start = f'"{sys.executable}" -S "{self.folder / "stand_in.py"}" {program}'
            if WINDOWS:
                (self.folder / f"{program}.cmd").write_text(f"@{start} %*")
            else:
                (self.folder / program).write_text(f'#!/bin/sh\nexec {start} "$@"')
                (self.folder / program).chmod(0o755)

    def state(self, scheduler):
        """Exists while the scheduler has a job. For cron it is the table, for Windows the task."""
        return self.folder / f"{PROGRAMS[scheduler]}.state"

    def refuses(self, scheduler, word):
        (self.folder / f"{PROGRAMS[scheduler]}.refuses").write_text(word)

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]
