"""How the latest runs of gc and tidy ended, so that doctor can tell a job that keeps failing."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import msgspec

from sessionctl.model.errors import SessionctlError, explain
from sessionctl.state import paths
from sessionctl.system.writing import save

_RUNS_KEPT = 10


class Run(msgspec.Struct, frozen=True):
    time: float
    status: Literal["ok", "skipped", "failed", "interrupted"]
    detail: str = ""


class History(msgspec.Struct, frozen=True):
    runs: list[Run] = []  # the latest last
    last_success: float | None = None


def _path() -> str:
    return os.path.join(paths.log_dir(), "runs.json")


def history() -> History:
    with suppress(OSError, ValueError, RecursionError), open(_path(), "rb") as file:
        return msgspec.convert(json.load(file), History)
    return History()


def record(run: Run) -> None:
    before = history()
    success = run.time if run.status == "ok" else before.last_success
    after = History([*before.runs, run][-_RUNS_KEPT:], success)
    with suppress(OSError):
        save(_path(), json.dumps(msgspec.to_builtins(after)).encode())


@contextmanager
def recording_refusals() -> Iterator[None]:
    """For a run that nobody watches, and that may fail before it begins."""
    try:
        yield
    except (SessionctlError, OSError) as error:
        record(Run(time.time(), "failed", explain(error)))
        raise
