"""Making a root's copy whole. Nothing is overwritten, so a killed run can be repeated."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from sessionctl.actions.relocate.comparing import Comparison, Contents
from sessionctl.actions.relocate.journal import Journal
from sessionctl.model import File, Problem
from sessionctl.model.errors import SessionctlError, cause_of
from sessionctl.system import native
from sessionctl.system.files import CHUNK, digest_of, if_unchanged, is_link, look
from sessionctl.system.writing import (
    PARTIAL,
    create_private,
    discard,
    flush_to_disk,
    publish,
    sync_folder,
)

#: Below the destination. An outdated copy may be the only one of what it holds.
SUPERSEDED = "superseded"


def _keep_times_and_mode(original: str, copy: str) -> None:
    with suppress(OSError):  # FAT and some shares have no modes
        shutil.copystat(original, copy)


def _make_folders(contents: Contents) -> None:
    """A share or a FUSE mount can show a folder under a second identity. A new file shows that."""
    tried: set[tuple[int, int]] = set()
    os.makedirs(contents.move.target, 0o700, exist_ok=True)
    for folder in contents.folders:
        os.makedirs(copy := contents.copy_of(folder), 0o700, exist_ok=True)
        discard(probe := os.path.join(copy, PARTIAL))
        if (devices := (os.stat(folder).st_dev, os.stat(copy).st_dev)) not in tried:
            tried.add(devices)
            create_private(probe).close()
            shows = os.path.lexists(os.path.join(folder, PARTIAL))
            discard(probe)
            if shows and not os.path.lexists(os.path.join(folder, PARTIAL)):
                raise SessionctlError(f"{folder} and {copy} are one folder; choose another place")


def _set_aside(path: str, destination: str) -> None:
    place = os.path.join(destination, SUPERSEDED, os.path.relpath(path, destination))
    os.makedirs(os.path.dirname(place), 0o700, exist_ok=True)
    publish(path, next(name for n in count(1) if not os.path.lexists(name := f"{place}.{n}")))


def _copy_file(file: File, target: str, journal: Journal) -> File | None:
    """The copy, or None if the original changed meanwhile or it did not read back the same."""
    partial = os.path.join(os.path.dirname(target), PARTIAL)
    try:
        with open(file.path, "rb") as source, create_private(partial) as copy:
            shutil.copyfileobj(source, copy, CHUNK)
            flush_to_disk(copy)
        digest = digest_of(partial)
        if digest != digest_of(file.path) or not if_unchanged(file):
            return None
        _keep_times_and_mode(file.path, partial)
        journal.add(target, digest)
        publish(partial, target)
    finally:
        discard(partial)
    return look(target)


def _make_link(path: str, end: str) -> None:
    if is_link(path):
        discard(path)
    (native.make_folder_link if os.path.isdir(end) else os.symlink)(end, path)


def complete(
    found: Comparison, destination: str, journal: Journal, advance: Callable[[int], None]
) -> list[Problem]:
    """Adds each new copy to `found.verified`, and returns what could not be copied."""
    contents, failed = found.contents, []
    _make_folders(contents)
    # Side files first: a kill must not leave one beside a newer database.
    for path in sorted(found.outdated, reverse=True):
        _set_aside(path, destination)
    for file in found.missing:
        try:
            if copy := _copy_file(file, contents.copy_of(file.path), journal):
                found.verified[file.path] = copy
            else:
                failed.append(Problem(file.path, "changed while it was copied, or read back wrong"))
        except OSError as error:
            failed.append(Problem(file.path, cause_of(error)))
        advance(file.size)
    for path, end in found.links.items():
        try:
            _make_link(path, end)
        except OSError as error:
            failed.append(Problem(path, cause_of(error)))
    for folder in reversed(contents.folders):
        _keep_times_and_mode(folder, contents.copy_of(folder))
        sync_folder(contents.copy_of(folder))
    for folder in (os.path.dirname(contents.move.target), destination):
        sync_folder(folder)
    return failed
