"""What the readers of all agents have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import ClassVar

from msgspec.structs import replace

from sessionctl.model import Entry, Root, Session
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import jsonl
from sessionctl.stores.transcripts.long_text import unabridged
from sessionctl.stores.transcripts.spills import Spills
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system.jsontext import headline

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
#: A transcript can have millions of records. A repeat is looked for among at least this many.
_REMEMBERED = 300_000
Needed = Callable[[], Sequence[Session]]


def transcripts(session: Session) -> list[str]:
    return [file.path for file in session.files if file.kind == "transcript"]


def first_prompt(entries: Iterable[Entry]) -> str | None:
    """As a title. A bare command such as /clear, or a picture, is only the last resort."""
    fallback = None
    for entry in entries:
        if entry.role == "user" and (title := headline(entry.text.lstrip())):
            if entry.kind == "text" and (" " in title or not title.startswith("/")):
                return title
            fallback = fallback or title
    return fallback


def is_empty(prompt: str | None, path: str) -> bool:
    """A line that cannot be read may have been a prompt."""
    return prompt is None and jsonl.is_intact(path)


def once(records: Iterable[tuple[object, Iterable[Entry]]]) -> Iterator[Entry]:
    """The entries of each (id, entries), less those of a record that was appended before."""
    seen, earlier = set[int](), set[int]()
    for name, lazy in records:
        entries = list(lazy)
        if entries and name is not None:
            key = hash((str(name), *[entry.text[:1000] for entry in entries]))
            if key in seen or key in earlier:
                continue
            if len(seen) == _REMEMBERED:
                seen, earlier = set(), seen
            seen.add(key)
        yield from entries


def of_subagent(name: str, entries: Iterable[Entry]) -> Iterator[Entry]:
    """What stands as the user's there was written by the agent that started it."""
    for entry in entries:
        role = "parent" if entry.role == "user" else entry.role
        yield replace(entry, role=role, topic=entry.topic or f"sub-agent {name}")


class Reader(ABC):
    """One agent's transcripts. A subclass gives the facts and the entries of its files."""

    spills: ClassVar[Spills | None] = None

    @abstractmethod
    def facts(self, path: str) -> Facts:
        """Raises OSError or DamagedError."""

    @abstractmethod
    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        """Of the files of one session or sub-agent, with long texts abridged."""

    def history(self, session: Session, needed: Needed) -> Iterator[Entry]:
        return self.entries(transcripts(session))

    def subagents(self, session: Session, needed: Needed) -> Iterator[Entry]:
        for file in sorted(session.files, key=lambda file: (file.mtime_ns, file.path)):
            name, extension = os.path.splitext(os.path.basename(file.path))
            if file.kind == "subagent" and extension in (".jsonl", ".json") and "." not in name:
                yield from of_subagent(name.removeprefix("agent-"), self.entries([file.path]))

    def remnants(self, path: str, known: Container[str]) -> Iterable[Remnant]:
        """Of one file that fits a glob in `TranscriptStore`'s table."""
        return ()

    def dialogue(self, session: Session) -> Iterator[Entry]:
        own = self.entries(transcripts(session))
        return unabridged(chain(own, self.subagents(session, lambda: ())))

    def spill_roots(self, roots: Sequence[Root]) -> Sequence[str]:
        return [root.path for root in roots]

    def conversation(
        self, session: Session, roots: Sequence[Root], needed: Needed, *, subagents: bool = False
    ) -> Iterator[Entry]:
        entries = self.history(session, needed)
        if subagents:
            entries = chain(entries, self.subagents(session, needed))
        if self.spills:
            entries = self.spills.inlined(entries, session, self.spill_roots(roots))
        return unabridged(entries)
