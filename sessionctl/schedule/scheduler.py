"""What every scheduler's module offers, and what they share."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import Protocol

from msgspec import Struct

from sessionctl.model.errors import SessionctlError
from sessionctl.schedule.job import Job
from sessionctl.system import native
from sessionctl.system.writing import discard, save

_PATIENCE = 60


class Installed(Struct, frozen=True):
    scheduler: str
    line: str  # the job as one line of text
    words: Sequence[str]  # its command, and a NAME=VALUE for each variable
    files: Sequence[str] = ()
    log: str | None = None
    enabled: bool = True

    @property
    def environment(self) -> dict[str, str]:
        found = (re.fullmatch(r"([A-Z_][A-Z0-9_]*)=(.*)", word) for word in self.words)
        return {match[1]: match[2] for match in found if match}


class Scheduler(Protocol):
    def render(self, job: Job) -> str:
        """The job as text, for installing it by hand."""

    def is_available(self) -> bool: ...

    def installed(self) -> Installed | None: ...

    def install(self, job: Job) -> bool:
        """Make this our only job here. Returns whether anything changed."""

    def remove(self) -> None: ...


def run(
    name: str, *arguments: str, text: bytes = b"", check: bool = False
) -> "subprocess.CompletedProcess[bytes]":
    """A program that is missing fails with 127, as in a shell."""
    done = subprocess.CompletedProcess([name], 127, b"", b"there is no such program")
    if program := native.find_program(name):
        # Not pipes: a service that the program starts may inherit them, and never close them.
        with TemporaryFile() as out, TemporaryFile() as err:
            try:
                done.returncode = subprocess.run(
                    [program, *arguments],
                    input=text,
                    stdout=out,
                    stderr=err,
                    env=os.environ | {"LC_ALL": "C"},
                    timeout=_PATIENCE,
                ).returncode
            except subprocess.TimeoutExpired:
                raise SessionctlError(f"{name} did not answer in {_PATIENCE} s") from None
            out.seek(0)
            err.seek(0)
            done.stdout, done.stderr = out.read(), err.read()
    if check and done.returncode:
        raise failure(name, done)
    return done


def failure(name: str, done: "subprocess.CompletedProcess[bytes]") -> SessionctlError:
    said = (done.stderr or done.stdout).decode(errors="replace").strip()
    return SessionctlError(f"{name} failed: {said or f'exit status {done.returncode}'}")


def content_of(path: str) -> bytes | None:
    with suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
        return file.read()
    return None


@contextmanager
def writing(files: Mapping[str, bytes]) -> Iterator[bool]:
    """Gives whether any file changed. If the block fails, they are put back as they were."""
    before = {path: content_of(path) for path in files}
    changed = {path: old for path, old in before.items() if old != files[path]}
    try:
        for path in changed:
            save(os.path.realpath(path), files[path], durable=True)
        yield bool(changed)
    except BaseException:
        for path, old in changed.items():
            if old is None:
                discard(path)
            else:
                save(os.path.realpath(path), old)
        raise
