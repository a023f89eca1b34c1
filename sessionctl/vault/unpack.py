"""An archived session's files in a private folder, for as long as they are being read."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from sessionctl.model import File, Session
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.state import paths
from sessionctl.state.cache import has_room
from sessionctl.system.processes import is_running
from sessionctl.system.writing import create_private, make_folders
from sessionctl.vault import container
from sessionctl.vault.manifest import Packed


def clear_leftovers() -> None:
    """What a killed run had unpacked."""
    for name in os.listdir(paths.cache_dir()) if os.path.isdir(paths.cache_dir()) else ():
        if (owner := re.match(r"unpacked-([0-9]+)-", name)) and not is_running(int(owner[1])):
            shutil.rmtree(os.path.join(paths.cache_dir(), name))


def scratch_folder(size: int) -> tempfile.TemporaryDirectory[str]:
    """In our cache if these bytes fit: the system's temp folder is often memory."""
    with suppress(OSError):
        os.makedirs(paths.cache_dir(), 0o700, exist_ok=True)
        clear_leftovers()
    fits = os.access(paths.cache_dir(), os.W_OK) and has_room(size)
    parent = paths.cache_dir() if fits else None
    return tempfile.TemporaryDirectory(prefix=f"unpacked-{os.getpid()}-", dir=parent)


def write_below(folder: str, packed: Packed, chunks: Iterable[bytes]) -> File:
    *parents, name = packed.member.split("/")
    path = os.path.join(make_folders(folder, parents), name)
    with create_private(path) as file:
        file.writelines(chunks)
    os.utime(path, ns=(packed.mtime_ns, packed.mtime_ns))
    return File(path, packed.kind, packed.size, packed.mtime_ns)


@contextmanager
def unpacked(path: str, key: str, kinds: Collection[str] | None = None) -> Iterator[Session]:
    """The session with this key, and its files of these kinds, or all of them."""
    try:
        with container.reading(path) as contents:
            manifest = contents.manifest
            about = next((about for about in manifest.sessions if about.key == key), None)
            if about is None:
                raise DamagedError("it is not the archive that was listed")
            wanted = {p for p in manifest.files_of(key) if kinds is None or p.kind in kinds}
            scratch, files = scratch_folder(sum(packed.size for packed in wanted)), []
            for packed, chunks in contents.files() if wanted else ():
                if packed in wanted:
                    files.append(write_below(scratch.name, packed, chunks))
                    if len(files) == len(wanted):
                        break
    except DamagedError as error:
        raise SessionctlError(f"{path}: {error}") from None
    with scratch:
        yield about.as_session(tuple(files), path)
