"""Which archives exist.

They lie in our data folder, one folder a store. For one written elsewhere, a pointer file there
holds its path and manifest, so that it is still listed while its volume is away.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from sessionctl.model import Problem, Session
from sessionctl.model.errors import DamagedError, SessionctlError, attempt
from sessionctl.state import paths
from sessionctl.state.cache import FactCache
from sessionctl.system.files import walk
from sessionctl.system.processes import is_running
from sessionctl.system.writing import create_private, discard, make_folders, save
from sessionctl.vault import manifest as manifests
from sessionctl.vault.manifest import Manifest

SUFFIX = ".tar.zst"
_POINTER = ".pointer"


class Archive(Struct, frozen=True):
    path: str
    manifest: Manifest


class _Head(Struct, frozen=True, array_like=True, tag=True):
    path: bytes
    manifest: bytes


def _folder(store: str) -> str:
    return os.path.join(paths.archives_dir(), store)


def _pointer_to(archive: Archive) -> str:
    return os.path.join(
        _folder(archive.manifest.session.store), os.path.basename(archive.path) + _POINTER
    )


def _read_head(path: str) -> _Head:
    if path.endswith(_POINTER):
        with open(path, "rb") as file:
            target, _, text = file.read(manifests.MAX_BYTES).partition(b"\n")
        try:
            return _Head(os.fsencode(json.loads(target)), manifests.encode(manifests.decode(text)))
        except (ValueError, TypeError) as error:
            raise DamagedError(f"not a pointer to an archive ({error})") from None
    from sessionctl.vault import container

    with container.reading(path) as contents:
        return _Head(os.fsencode(path), manifests.encode(contents.manifest))


def _as_archive(head: _Head) -> Archive:
    return Archive(os.fsdecode(head.path), manifests.decode(head.manifest))


def at(path: str) -> Archive:
    head = attempt(_read_head, os.path.abspath(path))
    if isinstance(head, Problem):
        raise SessionctlError(str(head))
    return _as_archive(head)


def archives(store: str) -> tuple[list[Archive], list[Problem]]:
    """Oldest first, and the files that could not be read."""
    problems: list[Problem] = []
    listing = next(walk(_folder(store), problems), None)
    if not listing:
        return [], problems
    named = [(name, status) for name, status in listing.files if name.endswith((SUFFIX, _POINTER))]
    files = [listing.file(name, status, "archive") for name, status in named]
    heads = FactCache(store).read("archives", files, _read_head, _Head)
    problems += [head for head in heads if isinstance(head, Problem)]
    found = [_as_archive(head) for head in heads if isinstance(head, _Head)]
    ours = [archive for archive in found if archive.manifest.session.store == store]
    return sorted(ours, key=lambda archive: archive.manifest.created_at), problems


def needs_pointers(store: str, folder: str) -> bool:
    return os.path.realpath(folder) != os.path.realpath(_folder(store))


def point_to(archive: Archive) -> None:
    if not os.path.exists(pointer := _pointer_to(archive)):
        text = manifests.encode(archive.manifest)
        save(pointer, json.dumps(archive.path).encode(), b"\n", text, durable=True)


def forget(archive: Archive) -> None:
    """Remove the archive and any pointer to it."""
    discard(archive.path)
    discard(_pointer_to(archive))


def _clear_leftovers() -> None:
    """What a killed export had unpacked."""
    import shutil

    for name in os.listdir(paths.cache_dir()):
        if (owner := re.match(r"unpacked-([0-9]+)-", name)) and not is_running(int(owner[1])):
            shutil.rmtree(os.path.join(paths.cache_dir(), name))


@contextmanager
def unpacked(archive_path: str, kinds: frozenset[str]) -> Iterator[Session]:
    """The archived session, with its files of these kinds in a private folder for the while."""
    import tempfile

    from sessionctl.vault import container

    # Not the system's temp folder, which is often memory: a transcript can be gigabytes.
    with suppress(OSError):
        os.makedirs(paths.cache_dir(), 0o700, exist_ok=True)
        _clear_leftovers()
    parent = paths.cache_dir() if os.access(paths.cache_dir(), os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=f"unpacked-{os.getpid()}-", dir=parent) as scratch:
        try:
            with container.reading(archive_path) as contents:
                for packed, chunks in contents.files():
                    if packed.kind in kinds:
                        *folders, name = packed.member.split("/")
                        path = os.path.join(make_folders(scratch, folders), name)
                        with create_private(path) as file:
                            file.writelines(chunks)
                        os.utime(path, ns=(packed.mtime_ns, packed.mtime_ns))
        except DamagedError as error:
            raise SessionctlError(f"{archive_path}: {error}") from None
        yield contents.manifest.as_session(archive_path, scratch)
