"""Writing one archive: write, sync, read back, and only then give it its name."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from sessionctl.model import File
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.system.files import CHUNK, look, require_local
from sessionctl.system.names import portable_name
from sessionctl.system.writing import (
    PARTIAL,
    create_private,
    discard,
    flush_to_disk,
    publish,
    sync_folder,
)
from sessionctl.vault import container
from sessionctl.vault.catalog import SUFFIX
from sessionctl.vault.manifest import Manifest


class ChangedError(SessionctlError):
    """A source is no longer what the scan saw."""


def name_start(session_id: str) -> str:
    """How the names of a session's archives begin."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", session_id)[:60].lstrip("-")
    return f"{portable_name(readable or '_')}."


def chunks_of(file: File, tick: container.Tick) -> Iterator[bytes]:
    """As many bytes as the scan saw. What an agent has appended since is left out."""
    require_local(file)
    left = file.size
    try:
        with open(file.path, "rb", buffering=0) as source:
            while left and (chunk := source.read(min(left, CHUNK))):
                left -= len(chunk)
                tick(len(chunk))
                yield chunk
    except FileNotFoundError:
        left = 1
    if left:
        raise ChangedError(file.path)


@contextmanager
def creating(path: str) -> Iterator[BinaryIO]:
    """A private file, which is synced and takes this name only if the block ends well."""
    partial = f"{path}{PARTIAL}"
    try:
        with create_private(partial) as file:
            yield file
            flush_to_disk(file)
        publish(partial, path)
    except BaseException as error:
        with suppress(OSError):
            discard(partial)
        if isinstance(error, DamagedError):
            message = f"{path} failed its check, so nothing was removed: {error}"
            raise SessionctlError(message) from None
        if isinstance(error, OSError):
            error.filename = error.filename or path
        raise


def new_path(folder: str, manifest: Manifest) -> str:
    when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(manifest.created_at))
    return os.path.join(
        folder, f"{name_start(manifest.session.id)}{when}-{os.urandom(3).hex()}{SUFFIX}"
    )


def write_verified(
    file: BinaryIO, manifest: Manifest, sources: Iterable[Iterable[bytes]], tick: container.Tick
) -> None:
    container.write(file, manifest, sources)
    file.flush()
    if container.verify(file.name, lambda _: tick(0)) != manifest:
        raise DamagedError("its manifest did not read back as written")


def written(path: str, kind: str) -> File:
    if not (file := look(path, kind)):
        raise SessionctlError(f"{path} was removed as soon as it was written")
    return file


def prepare_folder(folder: str) -> None:
    """Make it, and clear what killed runs left half written. The caller holds the lock."""
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    for entry in list(os.scandir(folder)):
        if entry.name.endswith(PARTIAL):
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else discard)(entry.path)
    for parent in (os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))):
        with suppress(PermissionError):
            sync_folder(parent)
