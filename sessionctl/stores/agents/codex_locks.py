"""Codex's writer locks. Whoever holds a thread's lock may change its rollouts, and nobody else."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sessionctl.model import Reason
from sessionctl.stores.agents.layout import UUID
from sessionctl.system.locks import is_locked, locked

_FOLDER = "thread-writer-locks"
_COORDINATION = ".coordination.lock"  # held while a thread's lock file is made or unlinked
_PATIENCE = 2.0  # seconds
HELD = Reason("live", "Codex holds its lock")


def held(home: str) -> list[str]:
    """The ids of the threads that are locked. A file outlives a killed writer, and is no sign."""
    folder = os.path.join(home, _FOLDER)
    return [
        name.removesuffix(".lock")
        for name in (os.listdir(folder) if os.path.isdir(folder) else ())
        if re.fullmatch(rf"{UUID}\.lock", name) and is_locked(os.path.join(folder, name))
    ]


@contextmanager
def _lock_folder(home: str) -> Iterator[str]:
    """What had to be made goes again, unless Codex has come to use it."""
    folder = os.path.join(home, _FOLDER)
    coordination = os.path.join(folder, _COORDINATION)
    had_folder, had_file = os.path.isdir(folder), os.path.exists(coordination)
    with suppress(FileExistsError):
        os.mkdir(folder)
    try:
        yield folder
    finally:
        with suppress(OSError):
            if not had_file and not held(home) and not is_locked(coordination):
                os.unlink(coordination)
            if not had_folder:
                os.rmdir(folder)


@contextmanager
def holding(home: str, thread: str) -> Iterator[None]:
    """Take a thread's lock as Codex does. Raises BlockingIOError if another process has it."""
    with _lock_folder(home) as folder, ExitStack() as lock:
        path, coordination = (os.path.join(folder, n) for n in (f"{thread}.lock", _COORDINATION))
        with locked(coordination, _PATIENCE):
            was_there = os.path.exists(path)
            lock.enter_context(locked(path))
        try:
            yield
        finally:
            with suppress(OSError), locked(coordination, _PATIENCE):
                lock.close()
                if not was_there:
                    os.unlink(path)
