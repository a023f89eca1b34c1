"""One run at a time for whatever removes or protects sessions."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sessionctl.model.errors import BusyError
from sessionctl.state import paths
from sessionctl.system.locks import locked, locked_folder


def _take(stack: ExitStack) -> None:
    try:
        # Locking the home folder itself takes no free byte, so it works on a full disk.
        stack.enter_context(locked_folder(os.path.expanduser("~")))
    except BlockingIOError:
        raise
    except OSError:  # Windows and NFS cannot lock a folder
        os.makedirs(paths.log_dir(), 0o700, exist_ok=True)
        stack.enter_context(locked(os.path.join(paths.log_dir(), "lock")))


@contextmanager
def exclusive_run() -> Iterator[None]:
    """Raise BusyError at once if another run is inside. The kernel frees a killed run's lock."""
    with ExitStack() as stack:
        try:
            _take(stack)
        except BlockingIOError:
            message = "another sessionctl run is at work; try again when it has finished"
            raise BusyError(message) from None
        yield
