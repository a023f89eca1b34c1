"""What to look for, and the excerpts where it is found."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from math import prod
from typing import Any

import regex
from msgspec import Struct

from sessionctl.model import Entry
from sessionctl.model.errors import SettingsError
from sessionctl.system import jsontext

#: The longest text or pattern. The pieces of a long message overlap by more, since case folding
#: can make three characters of one.
MAX_LENGTH = 1000
_OVERLAP = 3 * MAX_LENGTH
_PIECE = 1 << 18
_EXCERPTS = 3
_BEFORE, _AFTER = 60, 140
_MAX_REPEATS = 100_000
_PATIENCE = 2  # seconds that a pattern may spend on one piece

_SPOKEN = frozenset({"text", "summary"})
_TOOLS = frozenset({"tool-call", "tool-result"})
_PUNCTUATION_AS_SPACE = bytes(b if b > 127 or chr(b).isalnum() else 32 for b in range(256))
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++')

#: Who said it, and the text.
Passage = tuple[str, str]


class Match(Struct, frozen=True, gc=False):
    """An excerpt, in which `text[start:end]` is what was found."""

    role: str
    text: str
    start: int
    end: int


class SlowPatternError(Exception):
    """It ends the whole search, where other errors cost one session or store."""


def fold(text: str) -> str:
    """Without case, and the same however its accents were encoded."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFC", text.casefold())
    return folded.replace("i\u0307", "i").replace("\u0131", "i")  # Turkish has two kinds of i


def words(text: str) -> set[bytes]:
    """Each word of a part of a text is a part of one of the text's words."""
    return set(fold(text).encode(errors="replace").translate(_PUNCTUATION_AS_SPACE).split())


def passages(entries: Iterable[Entry], *, tools: bool = False) -> Iterator[Passage]:
    """What is searched, in pieces of bounded length."""
    kinds = _SPOKEN | _TOOLS if tools else _SPOKEN
    wanted, before = False, ""
    for entry in entries:
        if entry.kind != "continued":
            wanted, before = entry.kind in kinds and entry.role not in ("note", "system"), ""
        if wanted:
            text = f"{entry.text}\n{entry.originals}" if entry.originals else entry.text
            for start in range(0, len(text), _PIECE):
                before = before[-_OVERLAP:] + text[start : start + _PIECE]
                yield entry.role, before


def _unescaped(text: str) -> str:
    """With JSON's escapes undone, wherever they stand."""
    return _ESCAPES.sub(lambda run: jsontext.decode(f'"{run[0]}"'.encode(), jsontext.ANY), text)


def _searcher(pattern: str) -> Callable[[str], Any]:
    # It writes out each counted repeat, and one after a group multiplies those within it.
    counts = re.findall(r"(\)?)\{([0-9]+)", pattern)
    longest = max([int(count) for group, count in counts if not group], default=1)
    if prod([int(count) or 1 for group, count in counts if group]) * (longest or 1) > _MAX_REPEATS:
        raise SettingsError(f"--regex: its counted repeats pass the limit of {_MAX_REPEATS:,}")
    try:
        compiled = regex.compile(pattern, regex.IGNORECASE | regex.FULLCASE | regex.MULTILINE)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        raise SettingsError(f"--regex: {pattern!r} is not a pattern ({error})") from None
    return partial(compiled.search, timeout=_PATIENCE)


class Query:
    def __init__(self, text: str, *, regex: bool = False, tools: bool = False) -> None:
        if not text.strip():
            raise SettingsError("there is no text to search for")
        if len(text) > MAX_LENGTH:
            raise SettingsError(f"the text is longer than the limit of {MAX_LENGTH:,} characters")
        self._search = _searcher(text) if regex else None
        self.tools, self._folded = tools, fold(text)
        #: Whatever matches has all of these within its words. The likely rarest comes first.
        self.words = [] if regex else sorted(words(text), key=len, reverse=True)

    def _span(self, text: str) -> tuple[int, int] | None:
        if self._search:
            try:
                return match.span() if (match := self._search(text)) else None
            except TimeoutError:
                raise SlowPatternError from None
        folded = fold(text)
        if (start := folded.find(self._folded)) < 0:
            return None
        end = start + len(self._folded)
        if text.isascii():
            return start, end

        def folded_length(length: int) -> int:
            return len(fold(text[:length]))

        lengths = range(len(text) + 1)
        first = bisect_right(lengths, start, key=folded_length) - 1
        return first, bisect_left(lengths, end, first, key=folded_length)

    def excerpts(self, said: Iterable[Passage], but: Container[Match] = ()) -> list[Match]:
        """The first few. Pieces overlap, so the same one can come twice."""
        distinct = (match for match, _ in groupby(self._matches(said)) if match not in but)
        return list(islice(distinct, _EXCERPTS))

    def _matches(self, said: Iterable[Passage]) -> Iterator[Match]:
        for role, text in said:
            span = self._span(text)
            if not span and self.tools and "\\" in text:
                span = self._span(text := _unescaped(text))  # a call is JSON, and a result may be
            if span:
                start, end = span[0], min(span[1], span[0] + MAX_LENGTH)
                first = max(start - _BEFORE, 0)
                yield Match(role, text[first : end + _AFTER], start - first, end - first)
