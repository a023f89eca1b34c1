"""What a restore has to say. A shortfall means that the session is less than was asked for."""

import os
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from sessionctl.actions.restore.choosing import Task
from sessionctl.engine.compress import SUFFIX as COMPRESSED
from sessionctl.engine.pack import digests
from sessionctl.engine.put_back import PutBack
from sessionctl.model import DAY, PRIMARY_KINDS, ROWS, Problem
from sessionctl.model.errors import SessionctlError
from sessionctl.model.units import counted, duration_text
from sessionctl.system.files import look
from sessionctl.vault.manifest import Manifest, Packed
from sessionctl.vault.writing import chunks_of, name_start

# These are written anew at every save, so only their sizes can be compared. The rest only grows.
_REWRITTEN = ("record", "companion", ROWS)


def notes(manifest: Manifest, put: PutBack, now: float) -> Iterator[str]:
    yield from put.left_out
    if put.altered:
        yield (
            f"The new project was written into {counted(len(put.altered), 'file')}, "
            "so the bytes differ from those in the archive."
        )
    if not (sweeps := [each for each in put.retentions if each.max_age < inf]):
        return
    sweep = min(sweeps, key=lambda each: each.max_age)
    yield f"{sweep.sweeper} deletes such files after {duration_text(sweep.max_age)}."
    if put.refreshed:
        yield f"{counted(put.refreshed, 'file')} got today's date, so as not to go at once."
    if not sweep.by_mtime and manifest.session.last_activity + sweep.max_age <= now + DAY:
        yield (
            f"{sweep.sweeper} goes by the date inside the session, and may delete it at its "
            "next start. Turn its retention off first, or restore it again afterwards."
        )


def shortfalls(task: Task, manifest: Manifest, unreadable: Sequence[Problem]) -> Iterator[str]:
    home, name = task.home, manifest.session.id
    family = {about.key for about in manifest.sessions}
    for about in manifest.sessions:
        for key in sorted({*about.needs} - {*about.lacks} - family - home.copies.keys()):
            if key not in home.in_place or home.in_place[key].orphan:
                yield f"session {about.id} needs session {key}, which is neither there nor archived"
    for problem in () if task.by_path else unreadable:
        if os.path.basename(problem.path).startswith(name_start(name)):
            yield f"another copy of session {name}, perhaps a later one, cannot be read: {problem}"


def _is_within(other: Packed, ours: Mapping[str, tuple[Packed, str | None]]) -> bool:
    """Whether the restored files hold all of this one."""
    if other.member not in ours:
        return other.member + COMPRESSED in ours or other.member.removesuffix(COMPRESSED) in ours
    own, path = ours[other.member]
    if other.size > own.size:
        return False
    if own.sha256 == other.sha256 or other.kind in _REWRITTEN or not (file := path and look(path)):
        return True
    return digests(chunks_of(file, lambda _: None), [other.size]).get(other.size) == other.sha256


def other_copies(task: Task, manifest: Manifest, put: PutBack) -> Iterator[tuple[str, bool]]:
    """Each that holds something more, and whether that is a shortfall."""
    paths = {packed: path for packed, path in put.targets.items() if path not in put.altered}
    ours = {packed.member: (packed, paths.get(packed)) for packed in manifest.files}
    for other in task.others:
        try:
            lacking = [packed for packed in other.manifest().files if not _is_within(packed, ours)]
        except SessionctlError:
            continue  # it was readable a moment ago, and doctor will say what is wrong with it
        talk = [packed for packed in lacking if packed.kind in (*PRIMARY_KINDS, ROWS)]
        if lacking:
            name = os.path.basename([*talk, *lacking][0].member)
            text = f"another copy of session {manifest.session.id} has more of {name}: {other.path}"
            yield text, bool(talk) and not task.by_path
