"""A conversation as Markdown or JSON Lines, produced piece by piece."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import msgspec

from sessionctl.model import Entry, Session
from sessionctl.model.units import iso
from sessionctl.stores.transcripts.long_text import CONTINUED, PIECE
from sessionctl.system.jsontext import well_formed

_HEADINGS = {"tool-call": "tool call", "tool-result": "tool result", "reasoning": "reasoning"}


def _sliced(texts: Iterable[str]) -> Iterator[str]:
    return (text[start : start + PIECE] for text in texts for start in range(0, len(text), PIECE))


def _messages(entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[str]]]:
    """Each entry, and in pieces its text with that of the entries that continue it."""
    number = 0

    def message_number(entry: Entry) -> int:
        nonlocal number
        number += entry.kind != CONTINUED
        return number

    for _, group in groupby(entries, message_number):
        first = next(group)
        yield first, _sliced(entry.text for entry in chain([first], group))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _fenced(pieces: Iterable[str]) -> Iterator[str]:
    """Where a later piece of a long text would end the fence, a longer one takes over."""
    fence, last = "", "\n"
    for piece in chain(pieces, [""]):
        joined = last[len(last.rstrip("`")) :] + piece
        runs = re.findall(r"```+", joined) if "```" in joined else []
        if len(needed := "`" * (max(map(len, runs), default=2) + 1)) > len(fence):
            yield f"\n{fence}\n{needed}\n" if fence else f"{needed}\n"
            fence = needed
        yield piece
        last = piece or last
    yield f"{fence}\n" if last.endswith("\n") else f"\n{fence}\n"


def _markdown(session: Session, entries: Iterable[Entry]) -> Iterator[str]:
    yield f"# {_one_line(session.title or session.id)}\n\n"
    facts = {"Store": session.store, "Session": session.id, "Project": session.project}
    for name, value in (facts | {"Last activity": iso(session.last_activity)}).items():
        if value:
            yield f"- {name}: {_one_line(value)}\n"
    for entry, text in _messages(entries):
        label = _HEADINGS.get(entry.kind, entry.role)
        notes = " ".join(filter(None, [entry.tool, entry.topic, entry.ref]))
        yield f"\n## {_one_line(f'{label}: {notes}' if notes else label)}\n\n"
        if entry.kind in ("tool-call", "tool-result"):
            yield from _fenced(text)
        else:
            yield from chain(text, "\n")
        if entry.originals:
            yield "\n### Originals\n\n"
            yield from _fenced(_sliced([entry.originals]))


def markdown(session: Session, entries: Iterable[Entry]) -> Iterator[bytes]:
    """The conversation's own text is left exactly as it is."""
    return (piece.encode(errors="replace") for piece in _markdown(session, entries))


def json_lines(session: Session, entries: Iterable[Entry]) -> Iterator[bytes]:
    encode = msgspec.json.encode
    header = {
        "type": "session",
        "store": session.store,
        "id": session.id,
        "title": session.title,
        "project": session.project,
        "lastActivity": iso(session.last_activity),
    }
    yield encode({key: text and well_formed(text) for key, text in header.items()}) + b"\n"
    for entry, text in _messages(entries):
        fields = {"type": "block" if entry.kind == "summary" else "message"}
        fields |= msgspec.to_builtins(entry)
        del fields["text"]
        yield encode(fields)[:-1] + b',"text":"'
        yield from (encode(piece)[1:-1] for piece in text)
        yield b'"}\n'
