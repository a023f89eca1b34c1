"""Space that no sweep can free, because a running process is filling or holding it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from sessionctl.model import HOUR, File, Finding, Root
from sessionctl.model.units import size_text
from sessionctl.stores.junk.rule import Place, Rule
from sessionctl.system import native
from sessionctl.system.deleted import DeletedFile
from sessionctl.system.files import is_within
from sessionctl.system.processes import OpenFiles, name_of
from sessionctl.system.shell import quote

HUGE = 500_000_000
#: Programs hold small deleted files as a matter of course.
WORTH_TELLING = 1_000_000
#: A log that is opened anew for each line has no holder to find, so only its time shows it.
JUST_WRITTEN = 120


def _processes(pids: Iterable[int]) -> str:
    named = [(pid, name_of(pid)) for pid in pids if pid]
    described = [f"process {pid} ({name})" if name else f"process {pid}" for pid, name in named]
    return " and ".join(described) or "a process that cannot be named"


def growing(
    store: str, files: Iterable[File], now: float, open_files: OpenFiles
) -> Iterator[Finding]:
    for file in files:
        if file.size < HUGE or file.mtime < now - HOUR:
            continue
        pids = open_files.holders(file)
        if pids or file.mtime >= now - JUST_WRITTEN:
            writer = _processes(pids)
            yield Finding(
                "file-growing",
                "warning",
                f"{file.path} is {size_text(file.size)} and still being written by {writer}",
                f"If that is a runaway, end {writer if any(pids) else 'its session'}. "
                f"Once the file is old, this takes it: sessionctl gc --store {quote(store)} --logs",
            )


def _could_be_junk(path: str, rule: Rule, place: Place) -> bool:
    # The system names a deleted file by its real path.
    folder = os.path.join(os.path.realpath(place.base), *place.below)
    if not is_within(path, folder):
        return False
    first = os.path.relpath(path, folder).partition(os.sep)[0]
    return any(re.fullmatch(pattern.partition("/")[0], first) for pattern in rule.patterns)


@lru_cache(maxsize=1)
def _deleted_files(now: float) -> list[DeletedFile]:
    """The stores of one run share its `now`, and so one pass over every process."""
    return native.deleted_files()


def deleted_but_held(
    roots: Sequence[Root], places: Sequence[tuple[Rule, Place]], now: float
) -> Iterator[Finding]:
    for deleted in _deleted_files(now):
        if deleted.size >= WORTH_TELLING and (
            any(is_within(deleted.path, os.path.realpath(root.path)) for root in roots)
            or any(_could_be_junk(deleted.path, rule, place) for rule, place in places)
        ):
            holders = _processes(deleted.pids)
            yield Finding(
                "deleted-but-held",
                "warning",
                f"{deleted.path} was deleted, but {holders} still holds "
                f"its {size_text(deleted.size)}",
                f"Quit or restart {holders}; the space then comes back by itself.",
            )
