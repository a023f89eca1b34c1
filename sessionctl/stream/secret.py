"""Keeping the API key out of a record. Servers quote a key that they reject, escaped or cut."""

import base64
import html
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

MASK = "[key]"
#: This many of the key's letters and digits in a row count as a piece of it.
_PIECE = 5
#: A shorter key is a placeholder such as "ollama", which an answer may well contain.
_REAL_KEY = 20

# One character as JSON, a URL or HTML may write it, however many times it was escaped.
_CHARACTER = re.compile(
    r"(?:\\{1,16}(?:u00|x)|%(?:25){0,4}|&(?:amp;){0,4}#x0{0,4})(?P<hex>[0-9a-f]{2})"
    r"|&(?:amp;){0,4}(?P<entity>#[0-9]{1,7}|[a-z]{2,16});"
    r"|\\{1,16}[nrt]"
    r"|(?P<plain>.)",
    re.I | re.S,
)


def _letters(text: str) -> tuple[str, list[tuple[int, int]]]:
    """The letters and digits that the text stands for, and where it has each."""
    letters, spans = [], []
    for match in _CHARACTER.finditer(text):
        if match["hex"]:
            letter = chr(int(match["hex"], 16))
        else:
            letter = html.unescape(f"&{match['entity']};") if match["entity"] else match["plain"]
        if letter and letter.isascii() and letter.isalnum():
            letters.append(letter.lower())
            spans.append(match.span())
    return "".join(letters), spans


def _pieces(key: str) -> Iterator[str]:
    data = key.encode()
    encoded = [data.hex(), *(base64.b64encode(data[skip:]).decode() for skip in range(3))]
    for form in (key, *encoded):
        letters = _letters(form)[0]
        size = min(_PIECE, len(letters)) if form is key else 2 * _PIECE
        yield from (letters[at : at + size] for at in range(len(letters) - size + 1) if size)


def _spans(text: str, key: str) -> Iterator[tuple[int, int]]:
    letters, places = _letters(text)
    pieces = set(_pieces(key))
    for size in set(map(len, pieces)):
        for at in range(len(letters) - size + 1):
            if letters[at : at + size] in pieces:
                yield places[at][0], places[at + size - 1][1]
    # Too short for a piece: its start where the text was cut, and its end after a server's stars.
    starts = "|".join(re.escape(key[:size]) for size in range(2, 2 * _PIECE))
    rest = rf"{re.escape(key)}|\b(?:{starts})(?=[*…]|\.\.|\Z)|(?<=[*.…]){re.escape(key[-4:])}\b"
    yield from (match.span() for match in re.finditer(rest, text))


def masked(text: str, key: str) -> str:
    """An error message without any piece of the key."""
    hidden = {at for start, end in _spans(text, key) for at in range(start, end)}
    runs = groupby(range(len(text)), hidden.__contains__)
    return "".join(MASK if is_key else "".join(text[at] for at in run) for is_key, run in runs)


def without_key(value: Any, key: str) -> Any:
    """Output is the user's data, so only the whole of a real key is taken out of it."""
    if len(key) < _REAL_KEY:
        return value
    if isinstance(value, dict):
        return {name.replace(key, MASK): without_key(item, key) for name, item in value.items()}
    if isinstance(value, list):
        return [without_key(item, key) for item in value]
    if isinstance(value, str):
        return value.replace(key, MASK).replace(key.replace("/", "\\/"), MASK)
    return value
