"""Standard output that behaves alike on every system."""

import errno
import io
import os
import stat
import sys

from sessionctl.system import native


def prepare() -> None:
    """Make all text printable. Windows would give a pipe or a file its ANSI code page."""
    utf8 = native.NAME == "windows" and not os.environ.get("PYTHONIOENCODING")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if utf8 else None, errors="backslashreplace")


def is_closed_pipe(error: BaseException) -> bool:
    """Whether the reader of our output has left, which Windows calls an invalid argument."""
    return isinstance(error, BrokenPipeError) or (
        native.NAME == "windows"
        and isinstance(error, OSError)
        and (error.errno, error.filename) == (errno.EINVAL, None)
        and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    )


def abandon_output() -> None:
    """After a closed pipe, Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
