"""What a restore has to say. A shortfall means that the session is less than was asked for."""

import os
from collections.abc import Collection, Iterator, Sequence
from math import inf

from sessionctl.actions.restore.choosing import Task
from sessionctl.engine.compress import SUFFIX as COMPRESSED
from sessionctl.engine.put_back import PutBack
from sessionctl.model import DAY, PRIMARY_KINDS, ROWS, Problem
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.model.units import duration_text
from sessionctl.stores.transcripts.sources import opened
from sessionctl.vault import unpack
from sessionctl.vault.catalog import Archive
from sessionctl.vault.manifest import Manifest, Packed
from sessionctl.vault.writing import name_start


def notes(manifest: Manifest, put: PutBack, now: float) -> Iterator[str]:
    yield from put.left_out
    if put.altered:
        yield "The project's new path was written in, so the bytes differ from the archive's."
    if not (sweeps := [each for each in put.retentions if each.max_age < inf]):
        return
    sweep = min(sweeps, key=lambda each: each.max_age)
    yield f"{sweep.sweeper} deletes such files after {duration_text(sweep.max_age)}."
    if put.refreshed:
        yield "The files got today's date, so as not to go at once."
    if not sweep.by_mtime and manifest.session.last_activity + sweep.max_age <= now + DAY:
        yield (
            f"{sweep.sweeper} goes by the date inside the session, and may delete it at its "
            "next start. Turn its retention off first, or restore it again afterwards."
        )


def shortfalls(
    task: Task, manifest: Manifest, back: Collection[str], unreadable: Sequence[Problem]
) -> Iterator[str]:
    """`back` are the keys that this run has restored, this archive's among them."""
    home, name = task.home, manifest.session.id
    for about in manifest.sessions:
        for key in sorted({*about.needs} - {*about.lacks}):
            there = key in home.in_place and not home.in_place[key].orphan
            if not (there or key in back or key in home.copies):
                yield f"session {about.id} needs session {key}, which is neither there nor archived"
    for problem in () if task.by_path else unreadable:
        if os.path.basename(problem.path).startswith(name_start(name)):
            yield f"another copy of session {name}, perhaps a later one, cannot be read: {problem}"


def _name(packed: Packed) -> tuple[str, str]:
    """What stays the same when a file is compressed, or moves with its project."""
    return packed.kind, packed.path.rpartition("/")[2].removesuffix(COMPRESSED)


def _has_lines_of(path: str, other: Archive, theirs: Packed, moved: bool) -> bool:
    """A move changes the text of a transcript's lines, but not their number."""
    key = theirs.helper or other.head.session.key
    with unpack.unpacked(other.path, key, [theirs.kind]) as session:
        ending = os.path.join(*theirs.member.split("/"))
        copy = next(file.path for file in session.files if file.path.endswith(ending))
        with opened(copy) as lines, opened(path) as ours:
            return all((own := ours.readline()) and (moved or own.startswith(n)) for n in lines)


def _lacking(other: Archive, manifest: Manifest, put: PutBack) -> Iterator[Packed]:
    """The other copy's files that the restored ones do not hold in full."""
    by_member = {packed.member: packed for packed in manifest.files}
    by_name = {_name(packed): packed for packed in manifest.files}
    moved = bool(put.altered) or other.head.session.project != manifest.session.project
    for theirs in other.manifest().files:
        own = by_member.get(theirs.member) or by_name.get(_name(theirs))
        if own and own.sha256 == theirs.sha256:
            continue
        if own and own.kind == "transcript" and other.file:
            is_held = _has_lines_of(put.targets[own], other, theirs, moved)
        else:  # a record or rows are written anew at every save, so only sizes can be compared
            is_held = bool(own and (own.size >= theirs.size or own.member != theirs.member))
        if not is_held:
            yield theirs


def other_copies(task: Task, manifest: Manifest, put: PutBack) -> Iterator[tuple[str, bool]]:
    """Each that holds something more, and whether that is a shortfall."""
    another = f"another copy of session {manifest.session.id}"
    for other in task.others:
        try:
            lacking = list(_lacking(other, manifest, put))
        except (OSError, SessionctlError) as error:
            yield f"{another} could not be compared with it: {explain(error)}", False
            continue
        talk = [packed for packed in lacking if packed.kind in (*PRIMARY_KINDS, ROWS)]
        if lacking:
            name = os.path.basename([*talk, *lacking][0].member)
            yield f"{another} has more of {name}: {other.path}", bool(talk) and not task.by_path
