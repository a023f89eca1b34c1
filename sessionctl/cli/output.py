"""Where `-o` sends a command's bytes. A leading `~` is expanded, which not every shell does."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from sessionctl.cli import terminal
from sessionctl.model.errors import SettingsError
from sessionctl.system.files import lies_in
from sessionctl.system.writing import replacing


def _is_special(path: str) -> bool:
    """A device or a named pipe, which must not be replaced by a file."""
    return os.path.exists(path) and not os.path.isfile(path)


def _is_standard_output(path: str) -> bool:
    """Such as /dev/stdout, which may lead to a file that the shell is appending to."""
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    return False


def write(target: str, chunks: Iterable[bytes], protected: Iterable[str] = ()) -> None:
    """Exactly these bytes, to a file or a pipe. A terminal gets control characters escaped.

    Nothing that is `protected`, or in a folder that is, is ever overwritten.
    """
    path = os.path.expanduser(target)
    if target == "-" and sys.stdout.isatty():
        for chunk in chunks:
            sys.stdout.write(terminal.printable_lines(chunk.decode(errors="replace")))
    elif target != "-" and _is_special(path):
        with open(path, "wb") as device:
            device.writelines(chunks)
    elif target == "-" or _is_standard_output(path):
        sys.stdout.buffer.writelines(chunks)
    elif os.path.exists(path) and lies_in(path, protected):
        raise SettingsError(f"{path} holds session data, so -o will not overwrite it")
    else:
        with replacing(os.path.realpath(path)) as file:
            file.writelines(chunks)


def print_path(path: str) -> None:
    write("-", [os.fsencode(os.path.abspath(os.path.expanduser(path))) + b"\n"])


def is_writable(target: str) -> bool:
    path = os.path.expanduser(target)
    place = path if _is_special(path) else os.path.dirname(os.path.realpath(path))
    return not os.path.isdir(path) and os.access(place, os.W_OK)
