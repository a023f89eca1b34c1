"""Whole-file locks, as flock and Rust's File::lock take them. They end with their process."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sessionctl.system import native

_POLL = 0.01
_held: set[int] = set()


def is_locked(path: str) -> bool:
    """Whether anyone holds a lock on it, shared or not. A missing file has none.

    Where that cannot be told, it counts as locked.
    """
    try:
        # NFS grants an exclusive lock only to a writer.
        descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
        try:
            return not native.try_lock(descriptor)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True


@contextmanager
def _holding(path: str, flags: int, patience: float) -> Iterator[None]:
    descriptor = os.open(path, flags, 0o600)
    _held.add(descriptor)
    try:
        deadline = time.monotonic() + patience
        while not native.try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise BlockingIOError(errno.EAGAIN, "another process has locked it", path)
            time.sleep(_POLL)
        yield
    finally:
        _held.remove(descriptor)
        os.close(descriptor)


def locked(path: str, patience: float = 0) -> AbstractContextManager[None]:
    """Hold the lock, making the file if need be. BlockingIOError after `patience` seconds."""
    return _holding(path, os.O_RDWR | os.O_CREAT, patience)


def locked_folder(path: str) -> AbstractContextManager[None]:
    """BlockingIOError if it is taken, and another OSError where folders cannot be locked."""
    return _holding(path, os.O_RDONLY, 0)


def disown() -> None:
    """For a forked helper, which must not keep a lock alive after its parent was killed."""
    while _held:
        os.close(_held.pop())
