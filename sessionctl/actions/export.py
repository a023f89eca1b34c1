"""A conversation as Markdown or JSON Lines, produced piece by piece."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec

from sessionctl.engine.sessions import Listed, needed_by, readable
from sessionctl.model import Entry, Session
from sessionctl.model.units import iso
from sessionctl.system.files import CHUNK
from sessionctl.system.jsontext import well_formed

_HEADINGS = {"tool-call": "tool call", "tool-result": "tool result", "reasoning": "reasoning"}


@contextmanager
def conversation(chosen: Listed, known: Sequence[Listed]) -> Iterator[Iterator[Entry]]:
    with ExitStack() as stack:

        def needed() -> list[Session]:
            return [stack.enter_context(readable(k.session)) for k in needed_by(chosen, known)]

        yield chosen.store.conversation(stack.enter_context(readable(chosen.session)), needed)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _sliced(text: str) -> Iterator[str]:
    """So that a 50 MB message is never copied whole."""
    return (text[start : start + CHUNK] for start in range(0, len(text), CHUNK))


def _fenced(text: str) -> Iterator[str]:
    runs = re.findall(r"```+", text) if "```" in text else []
    fence = "`" * (max(map(len, runs), default=2) + 1)
    yield f"{fence}\n"
    yield from _sliced(text)
    yield f"{fence}\n" if text.endswith("\n") else f"\n{fence}\n"


def markdown(session: Session, entries: Iterable[Entry]) -> Iterator[str]:
    """The conversation's own text is left exactly as it is."""
    yield f"# {_one_line(session.title or session.id)}\n\n"
    facts = {"Store": session.store, "Session": session.id, "Project": session.project}
    for name, value in (facts | {"Last activity": iso(session.last_activity)}).items():
        if value:
            yield f"- {name}: {_one_line(value)}\n"
    for entry in entries:
        label = _HEADINGS.get(entry.kind, entry.role)
        notes = " ".join(filter(None, [entry.tool, entry.topic, entry.ref]))
        yield f"\n## {_one_line(f'{label}: {notes}' if notes else label)}\n\n"
        if entry.kind in ("tool-call", "tool-result"):
            yield from _fenced(entry.text)
        else:
            yield from _sliced(entry.text)
            yield "\n"
        if entry.originals:
            yield "\n### Originals\n\n"
            yield from _fenced(entry.originals)


def json_lines(session: Session, entries: Iterable[Entry]) -> Iterator[bytes]:
    header = {
        "type": "session",
        "store": session.store,
        "id": session.id,
        "title": session.title,
        "project": session.project,
        "lastActivity": iso(session.last_activity),
    }
    yield msgspec.json.encode({k: text and well_formed(text) for k, text in header.items()}) + b"\n"
    for entry in entries:
        kind = "block" if entry.kind == "summary" else "message"
        yield msgspec.json.encode({"type": kind, **msgspec.to_builtins(entry)})
        yield b"\n"
