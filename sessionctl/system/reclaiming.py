"""Freeing a removed file's blocks on other threads.

That is most of an unlink, and it waits for the disk. Where a file can be held without opening it,
unlinking takes away only the name, and the rest happens when the hold is let go.
"""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby

from sessionctl.system import native

_THREADS, _BATCH = 8, 24  # each held file is a descriptor


def _let_go(descriptors: Sequence[int]) -> None:
    """A run of numbers is closed in one call, without the interpreter's lock."""
    for _, pairs in groupby(enumerate(sorted(descriptors)), lambda pair: pair[1] - pair[0]):
        run = [descriptor for _, descriptor in pairs]
        os.closerange(run[0], run[-1] + 1)


class Reclaimer:
    """For one thread, where files can be held. The space is free once `finish` returns."""

    def __init__(self) -> None:
        self._held: list[int] = []
        self._pool: ThreadPoolExecutor | None = None
        self._under_way: deque[Future[None]] = deque()

    def hold(self, path: str) -> None:
        """Call it just before the unlink."""
        if len(self._held) == _BATCH:
            if len(self._under_way) == _THREADS:
                self._under_way.popleft().result()
            self._pool = self._pool or ThreadPoolExecutor(_THREADS)
            batch, self._held = self._held, []
            self._under_way.append(self._pool.submit(_let_go, batch))
        if (descriptor := native.hold(path)) is not None:
            self._held.append(descriptor)

    def finish(self) -> None:
        batch, self._held = self._held, []
        _let_go(batch)
        if self._pool:
            self._pool.shutdown()
            self._pool = None
            self._under_way.clear()
