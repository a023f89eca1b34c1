"""Where a transcript's bytes come from: a file, plain or compressed, or a stream in its name."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import cast

import zstandard

from sessionctl.model.errors import DamagedError

Opener = Callable[[], AbstractContextManager[io.BufferedReader]]

_BUFFER = 1 << 16
_lent: dict[str, Opener] = {}


@contextmanager
def lending(streams: Mapping[str, Opener]) -> Iterator[None]:
    """For the while, these paths are read from streams: an archive needs no room to be read."""
    _lent.update(streams)
    try:
        yield
    finally:
        for path in streams:
            _lent.pop(path, None)


def lent_bytes(path: str) -> bytes | None:
    """For a reader that needs the whole. None for a real file."""
    if path not in _lent:
        return None
    with _lent[path]() as stream:
        return stream.read()


@contextmanager
def opened(path: str) -> Iterator[io.BufferedReader]:
    """The bytes as the agent wrote them. They may be readable only from start to end."""
    with _lent[path]() if path in _lent else open(path, "rb", buffering=_BUFFER) as file:
        if not path.endswith(".zst"):
            yield cast(io.BufferedReader, file)
            return
        try:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield io.BufferedReader(stream, _BUFFER)
        except zstandard.ZstdError as error:
            raise DamagedError(str(error)) from None
