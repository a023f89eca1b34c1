"""One file of the index: blocks of text, then a table of them. It is only ever replaced whole.

A block is the distinct words of up to a megabyte of one session, and then that text, compressed.
Most blocks are ruled out by their words, and never decompressed.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import msgspec
from msgspec import Struct

from sessionctl import __version__
from sessionctl.actions.search.query import Passage, words
from sessionctl.model.errors import DamagedError
from sessionctl.system.writing import discard

#: Tells one state of one copy of a session from every other.
Mark = int | str

_BLOCK = 1 << 20
_FOOTER = struct.Struct("<II")  # the table's length and checksum
_SEED = zlib.crc32(f"sessionctl {__version__} search".encode())


class Block(Struct, frozen=True, array_like=True, gc=False):
    offset: int
    words_length: int
    words_checksum: int
    text_length: int
    text_checksum: int


class Indexed(Struct, frozen=True, array_like=True, gc=False):
    """The text of a session, and the marks of each copy that is known to hold just that text."""

    key: str
    marks: tuple[Mark, ...]
    blocks: tuple[Block, ...] | None  # None if it has to be read afresh each time


_TABLE = msgspec.msgpack.Decoder(list[Indexed])
_PASSAGES = msgspec.msgpack.Decoder(list[Passage])


class Shard:
    """An open shard. Reading a block raises OSError or DamagedError."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file
        try:
            end = file.seek(0, os.SEEK_END) - _FOOTER.size if file else -1
            length, checksum = _FOOTER.unpack(self._read(end, _FOOTER.size))
            self.table = _TABLE.decode(self._read(end - length, length, checksum))
        except (OSError, DamagedError, msgspec.DecodeError, struct.error):
            self.table = []

    def _read(self, offset: int, length: int, checksum: int | None = None) -> bytes:
        if not self._file or offset < 0:
            raise DamagedError("the index is cut short")
        self._file.seek(offset)
        data = self._file.read(length)
        if checksum not in (None, zlib.crc32(data, _SEED)):
            raise DamagedError("the index does not match its checksum")
        return data

    def raw(self, blocks: Iterable[Block]) -> Iterator[tuple[bytes, bytes]]:
        return ((self._words(block), self._text(block)) for block in blocks)

    def _words(self, block: Block) -> bytes:
        return self._read(block.offset, block.words_length, block.words_checksum)

    def _text(self, block: Block) -> bytes:
        return self._read(block.offset + block.words_length, block.text_length, block.text_checksum)

    def having(self, blocks: Iterable[Block], wanted: Sequence[bytes]) -> list[Block]:
        """Those with each of the wanted words, or parts of words."""
        return [block for block in blocks if all(map(self._words(block).__contains__, wanted))]

    def passages(self, blocks: Iterable[Block]) -> Iterator[Passage]:
        import zstandard

        for block in blocks:
            yield from _PASSAGES.decode(zstandard.decompress(self._text(block)))


@contextmanager
def reading(path: str) -> Iterator[Shard]:
    """A shard that is missing or damaged is an empty one."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "rb", buffering=0))
        except OSError:
            file = None
        yield Shard(file)


def by_mark(table: Iterable[Indexed]) -> dict[tuple[str, Mark], Indexed]:
    return {(indexed.key, mark): indexed for indexed in table for mark in indexed.marks}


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


def packed(said: Iterable[Passage]) -> Iterator[tuple[bytes, bytes]]:
    """The words and the text of each block."""
    import zstandard

    for batch in _batches(said):
        distinct = set().union(*[words(text) for _, text in batch])
        yield b" ".join(distinct), zstandard.compress(msgspec.msgpack.encode(batch), 1)


def write_block(file: BinaryIO, distinct: bytes, text: bytes) -> Block:
    offset = file.tell()
    file.writelines((distinct, text))
    return Block(
        offset, len(distinct), zlib.crc32(distinct, _SEED), len(text), zlib.crc32(text, _SEED)
    )


def write_table(file: BinaryIO, table: Sequence[Indexed]) -> None:
    data = msgspec.msgpack.encode(table)
    file.writelines((data, _FOOTER.pack(len(data), zlib.crc32(data, _SEED))))
