"""Running sessionctl, in this process or as a real one, and looking at what it did."""

import builtins
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from sessionctl.cli.main import run
from tests.support.marks import WINDOWS, WINE

#: What ends a process with no clean-up, and the status that its parent then sees.
KILL, KILLED = ("os._exit(137)", 137) if WINDOWS else ("os.kill(os.getpid(), 9)", -9)


@dataclass
class Done:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)


class Runner:
    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments, status=0):
        """With a `status` of None, any will do."""
        got = run([str(argument) for argument in arguments])
        out, err = self._capture.readouterr()
        assert status in (got, None), err.decode() or out.decode()
        return Done(got, out, err.decode())

    def json(self, *arguments, status=0):
        return self(*arguments, "--json", status=status).json

    def listed(self, *arguments):
        """Whether each session that list shows is archived, by its id."""
        return {each["id"]: each["archived"] for each in self.json("list", *arguments)["sessions"]}

    def kept(self, *arguments, status=1):
        """Run any verb, and return why each session stayed."""
        done = self.json(*arguments, status=status)
        return {kept["session"]: kept["reason"] for kept in done["kept"]}

    def reasons(self, *arguments):
        """Run gc, and return why each session was kept."""
        return self.kept("gc", *arguments, status=0)

    def findings(self, *arguments, status=0):
        found = self.json("doctor", *arguments, status=status)["findings"]
        return {finding["code"]: finding for finding in found}


def command(*arguments, prelude=""):
    code = f"{prelude}\nfrom sessionctl.__main__ import main\nmain()"
    return [sys.executable, "-c", code, *map(str, arguments)]


def spawn(*arguments, prelude="", **options):
    done = subprocess.run(
        command(*arguments, prelude=prelude), capture_output=True, timeout=60, **options
    )
    return Done(done.returncode, done.stdout, done.stderr.decode(errors="replace"))


def at_step(number, action, events=("os.remove", "os.rename", "os.rmdir", "os.link", "os.chmod")):
    """A prelude that runs `action` just before the process's nth change to the disk."""
    return f"""
import itertools, os, signal, sys
steps = itertools.count(1)
def hook(event, arguments):
    if event in {events!r} and next(steps) == {number}:
        {action}
sys.addaudithook(hook)
"""


def kills(*arguments, before):
    """Kill a run at each of its steps in turn, yielding after each, until one gets to its end.

    Wine starts a process so slowly that only some of the steps are tried there.
    """
    for step in (n * (n + 1) // 2 if WINE else n for n in count(1)):
        before()
        done = spawn(*arguments, prelude=at_step(step, KILL))
        if done.status != KILLED:
            assert done.status == 0, done.err
            assert step > 3, "the run had hardly any steps"
            return
        yield step


@contextmanager
def bystander(code, *arguments):
    """Another process, which runs `code` and then waits."""
    program = f"import sys\n{code}\nprint('ready', flush=True)\nsys.stdin.read()"
    line = [sys.executable, "-c", program, *map(str, arguments)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"ready"
            yield process
        finally:
            process.kill()


def holding_open(path):
    return bystander("held = open(sys.argv[1])", path)


def holding_lock(path):
    """Another process, with the lock that flock or its Windows counterpart takes."""
    code = (
        "from sessionctl.system.locks import locked\nheld = locked(sys.argv[1])\nheld.__enter__()"
    )
    return bystander(code, path)


def interrupt(name="SIGINT"):
    """An action for `at_step`. On Windows, os.kill would end the process instead."""
    return f"signal.raise_signal(signal.{name})"


def dead_pid():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        return process.pid


def tree(home, times=False):
    """Hash, size and mode of every file but our own and SQLite's scratch files."""
    found = {}
    for path in Path(home).rglob("*"):
        relative, status = path.relative_to(home), path.lstat()
        scratch = path.name.endswith("-shm") or (path.name.endswith("-wal") and not status.st_size)
        if (
            path.is_file()
            and not path.is_symlink()
            and not scratch
            and "sessionctl" not in relative.parts
        ):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            found[str(relative)] = (
                digest,
                status.st_size,
                status.st_mode,
                times and status.st_mtime_ns,
            )
    return found


def refuse(monkeypatch, function, *paths, error=13):
    """Make open or an os function fail on some paths. Permission bits would not stop root."""
    owner = builtins if function == "open" else os
    real, names = getattr(owner, function), set(map(str, paths))

    def failing(path, *arguments, **options):
        if str(path) in names:
            raise OSError(error, os.strerror(error), str(path))
        return real(path, *arguments, **options)

    monkeypatch.setattr(owner, function, failing)


def after_the_scan(monkeypatch, action):
    """Run `action` once, between a command's plan and its first change."""
    from sessionctl.state.audit import AuditLog

    pending, real = [action], AuditLog.__init__

    def opening(log):
        while pending:
            pending.pop()()
        real(log)

    monkeypatch.setattr(AuditLog, "__init__", opening)


def stop_at_once(monkeypatch):
    """As if Ctrl-C came just as a command began to carry out its plan."""
    after_the_scan(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))


def on_a_small_volume(home, size, script, *arguments):
    """Run a shell script with a tmpfs of that size as the home, filled from the present one."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    volume = f"{home}-volume"
    setup = f'mkdir "$V" && mount -t tmpfs -o size={size},nr_inodes=200 none "$V"'
    setup += ' && cp -a "$HOME"/. "$V" && export HOME="$V"'
    line = ["unshare", "-rm", "sh", "-c", f"{setup} && {script}", "sh", *command(*arguments)]
    return subprocess.run(line, env=os.environ | {"V": volume}, capture_output=True, text=True)
