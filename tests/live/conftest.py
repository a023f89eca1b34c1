"""Tests with the real agents, collected only where AGENT_DRIVER names a driver. See `run`.

A driver is a Python script that takes `AGENT HOME new|resume ID --cwd DIR PROMPT`. It runs one turn
of the agent on PATH, with HOME/tmp as its temp folder, against a mock model and with no network.
It prints JSON: the `session`, the agent's `exit` status and `output`, and the `user` and
`assistant` texts that reached the model.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from tests.support.running import spawn

DRIVER = os.environ.get("AGENT_DRIVER")
collect_ignore_glob = [] if DRIVER else ["test_*.py"]

# A session is protected for an hour. Moving our clock leaves the agents' files as they wrote them.
LATER = """
import time
seconds, nanoseconds = time.time, time.time_ns
time.time = lambda: seconds() + {0}
time.time_ns = lambda: nanoseconds() + {0} * 10**9
"""


@dataclass
class Turn:
    session: str
    exit: int
    user: list[str]
    assistant: list[str]
    output: str

    def remembers(self, *prompts):
        """Whether the model was sent these earlier prompts, and as many answers."""
        sent = "\n".join(self.user)
        return all(prompt in sent for prompt in prompts) and len(self.assistant) >= len(prompts)


class Machine:
    """A home that the real agents and sessionctl take turns in."""

    def __init__(self, home):
        self.home, self.project, self._elapsed = home, home / "project", 0

    def _drive(self, agent, *words, path=None):
        line = [sys.executable, DRIVER, agent, self.home, *words, "--cwd", self.project]
        environment = {"PATH": path or os.environ["PATH"]}
        done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=180)
        assert done.stdout, done.stderr
        return Turn(**json.loads(done.stdout))

    def start(self, agent, prompt):
        turn = self._drive(agent, "new", prompt)
        assert turn.exit == 0, turn.output
        return turn.session

    def resume(self, agent, session, prompt="Go on."):
        return self._drive(agent, "resume", session, prompt)

    def fork_codex(self, session, prompt):
        """The driver cannot fork, but `codex exec fork` takes the arguments of `resume`."""
        wrapper = self.home / "forking" / "codex"
        wrapper.parent.mkdir(exist_ok=True)
        real = shlex.quote(shutil.which("codex"))
        wrapper.write_text(f'#!/usr/bin/env bash\nexec {real} "${{@/#resume/fork}}"\n')
        wrapper.chmod(0o755)
        path = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"
        turn = self._drive("codex", "resume", session, prompt, path=path)
        assert turn.exit == 0, turn.output
        assert turn.session != session
        return turn.session

    def ctl(self, *arguments, after=2 * 3600):
        """Runs sessionctl that many seconds after its last run, and returns its JSON."""
        self._elapsed += after
        done = spawn(*arguments, "--json", prelude=LATER.format(self._elapsed))
        assert done.status == 0, done.err or done.out
        return done.json


@pytest.fixture
def machine(home, monkeypatch):
    (home / "tmp").mkdir()
    for name in ("TMPDIR", "CLAUDE_CODE_TMPDIR"):
        monkeypatch.setenv(name, str(home / "tmp"))
    return Machine(home)
