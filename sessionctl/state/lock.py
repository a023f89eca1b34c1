"""One run at a time for whatever removes or protects sessions."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sessionctl.model.errors import BusyError
from sessionctl.state import paths

_BUSY = "another sessionctl run is at work; try again when it has finished"
_held: list[int] = []


def _release() -> None:
    while _held:
        os.close(_held.pop())


if sys.platform != "win32":
    # A reading helper must not keep the lock alive after its parent was killed.
    os.register_at_fork(after_in_child=_release)


def _lock_home() -> bool:
    """Lock the home folder itself. That takes no free byte, so it works on a full disk."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        _held.append(os.open(os.path.expanduser("~"), os.O_RDONLY))
        fcntl.flock(_held[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if _held:
            os.close(_held.pop())
        if isinstance(error, BlockingIOError):
            raise BusyError(_BUSY) from None
        return False  # NFS cannot lock a folder
    return True


@contextmanager
def exclusive_run() -> Iterator[None]:
    """Raise BusyError at once if another run is inside. The kernel frees a killed run's lock."""
    with ExitStack() as stack:
        if _lock_home():
            stack.callback(_release)
        else:
            from filelock import FileLock, Timeout

            os.makedirs(paths.log_dir(), 0o700, exist_ok=True)
            try:
                stack.enter_context(FileLock(os.path.join(paths.log_dir(), "lock"), timeout=0))
            except Timeout:
                raise BusyError(_BUSY) from None
        yield
