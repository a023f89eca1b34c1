import os
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from sessionctl.model import DAY, Inventory, Policy, Root, Session, Survey
from sessionctl.stores import junk
from sessionctl.system import native
from tests.support.running import holding_open


class Yard:
    """Lays junk out in the test's home, and scans it as a store of any name would."""

    def __init__(self, home, temp):
        self.home, self.temp, self.cache = home, temp, Path(native.cache_dir())
        user = native.user_id()
        self.claude_temp = temp / ("claude" if user is None else f"claude-{user}")
        windows = "Cache" if native.NAME == "windows" else ""
        self.claude_cache = self.cache / "claude-cli-nodejs" / windows

    def write(self, path, text="x", days=100):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        os.utime(path, (time.time() - days * DAY,) * 2)
        return path

    def task(self, session, project="-work", **options):
        return self.write(self.claude_temp / project / session / "tasks/b1.output", **options)

    def mcp_log(self, text, second=0, project="-work", **options):
        name = f"mcp-logs-notes/2026-01-05T20-43-0{second}-191Z.jsonl"
        return self.write(self.claude_cache / project / name, text, **options)

    def api_log(self, folder, text="{}", **options):
        name = "openai-2026-01-05T20-43-11.415Z-1f982ac2.json"
        return self.write(Path(folder) / name, text, **options)

    def session(self, session_id, **facts):
        return Session("any", session_id, session_id, 0, **facts)

    def store(self, name):
        path = str(self.home / f".{name}")
        return SimpleNamespace(name=name, home=path, roots=[Root(name, "home", path, "default")])

    def scan(self, name, sessions=(), live=(), logs=True):
        return junk.Junk(self.store(name), sessions, live, Policy(time.time(), 7 * DAY, 1, logs))

    def inventory(self, name, *arguments, **options):
        return self.scan(name, *arguments, **options).added_to(Inventory(name))

    def survey(self, name, sessions=(), **own_files):
        return self.scan(name, sessions).counted_in(Survey(own_files))

    def offered(self, *arguments, **options):
        loose = self.inventory(*arguments, **options).loose_files
        return sorted(Path(each.file.path) for each in loose)


@pytest.fixture
def yard(home, temp):
    return Yard(home, temp)


@pytest.fixture
def hold_open():
    """Has another process keep a file open until the test ends, and gives its pid."""
    with ExitStack() as stack:
        yield lambda path: stack.enter_context(holding_open(path)).pid
