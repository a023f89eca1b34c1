"""Where `-o` sends a command's bytes."""

import os
import sys
from collections.abc import Iterable

from sessionctl.cli import terminal
from sessionctl.system.writing import replacing


def write(target: str, chunks: Iterable[bytes]) -> None:
    """Exactly these bytes, to a file or a pipe. A terminal gets control characters escaped."""
    if target == "-" and sys.stdout.isatty():
        for chunk in chunks:
            sys.stdout.write(terminal.printable_lines(chunk.decode(errors="replace")))
    elif target == "-":
        sys.stdout.buffer.writelines(chunks)
    elif os.path.exists(target) and not os.path.isfile(target):
        # A device or a named pipe, which must not be replaced by a file.
        with open(target, "wb") as device:
            device.writelines(chunks)
    else:
        with replacing(os.path.realpath(target)) as file:
            file.writelines(chunks)


def print_path(path: str) -> None:
    write("-", [os.fsencode(os.path.abspath(path)) + b"\n"])


def is_writable(target: str) -> bool:
    special = os.path.exists(target) and not os.path.isfile(target)
    place = target if special else os.path.dirname(os.path.realpath(target))
    return not os.path.isdir(target) and os.access(place, os.W_OK)
