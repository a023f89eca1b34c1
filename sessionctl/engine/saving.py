"""Making the copies that a plan needs: ahead of the removals, on other threads, in groups."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import islice
from typing import Protocol

from sessionctl.engine.run import NOT_REACHED, Run
from sessionctl.engine.unlink import CHANGED
from sessionctl.model import (
    ByteCount,
    Copy,
    Kept,
    Outcome,
    Plan,
    Problem,
    Progress,
    Reason,
    Removal,
)
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.system.files import volume_of
from sessionctl.vault.container import SMALL
from sessionctl.vault.writing import ChangedError

_CORES = min(os.cpu_count() or 1, 6)  # more would wait for the interpreter, and take memory
# Compressing a large source takes up to 100 MiB.
_large_work = threading.Semaphore(3)
# A group's syncs are under way together, and so share the disk's writes.
_SYNCING = 8
_AHEAD, _GROUP = 96, 48  # each is an open file until it is synced
_NOT_SAVED = Reason("failed", "no copy of it could be made")


class _StoppedError(Exception):
    """The run was asked to stop."""


#: Asked once the files are synced.
Made = Callable[[], Copy]


class Saver(Protocol):
    label: str  # for the progress bar
    folder: str  # on the volume that the copies go to

    def write(self, removal: Removal, tick: Callable[[int], None], syncs: ExitStack) -> Made:
        """Write and verify a copy. Called on several threads at once.

        Each file is left open in `syncs`, whose end syncs it and gives it its name.
        """

    def commit(self, copies: Sequence[Copy]) -> None:
        """Make their names last. No original goes before this."""

    def settle(self, copy: Copy) -> None:
        """The copy is to stay, and its originals have made what room they will."""

    def withdraw(self, copy: Copy) -> None:
        """All of its originals stay after all, so whatever was written for them goes."""


def memory_for(size: int) -> AbstractContextManager[object]:
    """A saver's share of the memory, while it packs this many bytes."""
    return _large_work if size > SMALL else nullcontext()


#: A copy that is verified, and its files that are not yet synced.
_Written = tuple[Made, ExitStack]


def _synced(written: Future[_Written]) -> Copy | BaseException:
    try:
        made, syncs = written.result()
        syncs.close()
        return made()
    except BaseException as error:
        return error


def _in_groups(
    removals: Sequence[Removal], saver: Saver, stopped: Callable[[], bool], progress: Progress
) -> Iterator[list[tuple[Removal, Copy | BaseException]]]:
    """In order. No more is written ahead than the disk has room for, but always one."""
    passed, total = 0, ByteCount(sum(removal.size for removal in removals))

    def tick(size: int) -> None:
        nonlocal passed
        passed += size
        if stopped():
            raise _StoppedError

    def write(removal: Removal) -> _Written:
        with ExitStack() as syncs:
            tick(0)
            return saver.write(removal, tick, syncs), syncs.pop_all()

    waiting, running = deque(removals), deque[tuple[Removal, Future[_Written]]]()
    with ThreadPoolExecutor(_SYNCING) as syncing, ThreadPoolExecutor(_CORES) as writers:
        while waiting or running:
            room = volume_of(saver.folder)[2] - sum(removal.size for removal, _ in running)
            while waiting and len(running) < _AHEAD and (not running or waiting[0].size < room):
                room -= waiting[0].size
                running.append((waiting[0], writers.submit(write, waiting.popleft())))
            wait([future for _, future in islice(running, _GROUP)], timeout=0.2)
            progress(saver.label, passed, total)
            group = []
            while running and running[0][1].done():
                group.append(running.popleft())
            if group:
                copies = syncing.map(_synced, [future for _, future in group])
                yield [(removal, copy) for (removal, _), copy in zip(group, copies, strict=True)]


def _account_for(error: BaseException, removal: Removal, home: str, outcome: Outcome) -> None:
    if isinstance(error, _StoppedError | ChangedError):
        why = NOT_REACHED if isinstance(error, _StoppedError) else CHANGED
    elif isinstance(error, OSError | SessionctlError | MemoryError):
        files = removal.sessions[0].files if removal.sessions else removal.files
        outcome.failed.append(Problem(files[-1].path if files else home, explain(error)))
        why = _NOT_SAVED
    else:
        raise error
    outcome.kept += [Kept(session, why) for session in removal.sessions]


def committed(
    plan: Plan, saver: Saver, run: Run, outcome: Outcome
) -> Iterator[list[tuple[Removal, Copy]]]:
    """Groups of copies that are verified and on disk. The others are entered in `outcome`."""
    for group in _in_groups(plan.removals, saver, run.stopped, run.progress):
        made = [(removal, copy) for removal, copy in group if isinstance(copy, Copy)]
        failures = [(removal, error) for removal, error in group if not isinstance(error, Copy)]
        try:
            saver.commit([copy for _, copy in made])
        except OSError as error:
            made, failures = [], [*failures, *((removal, error) for removal, _ in made)]
        for removal, failure in failures:
            _account_for(failure, removal, plan.home, outcome)
        yield made
