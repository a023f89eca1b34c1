"""Sharing work that holds the GIL among the machine's cores.

A process pool adds a tenth to a first scan, outlives a killed parent and, where it cannot fork,
runs the caller's main script again. So each helper here does its work, answers once and ends.
A forked one goes on to further shares from a queue, so that no core waits for a slower one.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, takewhile
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any

from sessionctl.system import locks

_Work = Callable[[Any], object]
_Shares = Sequence[Sequence[object]]

_MAX_PROCESSES = 4
_HELPER = """
import pickle, sys
sys.path[:], job = pickle.load(sys.stdin.buffer)
import sessionctl
sessionctl.import_lazily()
work, number, share = pickle.loads(job)
pickle.dump({number: [work(item) for item in share]}, sys.stdout.buffer)
"""


@contextmanager
def _spawned(work: _Work, shares: _Shares, first: int, _: Iterable[int]) -> Iterator[IO[bytes]]:
    job = pickle.dumps((sys.path, pickle.dumps((work, first, shares[first]))))
    # -P: nothing is imported from the current folder, which may be anyone's project.
    line = [sys.executable, "-P", "-c", _HELPER]
    with Popen(line, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as helper:
        assert helper.stdin and helper.stdout
        try:
            with helper.stdin as question:
                question.write(job)
            yield helper.stdout
        finally:
            helper.kill()


if sys.platform == "linux":
    _MAX_SHARES = 256  # the queue has a byte for each

    def _cores() -> int:
        return len(os.sched_getaffinity(0))

    @contextmanager
    def _helper(
        work: _Work, shares: _Shares, first: int, queue: Iterable[int]
    ) -> Iterator[IO[bytes]]:
        (reading, writing), parent = os.pipe(), os.getpid()
        taken = takewhile(lambda _: os.getppid() == parent, chain([first], queue))
        with open(reading, "rb") as answer:
            with open(writing, "wb") as reply:
                if not (pid := os.fork()):
                    try:
                        answer.close()  # so that a killed parent does not leave us blocked
                        locks.disown()
                        pickle.dump({n: [work(item) for item in shares[n]] for n in taken}, reply)
                        reply.flush()
                    finally:
                        os._exit(0)
            try:
                yield answer
            finally:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

else:  # Windows cannot fork, and macOS's own libraries do not survive it.
    _helper, _MAX_SHARES = _spawned, 0

    def _cores() -> int:
        return os.cpu_count() or 1


@contextmanager
def _queue(numbers: range) -> Iterator[Iterator[int]]:
    """Each number goes to whichever process asks for one first."""
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as queue:
        with open(writing, "wb") as filling:
            filling.write(bytes(numbers))
        yield map(ord, iter(partial(queue.read, 1), b""))


def parallel_map[T, R](
    work: Callable[[T], R], items: Sequence[T], tick: Callable[[int, int], None], *, worth_it: bool
) -> list[R]:
    """`[work(item) for item in items]`. Shares are dealt in turn, so sort heavy items first.

    Whatever keeps a helper from starting or finishing, its share is done here, where an error can
    be reported. Off Linux that includes a `work` that cannot be pickled, such as a lambda.
    """
    count = max(min(_cores(), _MAX_PROCESSES, len(items)), 1) if worth_it else 1
    stride = max(min(len(items), _MAX_SHARES), count) if count > 1 else 1
    shares = [items[number::stride] for number in range(stride)]
    answers: dict[int, list[R]] = {}
    ticks = iter(range(0, count * len(items), count))

    def here(item: T) -> R:
        tick(min(next(ticks), len(items)), len(items))
        return work(item)

    with ExitStack() as stack:
        helpers = []
        queue: Iterable[int] = ()
        with suppress(Exception):
            if stride > count:
                queue = stack.enter_context(_queue(range(count, stride)))
            for first in range(1, count):
                helpers.append(stack.enter_context(_helper(work, shares, first, queue)))
        for number in chain([0], queue):
            answers[number] = [here(item) for item in shares[number]]
        for helper in helpers:
            with suppress(Exception):
                answers |= pickle.load(helper)
    results: list[Any] = [None] * len(items)
    for number, share in enumerate(shares):
        results[number::stride] = answers.get(number) or [here(item) for item in share]
    return results
