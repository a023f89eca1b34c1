"""What reading each file taught us, kept so that the next run need not read it again.

Nothing depends on the cache: when it is missing, stale, corrupt or unwritable, files are read.
"""

import hmac
import os
import time
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sessionctl import __version__
from sessionctl.model import File, Problem, Progress, no_progress
from sessionctl.model.errors import attempt
from sessionctl.state import paths
from sessionctl.system.files import require_local, volume_of
from sessionctl.system.parallel import parallel_map
from sessionctl.system.writing import PARTIAL, discard, save

T = TypeVar("T")

MAX_BYTES = 64 << 20
# A file can change again within one tick of its volume's clock and keep the same times.
SETTLED_NS = 2_000_000_000
# Opening and parsing even the smallest file costs as much as reading this many bytes.
_BYTES_PER_FILE = 50_000
_WORTH_A_FORK = 20_000_000
_NONCE = 12
_RESERVE = 100_000_000
_LAYOUT = f"sessionctl {__version__} facts".encode()

_Identity = tuple[int, int, int, int, int]


def _identity(file: File) -> _Identity:
    return file.size, file.mtime_ns, file.ctime_ns, file.inode, file.device


class FactCache:
    """One file of facts per topic. With a secret, each is encrypted under a key made from it."""

    def __init__(self, store: str, secret: bytes | None = None, *, home: str = "") -> None:
        self._store = f"{store}-{zlib.crc32(os.fsencode(home)):08x}" if home else store
        self._secret = secret
        self._topics: dict[str, dict[str, tuple[_Identity, Any]]] = {}

    def read(
        self,
        topic: str,
        files: Sequence[File],
        reader: Callable[[str], T],
        fact: type[T],
        progress: Progress = no_progress,
    ) -> list[T | Problem]:
        """The facts of each file, in order. `fact` is a tagged, array-like struct."""
        known = self._load(topic, fact) if files else {}
        entries, unread = {}, []
        for file in files:
            entry = known.get(file.path)
            if entry and entry[0] == _identity(file):
                entries[file.path] = entry
            else:
                unread.append(file)
        hits = len(entries)
        settled = time.time_ns() - SETTLED_NS
        fresh = _read_all(unread, reader, progress)
        for file in unread:
            found = fresh[file.path]
            passing = isinstance(found, Problem) and found.code == "inaccessible"
            if file.ctime_ns < settled and not passing:
                entries[file.path] = _identity(file), found
        self._topics[topic] = entries
        if not files:
            with suppress(OSError):
                os.unlink(self._path(topic))
        elif not hits == len(entries) == len(known):
            self._save(topic)
        return [fresh[f.path] if f.path in fresh else entries[f.path][1] for f in files]

    def forget(self, paths: Collection[str]) -> None:
        """Drop what is known of removed files, so that their titles do not outlive them."""
        for topic, entries in self._topics.items():
            if gone := entries.keys() & paths:
                self._topics[topic] = {p: entry for p, entry in entries.items() if p not in gone}
                self._save(topic)

    def _path(self, topic: str, *, plain: bool = False) -> str:
        # Separate files, so that a run without the key leaves the sealed facts alone.
        name = f"{self._store}-{topic}.{'facts' if plain or not self._secret else 'sealed'}"
        return os.path.join(paths.cache_dir(), name)

    def _cipher(self, secret: bytes) -> Any:
        return AESGCM(hmac.digest(secret, _LAYOUT, "sha256"))

    def _load(self, topic: str, fact: Any) -> dict[str, tuple[_Identity, Any]]:
        try:
            with open(self._path(topic), "rb") as file:
                check, body = file.read(4), file.read(MAX_BYTES)
            if check != _checksum(body):
                return {}
            if self._secret:
                body = self._cipher(self._secret).decrypt(body[:_NONCE], body[_NONCE:], None)
            return msgspec.msgpack.decode(body, type=dict[str, tuple[_Identity, fact | Problem]])
        except Exception:  # whatever is wrong with it, a cache is only ever a miss
            return {}

    def _save(self, topic: str) -> None:
        with suppress(OSError, UnicodeError, OverflowError):
            body = msgspec.msgpack.encode(self._topics[topic])
            if self._secret:
                discard(self._path(topic, plain=True))  # its files may be encrypted by now
                nonce = os.urandom(_NONCE)
                body = nonce + self._cipher(self._secret).encrypt(nonce, body, None)
            if len(body) <= MAX_BYTES and has_room(len(body)):
                save(self._path(topic), _checksum(body), body)
            else:
                discard(self._path(topic))  # it may name what has been removed since


def has_room(size: int) -> bool:
    """A cache must not take the last bytes of a disk, which the user's agents need more."""
    _, total, free = volume_of(paths.cache_dir())
    return free - size > min(_RESERVE, total // 10)


def erase() -> None:
    """Drop every fact, such as the titles of sessions that are to leave no trace."""
    with suppress(FileNotFoundError):
        for name in os.listdir(paths.cache_dir()):
            if name.endswith((".facts", ".sealed", PARTIAL)):
                discard(os.path.join(paths.cache_dir(), name))


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(_LAYOUT)).to_bytes(4)


def _read_one[T](reader: Callable[[str], T], file: File) -> T | Problem:
    def read_if_local(path: str) -> T:
        require_local(file)
        return reader(path)

    return attempt(read_if_local, file.path)


def _read_all[T](
    files: Sequence[File], reader: Callable[[str], T], progress: Progress
) -> dict[str, T | Problem]:
    heavy_first = sorted(files, key=lambda file: -file.size)
    effort = sum(file.size for file in files) + len(files) * _BYTES_PER_FILE
    facts = parallel_map(
        partial(_read_one, reader),
        heavy_first,
        lambda done, total: progress("Reading", done, total),
        worth_it=effort > _WORTH_A_FORK,
    )
    return {file.path: found for file, found in zip(heavy_first, facts, strict=True)}
