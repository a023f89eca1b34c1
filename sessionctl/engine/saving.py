"""Making the copies that a plan needs: ahead of the removals, on other threads, in groups."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Protocol

from sessionctl.model import ByteCount, Copy, Progress, Removal
from sessionctl.system.files import volume_of

# More threads than cores: those that wait for the disk share one commit of its journal.
_WAITING_THREADS = 6
_AHEAD, _GROUP = 256, 64
# Compressing a large source takes up to 100 MiB.
_LARGE, _LARGE_AT_ONCE = 8 << 20, 3
_CORES = os.cpu_count() or 1
_any_work, _large_work = threading.Semaphore(_CORES), threading.Semaphore(_LARGE_AT_ONCE)


class StoppedError(Exception):
    """The run was asked to stop."""


class Saver(Protocol):
    label: str  # for the progress bar
    folder: str  # on the volume that the copies go to

    def write(self, removal: Removal, tick: Callable[[int], None]) -> Copy:
        """A verified and synced copy. Called on several threads at once."""

    def commit(self, copies: Sequence[Copy]) -> None:
        """Make their names last. No original goes before this."""

    def settle(self, copy: Copy) -> None:
        """The copy is to stay, and its originals have made what room they will."""

    def withdraw(self, copy: Copy) -> None:
        """All of its originals stay after all, so whatever was written for them goes."""


@contextmanager
def computing(size: int) -> Iterator[None]:
    """A saver's turn on a core, and its share of the memory."""
    with _large_work if size > _LARGE else nullcontext(), _any_work:
        yield


def in_groups(
    removals: Sequence[Removal], saver: Saver, stopped: Callable[[], bool], progress: Progress
) -> Iterator[list[tuple[Removal, Copy | BaseException]]]:
    """In order. No more is written ahead than the disk has room for, but always one."""
    passed, total = 0, ByteCount(sum(removal.size for removal in removals))

    def tick(size: int) -> None:
        nonlocal passed
        passed += size
        if stopped():
            raise StoppedError

    def write(removal: Removal) -> Copy:
        tick(0)
        return saver.write(removal, tick)

    waiting, running = deque(removals), deque[tuple[Removal, Future[Copy]]]()
    with ThreadPoolExecutor(_CORES + _WAITING_THREADS) as pool:
        while waiting or running:
            room = volume_of(saver.folder)[2] - sum(removal.size for removal, _ in running)
            while waiting and len(running) < _AHEAD and (not running or waiting[0].size < room):
                room -= waiting[0].size
                running.append((waiting[0], pool.submit(write, waiting.popleft())))
            wait([future for _, future in islice(running, _GROUP)], timeout=0.2)
            progress(saver.label, passed, total)
            group: list[tuple[Removal, Copy | BaseException]] = []
            while running and running[0][1].done():
                removal, future = running.popleft()
                group.append((removal, future.exception() or future.result()))
            if group:
                yield group
