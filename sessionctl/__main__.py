"""The entry point."""

import atexit
import gc
import os
import sys

from sessionctl import import_lazily


def _leave(status: list[int]) -> None:
    """Threads and exit handlers have ended. Taking Python apart too is 5% of a repeat run."""
    if status:
        sys.stderr.flush()
        os._exit(*status)


def main() -> None:
    # Imports and scans make many objects and few cycles; looking for those would double the time.
    gc.set_threshold(500_000)
    import_lazily()
    status: list[int] = []
    atexit.register(_leave, status)  # first, so that it runs last
    from sessionctl.cli import main as cli

    status.append(cli.main())
    sys.exit(*status)


if __name__ == "__main__":
    main()
