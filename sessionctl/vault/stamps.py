"""Telling that a copy is up to date without reading any of its sources."""

import hashlib
import os
from collections.abc import Iterable, Mapping

from sessionctl.model import Session
from sessionctl.state import known
from sessionctl.vault.catalog import Archive


def stamp_of(family: Iterable[Session]) -> str:
    facts = [
        (
            session.key,
            sorted([(file.size, file.mtime_ns, file.ctime_ns) for file in session.files]),
            session.row_bytes is not None and (session.row_bytes, session.last_activity),
        )
        for session in family
    ]
    return hashlib.blake2b(ascii(sorted(facts)).encode(), digest_size=12).hexdigest()


class Stamps:
    """A restore gives files new times. Once they were found equal again, that is remembered."""

    def __init__(self, store: str) -> None:
        self._topic = f"stamps-{store}"
        self._later = known.recall(self._topic, str)

    def is_current(self, archive: Archive, family: Iterable[Session]) -> bool:
        later = self._later.get(os.path.basename(archive.path))
        is_copy = archive.head.purpose != "trash"
        return is_copy and stamp_of(family) in (archive.head.stamp, later)

    def renew(self, stamps: Mapping[str, str]) -> None:
        """By the archive's path."""
        before = self._later
        self._later = before | {os.path.basename(path): stamp for path, stamp in stamps.items()}
        known.remember(self._topic, self._later, before)
