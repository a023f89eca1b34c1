"""Reading transcripts of any size. A torn or foreign line is ordinary, and is passed over."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import IO, Any, TypeVar

import msgspec

from sessionctl.model import Entry
from sessionctl.model.errors import DamagedError
from sessionctl.model.units import parse_iso
from sessionctl.stores.transcripts.long_text import MAX_RECORD, PIECE, abridged, unabridged
from sessionctl.stores.transcripts.sources import lending, opened
from sessionctl.system import jsontext

T = TypeVar("T")

Record = dict[str, Any]
OBJECT = msgspec.json.Decoder(Record)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
#: A line up to this long is held whole.
_LONG_LINE = 1 << 20
_BLOCK = 1 << 16
_OPENING, _EDGE = 256, 1024


def parse(line: bytes | bytearray, decoder: "msgspec.json.Decoder[T]") -> T | None:
    try:
        return decoder.decode(line)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    # A tool's binary output can leave bad UTF-8 in a line that is otherwise whole.
    try:
        return jsontext.decode(line.decode("utf-8-sig", "replace").encode(), decoder)
    except DamagedError:
        return None


def _rest_of_line(file: IO[bytes], start: bytes) -> Iterator[bytes]:
    yield (piece := start)
    while not piece.endswith(b"\n") and (piece := file.readline(PIECE)):
        yield piece


def read_line(file: IO[bytes], path: str, offset: int) -> tuple[bytes | bytearray, int]:
    """The next line, abridged if it is long, and its length in the file."""
    line = file.readline(_LONG_LINE)
    if len(line) < _LONG_LINE:
        return line, len(line)
    return abridged(_rest_of_line(file, line), path, offset)


def _lines(path: str) -> Iterator[tuple[int, bytes | bytearray]]:
    try:
        with opened(path) as file:
            offset = 0
            while (read := read_line(file, path, offset))[1]:
                yield offset, read[0]
                offset += read[1]
    except DamagedError as error:
        raise DamagedError(f"{path}: {error}") from None


def records(path: str, decoder: "msgspec.json.Decoder[T]") -> Iterator[tuple[int, T]]:
    """(byte offset, record) for each line that decodes."""
    for offset, line in _lines(path):
        if (record := parse(line, decoder)) is not None:
            yield offset, record


def is_intact(path: str) -> bool:
    return all(line.isspace() or parse(line, OBJECT) is not None for _, line in _lines(path))


def _abridged_file(path: str) -> bytearray:
    with opened(path) as file:
        return abridged(iter(partial(file.read, PIECE), b""), path, 0)[0]


def document(path: str) -> Any:
    """A file that is one JSON value."""
    return jsontext.decode(_abridged_file(path).removeprefix(b"\xef\xbb\xbf"), jsontext.ANY)


def entries_in(data: bytes, read: Callable[[Any], Iterator[Entry]]) -> Iterator[Entry]:
    """What `read` makes of one JSON value of any length, or of None if that is damaged."""
    if len(data) < _LONG_LINE:
        yield from read(parse(data, jsontext.ANY))
        return
    name = f"value {id(data)}"
    with lending({name: lambda: io.BufferedReader(io.BytesIO(data))}):
        yield from unabridged(read(parse(_abridged_file(name), jsontext.ANY)))


def _to_line_end(file: io.BufferedReader) -> Iterator[bytes]:
    """As readline, in pieces. Past its buffer, readline goes through the bytes one by one."""
    while piece := file.peek():
        yield file.read(end := piece.find(b"\n") + 1 or len(piece))
        if piece[end - 1] == ord("\n"):
            return


def _blocks(file: io.BufferedReader) -> Iterator[bytes]:
    """Whole lines, many at a time. The offsets in their marks mean nothing."""
    size = _BLOCK
    while block := file.read(size):
        rest, size = _to_line_end(file), min(2 * size, 4 * _BLOCK)
        pieces = list(islice(rest, _LONG_LINE // _BLOCK))
        if more := next(rest, None):
            start = block.rfind(b"\n") + 1
            long_line = chain([b"".join([block[start:], *pieces]), more], rest)
            yield block[:start] + abridged(long_line, "", 0)[0]
        else:
            yield b"".join([block, *pieces])


def _last(data: bytes, marker: bytes) -> Iterator[Record]:
    start = len(data)
    while (hit := data.rfind(marker, 0, start)) >= 0:
        start = data.rfind(b"\n", 0, hit) + 1
        if record := parse(data[start : data.find(b"\n", hit) + 1 or None], OBJECT):
            yield record


def _of_kind(block: bytes, markers: Sequence[bytes], unless: bytes) -> Iterator[Record]:
    """Finding a line's end is many times faster than finding a word in it."""
    end, find = 0, block.find
    while (start := end) < len(block):
        end = find(b"\n", start) + 1 or len(block)
        if unless and find(unless, start, min(start + _OPENING, end)) >= 0:
            continue
        is_short = end - start <= 2 * _EDGE
        edges = (
            block[start:end]
            if is_short
            else block[start : start + _EDGE] + block[end - _EDGE : end]
        )
        if any(marker in edges for marker in markers) and (
            found := parse(block[start:end], OBJECT)
        ):
            yield found


