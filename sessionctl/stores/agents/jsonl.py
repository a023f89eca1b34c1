"""Reading transcripts of any size. A torn or foreign line is ordinary, and is passed over."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, TypeVar

import msgspec

from sessionctl.model.errors import DamagedError
from sessionctl.model.units import parse_iso
from sessionctl.system import jsontext
from sessionctl.system.files import CHUNK

T = TypeVar("T")

#: Half of what Node can hold in one string. The longest lines seen are a fifth of this.
MAX_LINE = 256 << 20
#: How much of each end of a transcript is searched for its title, project and times.
WINDOW = 1 << 20

Record = dict[str, Any]
OBJECT = msgspec.json.Decoder(Record)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    with open(path, "rb") as file:
        if not path.endswith(".zst"):
            yield file
            return
        import zstandard

        try:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield io.BufferedReader(stream, CHUNK)
        except zstandard.ZstdError as error:
            raise DamagedError(str(error)) from None


def parse(line: bytes, decoder: "msgspec.json.Decoder[T]") -> T | None:
    try:
        return jsontext.decode(line.removeprefix(b"\xef\xbb\xbf"), decoder)
    except DamagedError as error:
        if error.code != "encoding":
            return None
    # A tool's binary output can leave bad UTF-8 in a line that is otherwise whole.
    try:
        return jsontext.decode(line.decode(errors="replace").encode(), decoder)
    except DamagedError:
        return None


def records(
    path: str, decoder: "msgspec.json.Decoder[T]", start: int = 0
) -> Iterator[tuple[int, T]]:
    """(byte offset, record) for each line that decodes."""
    try:
        with opened(path) as file:
            offset = file.seek(start) if start else 0
            while line := file.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE:
                    raise DamagedError(f"a line is longer than the limit of {MAX_LINE:,} bytes")
                record, at, offset = parse(line, decoder), offset, offset + len(line)
                del line  # it can be 50 MB, and the consumer has yet to make its own copy
                if record is not None:
                    yield at, record
    except DamagedError as error:
        raise DamagedError(f"{path}: {error}") from None


def merged(
    paths: Sequence[str], decoder: "msgspec.json.Decoder[T]", identity: Callable[[T], object]
) -> Iterator[T]:
    """The records of a session's files in turn, less those that an earlier file already had."""
    earlier: set[str] = set()
    for path in paths:
        current = set()
        for _, record in records(path, decoder):
            name = str(identity(record) or "")
            if name and len(paths) > 1:
                current.add(name)
            if name not in earlier:
                yield record
        earlier |= current


def _skim(data: bytes, start: int, end: int) -> Record | None:
    """The record on one line. Of a line longer than the window, only the small fields."""
    if end - start <= WINDOW:
        return parse(data[start:end], OBJECT)
    fields = (parse(data[start:end], _FIELDS) or {}).items()
    return {key: parse(bytes(raw), jsontext.ANY) for key, raw in fields if len(raw) <= WINDOW}


def _first(data: bytes, marker: bytes) -> Iterator[Record]:
    end = 0
    while (hit := data.find(marker, end)) >= 0:
        end = data.find(b"\n", hit) + 1 or len(data)
        if record := _skim(data, data.rfind(b"\n", 0, hit) + 1, end):
            yield record


def _last(data: bytes, marker: bytes) -> Iterator[Record]:
    start = len(data)
    while (hit := data.rfind(marker, 0, start)) >= 0:
        start = data.rfind(b"\n", 0, hit) + 1
        if record := _skim(data, start, data.find(b"\n", hit) + 1 or len(data)):
            yield record


class Ends:
    """The start and the end of a transcript, which is all that listing it takes."""

    def __init__(self, path: str) -> None:
        self._path = path
        with opened(path) as file:
            self._head = self._tail = file.read(2 * WINDOW)
            self._whole = len(self._head) < 2 * WINDOW
        if not self._whole:
            self._tail = self._read_tail(WINDOW)

    def _read_tail(self, size: int) -> bytes:
        with opened(self._path) as file:
            if not self._path.endswith(".zst"):
                file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
                return file.read(size)
            before = last = b""
            while chunk := file.read(size):
                before, last = last, chunk
            return before + last

    def header(self) -> Record:
        return parse(self._head[: self._head.find(b"\n") + 1 or None], OBJECT) or {}

    def first(self, marker: bytes) -> Iterator[Record]:
        """Records whose line contains `marker`, from the start."""
        yield from _first(self._head, marker)
        if not self._whole:
            yield from _first(self._tail, marker)

    def last(self, marker: bytes) -> Iterator[Record]:
        """The same, from the end."""
        yield from _last(self._tail, marker)
        if not self._whole:
            yield from _last(self._head, marker)

    def first_text(self, key: str) -> str | None:
        values = (jsontext.text_or_none(r.get(key)) for r in self.first(f'"{key}"'.encode()))
        return next(filter(None, values), None)

    def newest(self, *keys: str) -> float | None:
        """The latest time at `keys` among the last few records that have one."""
        tail, size, marker = self._tail, WINDOW, f'"{keys[-1]}"'.encode()
        while True:
            times = (parse_iso(jsontext.dig(record, *keys)) for record in _last(tail, marker))
            newest = max(islice(filter(None, times), 3), default=None)
            if newest or self._whole or len(tail) < size or size >= MAX_LINE:
                return newest
            size *= 4  # the last line is longer than the window
            tail = self._read_tail(size)
