"""When sessions were last restored, which counts as activity, and where their projects moved."""

import time
from collections.abc import Iterable, Mapping

from msgspec import Struct

from sessionctl.model import Session
from sessionctl.state import known


class Restore(Struct, frozen=True, omit_defaults=True):
    time: float
    project: str | None = None  # where `--map` put it, for a program whose files cannot say


def load(store: str) -> dict[str, Restore]:
    """By session key."""
    return known.recall(f"restored-{store}", Restore)


def record(store: str, projects: Mapping[str, str | None]) -> None:
    """`projects` has the key of each session, with its new project if it was moved."""
    before, now = load(store), time.time()
    moved = {key: restore.project for key, restore in before.items()}
    after = {key: Restore(now, project or moved.get(key)) for key, project in projects.items()}
    known.remember(f"restored-{store}", before | after, before)


def forget(store: str, sessions: Iterable[Session]) -> None:
    before, keys = load(store), {session.key for session in sessions}
    known.remember(f"restored-{store}", {k: v for k, v in before.items() if k not in keys}, before)
