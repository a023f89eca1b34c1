"""What an interrupted sweep had set out to remove. Losing it costs nothing but a delay."""

import os
from collections.abc import Iterable

from sessionctl.model import Plan
from sessionctl.state import known


def load(store: str) -> dict[str, int]:
    """Each file's mtime, and 0 for each folder."""
    return known.recall(f"unfinished-{store}", int)


def begin(plan: Plan) -> None:
    """Only what lies in folders that age as a whole needs this; the rest is planned anew."""
    folders = dict.fromkeys(plan.folders, 0)
    files = (file for removal in plan.removals for file in removal.files)
    listed = {file.path: file.mtime_ns for file in files if os.path.dirname(file.path) in folders}
    known.remember(f"unfinished-{plan.store}", folders | listed, load(plan.store))


def end(plan: Plan, failed: Iterable[str]) -> None:
    """Keep only what is to be tried again."""
    again = {path for failure in failed for path in (failure, os.path.dirname(failure))}
    before = load(plan.store)
    left = {path: mtime for path, mtime in before.items() if path in again}
    known.remember(f"unfinished-{plan.store}", left, before)
