"""Stand-ins for the programs of the schedulers, in a folder that is all of PATH."""

import sys

from sessionctl.system import native
from tests.support.marks import WINDOWS

# It imports next to nothing, because under Wine each module costs as much as the start itself.
STAND_IN = """
import os, sys
name, *words = sys.argv[1:]
state = os.path.join(os.path.dirname(__file__), f"{name}.state")
refused = os.path.join(os.path.dirname(__file__), f"{name}.refuses")
def save(data):
    with open(state, "wb") as file:
        file.write(data)
if os.path.exists(refused) and open(refused).read() in words:
    sys.exit(f"{name}: it will not")
if words == ["-"]:
    save(sys.stdin.buffer.read())
elif words == ["-l"] and not os.path.exists(state):
    sys.exit("no crontab for me")
elif words == ["-l"]:
    sys.stdout.buffer.write(open(state, "rb").read())
elif "/Create" in words:
    save(open(words[words.index("/XML") + 1], "rb").read())
elif "--now" in words and "enable" in words or "bootstrap" in words:
    save(b"")
elif {"disable", "bootout", "/Delete"} & {*words}:
    os.remove(state)
elif {"is-enabled", "/Query"} & {*words} or words[-1].endswith("/sessionctl.gc"):
    sys.exit(not os.path.exists(state))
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
