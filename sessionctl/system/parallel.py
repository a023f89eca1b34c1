"""Sharing work that holds the GIL among the machine's cores.

A process pool adds a tenth to a first scan, outlives a killed parent and, where it cannot fork,
runs the caller's main script again. So each helper here gets one share, answers once and ends.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any, TypeVar

from sessionctl.system import locks

T = TypeVar("T")
R = TypeVar("R")

_MAX_PROCESSES = 4
_HELPER = """
import pickle, sys
sys.path[:], job = pickle.load(sys.stdin.buffer)
import sessionctl
sessionctl.import_lazily()
work, share = pickle.loads(job)
pickle.dump([work(item) for item in share], sys.stdout.buffer)
"""


@contextmanager
def _spawned(work: Callable[[Any], object], share: Sequence[object]) -> Iterator[IO[bytes]]:
    job = pickle.dumps((sys.path, pickle.dumps((work, share))))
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

    def _cores() -> int:
        return len(os.sched_getaffinity(0))

    @contextmanager
    def _helper(work: Callable[[Any], object], share: Sequence[object]) -> Iterator[IO[bytes]]:
        reading, writing = os.pipe()
        with open(reading, "rb") as answer:
            with open(writing, "wb") as reply:
                if not (pid := os.fork()):
                    try:
                        answer.close()  # so that a killed parent does not leave us blocked
                        locks.disown()
                        pickle.dump([work(item) for item in share], reply)
                        reply.flush()
                    finally:
                        os._exit(0)
            try:
                yield answer
            finally:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

else:  # Windows cannot fork, and macOS's own libraries do not survive it.
    _helper = _spawned

    def _cores() -> int:
        return os.cpu_count() or 1


def _answer_of(helper: IO[bytes] | None) -> Any:
    with suppress(Exception):
        return helper and pickle.load(helper)
    return None


def parallel_map[T, R](
    work: Callable[[T], R], items: Sequence[T], tick: Callable[[int, int], None], *, worth_it: bool
) -> list[R]:
    """`[work(item) for item in items]`. Shares are dealt in turn, so sort heavy items first.

    Whatever keeps a helper from starting or finishing, its share is done here, where an error can
    be reported. Off Linux that includes a `work` that cannot be pickled, such as a lambda.
    """
    count = max(min(_cores(), _MAX_PROCESSES, len(items)), 1) if worth_it else 1
    with ExitStack() as stack:
        helpers = {}
        for index in range(1, count):
            with suppress(Exception):
                helpers[index] = stack.enter_context(_helper(work, items[index::count]))
        results: list[Any] = [None] * len(items)
        for index in range(count):
            if helpers and (answer := _answer_of(helpers.get(index))):
                results[index::count] = answer
                continue
            for done, at in enumerate(range(index, len(items), count)):
                tick(done * count, len(items))
                results[at] = work(items[at])
        return results
