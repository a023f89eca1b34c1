"""Writing files so that a reader, or a kill, sees all of one or none of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import BinaryIO

from sessionctl.model.errors import SessionctlError
from sessionctl.system import native
from sessionctl.system.files import is_real_folder

PARTIAL = ".sessionctl-partial"
_serial = count()


def create_private(path: str) -> BinaryIO:
    """A new file of mode 0600. Whatever a killed run left under that name is replaced."""
    if os.path.lexists(path):  # cheaper than an unlink, which locks the folder
        discard(path)
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def unlink(path: str) -> None:
    """Remove a file, even a read-only one, or a link, but never what the link leads to."""
    native.unlink(path)


def discard(path: str) -> None:
    with suppress(FileNotFoundError):
        unlink(path)


def flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    native.sync_file(file.fileno())


def sync_folder(path: str) -> None:
    """Make the names in a folder last."""
    native.sync_folder(path)


@contextmanager
def replacing(path: str, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Write a private file that takes the place of `path` only if the block ends well."""
    folder = os.path.dirname(path)
    partial = os.path.join(folder, f".{os.getpid()}-{next(_serial)}{PARTIAL}")
    try:
        with create_private(partial) as file:
            yield file
            if durable:
                flush_to_disk(file)
        native.replace(partial, path)
    except BaseException as error:
        with suppress(OSError):
            unlink(partial)
        if isinstance(error, OSError) and error.filename in (None, partial):
            error.filename = path
        raise
    if durable:
        sync_folder(folder)


def save(path: str, *parts: bytes, durable: bool = False) -> None:
    """Replace one of our own files, making its private folder if need be."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with replacing(path, durable=durable) as file:
        file.writelines(parts)


def publish(partial: str, path: str) -> None:
    """Give a finished file its name, and raise FileExistsError rather than overwrite."""
    native.rename_new(partial, path)


def make_folders(root: str, parts: list[str]) -> str:
    """Make `root/parts...`, refusing to pass through a link below the root."""
    os.makedirs(root, 0o700, exist_ok=True)
    path = root
    for part in parts:
        path = os.path.join(path, part)
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        if not is_real_folder(os.lstat(path)):
            raise SessionctlError(f"{path} is not a real folder, and links are never followed")
    return path