class Skimmed:
    """A transcript of which only the lines that hold a marker are parsed."""

    def __init__(self, path: str) -> None:
        self.path = path
        with opened(path) as file:
            self._head = next(_blocks(file), b"")
            self._after_head = file.tell() if file.seekable() else None
        self._whole = len(self._head) < _BLOCK

    def blocks(self) -> Iterator[bytes]:
        yield self._head
        if not self._whole:
            with opened(self.path) as file:
                if self._after_head is None:
                    next(_blocks(file), None)
                else:
                    file.seek(self._after_head)
                yield from _blocks(file)

    @property
    def _first_line(self) -> bytes:
        return self._head[: self._head.find(b"\n") + 1 or None]

    def header(self) -> Record:
        return parse(self._first_line, OBJECT) or {}

    @cached_property
    def _unparsed_header(self) -> dict[str, msgspec.Raw]:
        """It may hold a whole system prompt, which takes longer to decode than to pass over."""
        return parse(self._first_line, _FIELDS) or {}

    def _ends(self, reach: int | None) -> Iterator[bytes]:
        """The last blocks may begin in the middle of a line, which then does not parse."""
        if not reach or self._after_head is None or os.path.getsize(self.path) <= 2 * reach:
            yield from self.blocks()
            return
        with opened(self.path) as file:
            for block in _blocks(file):
                yield block
                if file.tell() >= reach:
                    break
            file.seek(max(file.tell(), os.path.getsize(self.path) - reach))
            yield from _blocks(file)

    def having(self, *markers: bytes, reach: int | None = None) -> Iterator[Record]:
        """In order, read only as far as the caller goes, and only within `reach` of either end."""
        for block in self._ends(reach):
            hits = [block.find(marker) for marker in markers]
            while (hit := min((hit for hit in hits if hit >= 0), default=-1)) >= 0:
                end = block.find(b"\n", hit) + 1 or len(block)
                if record := parse(block[block.rfind(b"\n", 0, hit) + 1 : end], OBJECT):
                    yield record
                pairs = zip(markers, hits, strict=True)
                hits = [block.find(marker, end) if 0 <= at < end else at for marker, at in pairs]

    def of_kind(
        self, *markers: bytes, unless: bytes = b"", reach: int | None = None
    ) -> Iterator[Record]:
        """As `having`, for the markers of a record's kind, which stand near an end of its line.

        A line that has `unless` among its first keys is passed over.
        """
        for block in self._ends(reach):
            yield from _of_kind(block, markers, unless)

    def first_text(self, key: str, *, reach: int | None = None) -> str | None:
        found = self.having(f'"{key}"'.encode(), reach=reach)
        values = (jsontext.text_or_none(record.get(key)) for record in found)
        first = parse(bytes(self._unparsed_header.get(key, b"null")), jsontext.ANY)
        return jsontext.text_or_none(first) or next(filter(None, values), None)

    def _tails(self) -> Iterator[bytes]:
        """Ever more of the end, for the last lines may be long or undated."""
        if self._whole:
            yield self._head
        elif self.path.endswith(".zst"):
            yield b"".join(deque(self.blocks(), maxlen=2))
        else:
            with open(self.path, "rb") as file:
                end, size = file.seek(0, os.SEEK_END), _BLOCK // 4
                while size < min(4 * end, MAX_RECORD // 8):
                    file.seek(max(end - size, 0))
                    yield file.read(size)
                    size *= 4

    def newest(self, *keys: str) -> float | None:
        """The latest time at `keys` among the last few records that have one."""
        marker = f'"{keys[-1]}"'.encode()

        def newest_in(data: bytes) -> float | None:
            times = (parse_iso(jsontext.dig(record, *keys)) for record in _last(data, marker))
            return max(islice(filter(None, times), 3), default=None)

        in_tail = next(filter(None, map(newest_in, self._tails())), None)
        further = map(newest_in, self._ends(MAX_RECORD + _LONG_LINE))  # past the longest line
        return in_tail or max(filter(None, further), default=None)
