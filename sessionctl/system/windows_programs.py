"""Finding and starting other programs on Windows, where many are .cmd files."""

import signal
import subprocess
import sys

assert sys.platform == "win32"

import errno
import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

from sessionctl.model.errors import SessionctlError


def find_program(name: str) -> str | None:
    """Unlike shutil.which, never in the current folder, where a project could plant one."""
    endings = ("",) if os.path.splitext(name)[1] else (".exe", ".com", ".cmd", ".bat")
    folders = filter(os.path.isabs, (folder.strip('"') for folder in os.get_exec_path()))
    places = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    return next(filter(os.path.isfile, places), None)


def _batch_line(words: Sequence[str]) -> str:
    """Only cmd.exe runs npm's shims, and inside its quotes all is text but what is refused here."""
    whole = " ".join(words)
    if any(character in whole for character in '"%\r\n'):
        raise SessionctlError(
            f"a .cmd file cannot be given a quote, a % or a line break: {whole!r}"
        )
    # The program behind the shim would take a last backslash for an escape of the quote.
    quoted = (word + "\\" * (len(word) - len(word.rstrip("\\"))) for word in words)
    return 'cmd.exe /d /v:off /s /c ""' + '" "'.join(quoted) + '""'


def replace_process(
    arguments: Sequence[str], folder: str, environment: Mapping[str, str]
) -> NoReturn:
    """Windows has no exec that a shell would wait for, so this waits and passes the status on."""
    program = find_program(arguments[0])
    if not program:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), arguments[0])
    line = subprocess.list2cmdline([program, *arguments[1:]])
    if program.lower().endswith((".cmd", ".bat")):
        line = _batch_line([program, *arguments[1:]])
        program = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the program
    sys.exit(subprocess.call(line, executable=program, cwd=folder, env=environment))
