"""Texts too long to hold. One emoji makes Python store 50 MB of text in 200 MB.

The middle of a long JSON string stays in its file, and a mark stands for it. Readers work on
the abridged text, and `unabridged` puts the middle back, piece by piece, as the last step.
"""

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Raw
from msgspec.structs import replace

from sessionctl.model import Entry
from sessionctl.model.errors import DamagedError
from sessionctl.stores.transcripts.sources import opened
from sessionctl.system import jsontext

#: The kind of an entry whose text goes on from that of the entry before it.
CONTINUED = "continued"
PIECE = 1 << 18
#: The most that one record may hold, not counting the middles of its long strings.
MAX_RECORD = 256 << 20

_SECRET = os.urandom(16).hex()  # so that no transcript can forge a mark
# The line break is escaped again where a reader has turned the value back into JSON.
_MARK = re.compile(rf"{_SECRET}(\n|\\n)([0-9]+),([0-9]+),([0-9a-f]+);")
_UNFINISHED = re.compile(
    rb"(?:\\u[dD][89abAB]..)?(?:\\(?:u.{0,3})?)?\Z|[\xc0-\xff][\x80-\xbf]{0,3}\Z", re.S
)


def _aligned(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, never cut within a character or an escape."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        plain = data.replace(b"\\\\", b"__") if b"\\" in data[-12:] else data
        unfinished = _UNFINISHED.search(plain, max(len(data) - 12, 0))
        cut = unfinished.start() if unfinished else len(data)
        yield data[:cut]
        rest = data[cut:]
    yield rest


def _unescaped_quotes(piece: bytes) -> int:
    if (first := piece.find(b'"')) < 0:
        return 0
    if b"\\" not in piece:
        return piece.count(b'"', first, piece.rfind(b'"') + 1)
    plain = piece.replace(b"\\\\", b"")
    return plain.count(b'"') - plain.count(b'\\"')


def abridged(chunks: Iterable[bytes], path: str, offset: int) -> tuple[bytearray, int]:
    """The JSON text that starts at `offset`, and how long it is in the file."""
    kept, position, in_string = bytearray(), offset, False
    inner: list[int] = []  # where each of the latest pieces that lie within one string starts
    last = b""
    for piece in _aligned(chunks):
        quotes = _unescaped_quotes(piece)
        if in_string and not quotes and piece:
            if inner:
                last = piece
            else:
                kept += piece
            inner.append(position)
        else:
            if len(inner) > 2:
                place = f"{inner[1]},{inner[-1]},{os.fsencode(path).hex()}"
                kept += f"{_SECRET}\\n{place};".encode()
            kept += last + piece
            inner, last, in_string = [], b"", in_string != bool(quotes % 2)
        position += len(piece)
        if len(kept) > MAX_RECORD:
            raise DamagedError(f"a record is longer than the limit of {MAX_RECORD:,} bytes")
    return kept, position - offset


def _span(path: str, start: int, end: int) -> Iterator[bytes]:
    with opened(path) as file:
        position = file.seek(start) if file.seekable() else 0
        while position < end:
            chunk = file.read(min(PIECE, (start if position < start else end) - position))
            if not chunk:
                raise DamagedError(f"{path} was cut short while it was being read")
            if position >= start:
                yield chunk
            position += len(chunk)


def _unescaped(piece: bytes) -> str:
    text: str = jsontext.decode(b'"%s"' % piece.decode(errors="replace").encode(), jsontext.ANY)
    return text


def pieces_of(string: Raw) -> Iterator[str]:
    """The text of a JSON string that is already in memory."""
    inner = memoryview(string)[1:-1]
    chunks = (bytes(inner[start : start + PIECE]) for start in range(0, len(inner), PIECE))
    return map(_unescaped, _aligned(chunks))


def _pieces(text: str) -> Iterator[str]:
    position = 0
    for mark in _MARK.finditer(text):
        yield text[position : mark.start()]
        position = mark.end()
        path = os.fsdecode(bytes.fromhex(mark[4]))
        pieces = _aligned(_span(path, int(mark[2]), int(mark[3])))
        yield from (
            _unescaped(p) if mark[1] == "\n" else p.decode(errors="replace") for p in pieces
        )
    yield text[position:]


def in_pieces(entry: Entry, pieces: Iterator[str]) -> Iterator[Entry]:
    """The entry with another text, of any length."""
    yield replace(entry, text=next(pieces, ""))
    for piece in filter(None, pieces):
        yield Entry(entry.role, CONTINUED, piece)


def unabridged(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if len(entry.text) > PIECE and _SECRET in entry.text:
            yield from in_pieces(entry, _pieces(entry.text))
        else:
            yield entry
