"""The entry point."""

import gc
import sys

from sessionctl import import_lazily


def main() -> None:
    # Imports and scans make many objects and few cycles; looking for those would double the time.
    gc.set_threshold(500_000)
    import_lazily()
    from sessionctl.cli import main as cli

    status = cli.main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
