"""Scratch homes, and the time and memory of whole processes in them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

PROGRAM = str(Path(sys.executable).with_name("sessionctl"))
# A child's peak memory starts at its parent's, so a tiny process does the starting.
_LAUNCHER = """
import os, sys, time
out = os.openpty() if sys.argv[1] == "terminal" else (None, os.open(os.devnull, os.O_WRONLY))
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ,
                      file_actions=[(os.POSIX_SPAWN_DUP2, out[1], 1)])
os.close(out[1])
try:
    while out[0] and os.read(out[0], 1 << 16):
        pass
except OSError:
    pass
_, status, used = os.wait4(pid, 0)
print([time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, status])
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    mib: float

    def __str__(self):
        return f"{self.seconds:.3f} s, {self.mib:.0f} MiB"


class Home:
    def __init__(self, path):
        self.path = path
        self.variables = {"HOME": str(path), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        # Agents leave junk in the temp folder, and no run may sweep the machine's.
        (path / "tmp").mkdir(exist_ok=True)
        self.variables |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(path / "tmp"))

    def settle(self):
        """The cache distrusts a file that changed a moment ago."""
        os.sync()
        time.sleep(2.1)

    def time(self, *line, rounds=1, cold=False, terminal=False):
        """The median of `rounds` runs. `cold` drops sessionctl's cache, not the kernel's."""
        runs = []
        for _ in range(rounds):
            if cold:
                shutil.rmtree(self.path / ".cache/sessionctl", ignore_errors=True)
            where = "terminal" if terminal else "nowhere"
            launch = [sys.executable, "-Sc", _LAUNCHER, where, *map(str, line)]
            done = subprocess.run(launch, env=self.variables, cwd=self.path, capture_output=True)
            *figures, status = json.loads(done.stdout)
            if status:
                sys.exit(f"{line} failed: {done.stderr.decode()}")
            runs.append(figures)
        return Cost(*map(median, zip(*runs, strict=True)))

    def ctl(self, *arguments, **options):
        return self.time(PROGRAM, *arguments, **options)

    def report(self, label, *arguments):
        """A command that changes nothing: first and repeated, for people and as JSON."""
        first, again = self.ctl(*arguments, cold=True), self.ctl(*arguments, rounds=3)
        also = (
            "" if "export" in arguments else f"; --json {self.ctl(*arguments, '--json', rounds=3)}"
        )
        show(label, f"first {first}; repeat {again}{also}")


def show(label, figures):
    print(f"{label:<44} {figures}", flush=True)


@contextmanager
def scratch_home():
    with tempfile.TemporaryDirectory(prefix="sessionctl-bench-") as folder:
        (Path(folder) / "home").mkdir()
        yield Home(Path(folder) / "home")


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
