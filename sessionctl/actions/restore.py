"""Putting an archive's files back: never over another file, and never outside the store."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from sessionctl.model import DAY, PRIMARY_KINDS, Policy, Progress, Retention
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.model.units import counted, duration_text
from sessionctl.stores.protocol import Store
from sessionctl.system.files import digest_of, look
from sessionctl.system.writing import (
    PARTIAL,
    create_private,
    discard,
    flush_to_disk,
    make_folders,
    publish,
    sync_folder,
)
from sessionctl.vault import catalog, container
from sessionctl.vault.catalog import Archive
from sessionctl.vault.manifest import Packed, Placed

# A retention this long is how people turn a sweep off.
_NEVER = 3650 * DAY


class Restored(Struct, frozen=True):
    archive: Archive
    paths: Sequence[str]
    bytes: int  # written now; files already in place are not counted
    refreshed: int  # files given the present time in place of their own
    archive_kept: bool
    notes: Sequence[str]


def _root_of(store: Store, placed: Placed) -> str:
    root = next((root for root in store.roots if root.name == placed.root), None)
    if root is None:
        raise DamagedError(
            f"it needs the {placed.root!r} root of {store.title}, which is not set up"
        )
    if not store.accepts(root.name, placed.path, folder=not isinstance(placed, Packed)):
        raise DamagedError(f"{placed.member} is not a place where {store.title} keeps a session")
    return root.path


def _target(store: Store, placed: Placed) -> str:
    return os.path.join(_root_of(store, placed), *placed.path.split("/"))


def _partial(target: str) -> str:
    """The same on every run, so that the next one replaces what a killed one left."""
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}{PARTIAL}")


def _missing(targets: dict[Packed, str]) -> dict[Packed, str]:
    """The files to write. One that is already there is fine only if it is the very same."""
    present = {packed: path for packed, path in targets.items() if os.path.lexists(path)}
    for packed, path in present.items():
        if not look(path) or digest_of(path) != packed.sha256:
            raise SessionctlError(
                f"{path} exists and differs from the archived file, so nothing was restored. "
                "Move it aside, then restore again."
            )
    return {packed: path for packed, path in targets.items() if packed not in present}


def _threats(store: Store, archive: Archive, policy: Policy) -> dict[Packed, Retention]:
    session = archive.manifest.as_session(archive.path)
    threats = {
        packed: store.retention(session, packed.kind, policy) for packed in archive.manifest.files
    }
    return {packed: t for packed, t in threats.items() if t and (t.max_age < _NEVER or t.by_count)}


def _write(
    store: Store,
    archive: Archive,
    missing: dict[Packed, str],
    fresh: set[Packed],
    progress: Progress,
) -> None:
    total, done = sum(packed.size for packed in archive.manifest.files), 0

    def tick(size: int) -> None:
        nonlocal done
        done += size
        progress("Restoring", done, total)

    with container.reading(archive.path, tick) as contents:
        if contents.manifest != archive.manifest:
            raise DamagedError("it is not the archive that was listed")
        for packed, chunks in contents.files():
            make_folders(_root_of(store, packed), packed.path.split("/")[:-1])
            if packed in missing:
                partial = _partial(missing[packed])
                with create_private(partial) as file:
                    file.writelines(chunks)
                    file.flush()
                    os.chmod(partial, packed.mode & 0o777)
                    if packed not in fresh:
                        os.utime(partial, ns=(packed.mtime_ns, packed.mtime_ns))
                    flush_to_disk(file)
    # Every hash has matched. A record appears after its companions, and the winner first.
    backwards = list(reversed(missing))
    for packed in sorted(backwards, key=lambda packed: packed.kind in PRIMARY_KINDS):
        publish(_partial(missing[packed]), missing[packed])


def _notes(threats: dict[Packed, Retention], refreshed: int, overdue: bool) -> list[str]:
    if not threats:
        return []
    retention = min(threats.values(), key=lambda retention: retention.max_age)
    sweep = f"{retention.sweeper} deletes such files after {duration_text(retention.max_age)}"
    notes = [f"The archive was kept, because {sweep}."]
    if refreshed:
        notes.append(f"{counted(refreshed, 'file')} got today's date, so as not to go at once.")
    if overdue and not retention.by_mtime:
        notes.append(
            f"{retention.sweeper} goes by the date inside the session, and may delete it at its next "
            "start. Turn its retention off first; sessionctl doctor says how."
        )
    return notes


def restore(
    store: Store, archive: Archive, policy: Policy, progress: Progress, *, keep: bool
) -> Restored:
    manifest, threats = archive.manifest, _threats(store, archive, policy)
    try:
        targets = {packed: _target(store, packed) for packed in manifest.files}
        folders = {folder: _target(store, folder) for folder in manifest.folders}
        missing = _missing(targets)
        soon = policy.now + DAY
        due = {p for p, t in threats.items() if t.by_mtime and p.mtime_ns / 1e9 + t.max_age <= soon}
        try:
            _write(store, archive, missing, due, progress)
        finally:
            for path in targets.values():
                with suppress(OSError):
                    discard(_partial(path))
    except DamagedError as error:
        raise SessionctlError(f"{archive.path}: {error}") from None
    for folder, path in reversed(folders.items()):
        make_folders(_root_of(store, folder), folder.path.split("/"))
        os.chmod(path, folder.mode & 0o777)
        if not due:
            os.utime(path, ns=(folder.mtime_ns, folder.mtime_ns))
    for path in _folders_above(store, targets):
        sync_folder(path)
    if not keep and not threats:
        catalog.forget(archive)
    refreshed = len(due & missing.keys())
    overdue = any(manifest.session.last_activity + t.max_age <= soon for t in threats.values())
    written = sum(packed.size for packed in missing)
    notes = _notes(threats, refreshed, overdue)
    return Restored(
        archive, list(targets.values()), written, refreshed, keep or bool(threats), notes
    )


def _folders_above(store: Store, targets: dict[Packed, str]) -> set[str]:
    """Each must be on disk before the archive, the only other copy, is dropped."""
    found = set()
    for packed in targets:
        parts = packed.path.split("/")
        found |= {os.path.join(_root_of(store, packed), *parts[:n]) for n in range(len(parts))}
    return found
