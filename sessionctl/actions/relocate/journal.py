"""Telling a copy that we made, and that nobody has touched since, from anything else."""

import hashlib
import os
from contextlib import suppress

from sessionctl.system.files import digest_of
from sessionctl.system.writing import discard


def _entry(path: str, digest: str) -> str:
    return hashlib.sha256(os.fsencode(path) + digest.encode()).hexdigest()


class Journal:
    """One line a copy. A line that is lost only makes its copy look like somebody else's."""

    def __init__(self, destination: str) -> None:
        self._path = os.path.join(destination, ".sessionctl-copied")
        self._entries: set[str] = set()
        with suppress(FileNotFoundError), open(self._path, errors="replace") as file:
            self._entries.update(map(str.strip, file))

    def has(self, path: str) -> bool:
        return _entry(path, digest_of(path)) in self._entries

    def add(self, path: str, digest: str) -> None:
        with open(self._path, "a") as file:
            print(_entry(path, digest), file=file)

    def drop(self) -> None:
        discard(self._path)
