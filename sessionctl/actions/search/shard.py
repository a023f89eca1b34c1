"""One file of the index: blocks, pages, then a table of them. It is only ever replaced whole.

A block is up to a megabyte of one session's text, compressed. A page has a line for each of
several blocks, with its distinct words. Those rule out most blocks, which are then never read.
"""

import os
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import msgspec
import zstandard
from msgspec import Struct

from sessionctl import __version__
from sessionctl.actions.search.query import Passage, words
from sessionctl.model.errors import DamagedError
from sessionctl.system.writing import discard

#: Tells one state of one copy of a session from every other.
Mark = int | str
#: The number of a session's first block, and of the one after its last.
Blocks = tuple[int, int]

_BLOCK = 1 << 20
# A larger page would be read into fresh memory, which takes longer than searching it.
_PAGE = 1 << 16
_FOOTER = struct.Struct("<II")  # the table's length and checksum
_SEED = zlib.crc32(f"sessionctl {__version__} search".encode())


class Indexed(Struct, frozen=True, array_like=True, gc=False):
    """The text of a session, and the marks of each copy that is known to hold just that text."""

    key: str
    marks: tuple[Mark, ...]
    blocks: Blocks | None  # None if it has to be read afresh each time
    size: int = 0  # the bytes that the blocks were read from


class _Span(Struct, frozen=True, array_like=True, gc=False):
    offset: int
    length: int
    checksum: int | None = None


class _Table(Struct, array_like=True):
    sessions: list[Indexed] = []
    blocks: list[_Span] = []
    pages: list[tuple[int, _Span]] = []  # each after the number of its first block


_TABLE = msgspec.msgpack.Decoder(_Table)
_PASSAGES = msgspec.msgpack.Decoder(list[Passage])


class Shard:
    """An open shard. Its methods raise OSError or DamagedError."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file
        self._page: tuple[_Span | None, list[bytes]] = None, []
        try:
            end = file.seek(0, os.SEEK_END) - _FOOTER.size if file else -1
            length, checksum = _FOOTER.unpack(self._read(_Span(end, _FOOTER.size)))
            self._table = _TABLE.decode(self._read(_Span(end - length, length, checksum)))
        except (OSError, DamagedError, msgspec.DecodeError, struct.error):
            self._table = _Table()
        self.sessions = self._table.sessions

    def _read(self, span: _Span) -> bytes:
        if not self._file or span.offset < 0:
            raise DamagedError("the index is cut short")
        self._file.seek(span.offset)
        data = self._file.read(span.length)
        if span.checksum not in (None, zlib.crc32(data, _SEED)):
            raise DamagedError("the index does not match its checksum")
        return data

    def _lines(self, page: _Span) -> list[bytes]:
        if page is not self._page[0]:
            self._page = page, self._read(page).split(b"\n")
        return self._page[1]

    def having(self, wanted: Sequence[bytes]) -> set[int]:
        """The blocks with each of the wanted words, or parts of words."""
        found = set()
        for first, page in self._table.pages:
            data = self._read(page)
            if all(word in data for word in wanted):
                lines = enumerate(data.split(b"\n"), first)
                found.update([n for n, line in lines if all(word in line for word in wanted)])
        return found

    def passages(self, numbers: Iterable[int]) -> Iterator[Passage]:
        for number in numbers:
            text = zstandard.decompress(self._read(self._table.blocks[number]))
            yield from _PASSAGES.decode(text)

    def packed(self, blocks: Blocks) -> Iterator[tuple[bytes, bytes]]:
        """As `pack` gave them."""
        pages = self._table.pages
        for number in range(*blocks):
            first, page = pages[bisect_right(pages, number, key=lambda each: each[0]) - 1]
            yield self._lines(page)[number - first], self._read(self._table.blocks[number])


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._table = file, _Table()
        self._lines: list[bytes] = []  # of the page to come
        self._page_size = 0

    @property
    def size(self) -> int:
        return self._file.tell() + self._page_size

    def _write(self, data: bytes) -> _Span:
        span = _Span(self._file.tell(), len(data), zlib.crc32(data, _SEED))
        self._file.write(data)
        return span

    def _end_page(self) -> None:
        if self._lines:
            first = len(self._table.blocks) - len(self._lines)
            self._table.pages.append((first, self._write(b"\n".join(self._lines))))
            self._lines, self._page_size = [], 0

    def add(self, packed: Iterable[tuple[bytes, bytes]]) -> Blocks:
        """If `packed` raises, nothing of it stays."""
        table, lines, page_size = self._table, self._lines[:], self._page_size
        offset, first, pages = self._file.tell(), len(table.blocks), len(table.pages)
        try:
            for distinct, text in packed:
                table.blocks.append(self._write(text))
                self._lines.append(distinct)
                self._page_size += len(distinct)
                if self._page_size >= _PAGE:
                    self._end_page()
        except Exception:
            self._file.truncate(self._file.seek(offset))
            del table.blocks[first:], table.pages[pages:]
            self._lines, self._page_size = lines, page_size
            raise
        return first, len(table.blocks)

    def finish(self, sessions: list[Indexed]) -> None:
        self._end_page()
        self._table.sessions = sessions
        span = self._write(msgspec.msgpack.encode(self._table))
        self._file.write(_FOOTER.pack(span.length, span.checksum))


@contextmanager
def reading(path: str) -> Iterator[Shard]:
    """A shard that is missing or damaged is an empty one."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "rb", buffering=0))
        except OSError:
            file = None
        yield Shard(file)


def by_mark(sessions: Iterable[Indexed]) -> dict[tuple[str, Mark], Indexed]:
    return {(indexed.key, mark): indexed for indexed in sessions for mark in indexed.marks}


def drop(path: str) -> None:
    with suppress(OSError):
        discard(path)


def _batches(said: Iterable[Passage]) -> Iterator[list[Passage]]:
    batch, size = [], 0
    for passage in said:
        batch.append(passage)
        if (size := size + len(passage[1])) >= _BLOCK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def pack(said: Iterable[Passage]) -> Iterator[tuple[bytes, bytes]]:
    """The words and the text of each block."""
    for batch in _batches(said):
        distinct = set().union(*[words(text) for _, text in batch])
        yield b" ".join(distinct), zstandard.compress(msgspec.msgpack.encode(batch), 1)
