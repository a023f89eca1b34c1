"""What gc remembers between runs. Losing any of it costs nothing but a delay or a warning."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal, TypeVar

import msgspec

from sessionctl.model import Plan
from sessionctl.state import paths
from sessionctl.system.writing import discard, save

T = TypeVar("T")

_RUNS_KEPT = 10


class Run(msgspec.Struct, frozen=True):
    time: float
    status: Literal["ok", "skipped", "failed", "interrupted"]
    detail: str = ""


class History(msgspec.Struct, frozen=True):
    runs: list[Run] = []  # the latest last
    last_success: float | None = None


def _path(name: str) -> str:
    return os.path.join(paths.log_dir(), f"{name}.json")


def _load(name: str, kind: type[T]) -> T | None:
    try:
        with open(_path(name), "rb") as file:
            return msgspec.convert(json.load(file), kind)
    except (OSError, ValueError, RecursionError):
        return None


def _store(name: str, value: object) -> None:
    with suppress(OSError):
        if value:
            save(_path(name), json.dumps(msgspec.to_builtins(value)).encode())
        else:
            discard(_path(name))


def history() -> History:
    return _load("runs", History) or History()


def record(run: Run) -> None:
    before = history()
    success = run.time if run.status == "ok" else before.last_success
    _store("runs", History([*before.runs, run][-_RUNS_KEPT:], success))


def unfinished(store: str) -> Mapping[str, int]:
    """Files and folders that the last sweep set out to remove, if it did not get to the end."""
    return _load(f"unfinished-{store}", dict[str, int]) or {}


def begin(plan: Plan) -> None:
    """Only what lies in folders that age as a whole needs this; the rest is planned anew."""
    folders = dict.fromkeys(plan.folders, 0)
    files = (file for step in plan.steps if not step.session for file in step.files)
    listed = {file.path: file.mtime_ns for file in files if os.path.dirname(file.path) in folders}
    _store(f"unfinished-{plan.store}", folders | listed)


def end(plan: Plan, failed: Iterable[str]) -> None:
    """Keep only what is to be tried again."""
    again = {path for failure in failed for path in (failure, os.path.dirname(failure))}
    left = {path: mtime for path, mtime in unfinished(plan.store).items() if path in again}
    _store(f"unfinished-{plan.store}", left)
