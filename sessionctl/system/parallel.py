"""Sharing work that holds the GIL among the machine's cores."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from sessionctl.system import locks

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
R = TypeVar("R")

_MAX_PROCESSES = 4


def _serve(
    work: Callable[[T], R], share: Sequence[T], reader: "Connection", writer: "Connection"
) -> None:
    # With no reading end left here, a killed parent ends us too instead of leaving us blocked.
    reader.close()
    locks.disown()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever goes wrong happens again, and is reported, when the parent redoes this share.
    with suppress(Exception):
        writer.send([work(item) for item in share])


def parallel_map(
    work: Callable[[T], R], items: Sequence[T], tick: Callable[[int, int], None], *, worth_it: bool
) -> list[R]:
    """`[work(item) for item in items]`. Shares are dealt in turn, so sort heavy items first.

    Only on Linux: elsewhere a fork is unsafe, and a fresh interpreter costs more than it saves.
    """
    count = 1
    if worth_it and sys.platform == "linux":
        count = min(len(os.sched_getaffinity(0)), _MAX_PROCESSES, len(items)) or 1
    helpers = []
    try:
        for index in range(1, count):
            from multiprocessing import get_context

            context = get_context("fork")
            reader, writer = context.Pipe(duplex=False)
            process = context.Process(
                target=_serve, args=(work, items[index::count], reader, writer)
            )
            with writer, suppress(OSError):
                process.start()
            helpers.append((process, reader))
        own, mine = items[::count], []
        for done, item in enumerate(own):
            tick(done * count, len(items))
            mine.append(work(item))
        results = (mine * count)[: len(items)]
        results[::count] = mine
        for index, (_, reader) in enumerate(helpers, 1):
            try:
                results[index::count] = reader.recv()
            except (EOFError, OSError):
                results[index::count] = [work(item) for item in items[index::count]]
        return results
    finally:
        for process, reader in helpers:
            reader.close()
            if process.pid:
                process.kill()
                process.join()
