"""The part of an agent's store that reads transcripts. A reader is imported only when needed."""

import glob
import os
from collections.abc import Callable, Container, Iterator, Sequence
from importlib import import_module
from itertools import product
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionctl.model import Entry, Problem, Root, Session
from sessionctl.model.errors import attempt
from sessionctl.stores.searchable import Remnant

if TYPE_CHECKING:
    from sessionctl.stores.transcripts.reader import Reader

#: Globs, below a root, for prompt histories and saved chats.
_REMNANTS = {
    "claude": ["history.jsonl"],
    "codex": ["history.jsonl"],
    "copilot": ["command-history-state.json"],
    "gemini": ["tmp/*/logs.json", "tmp/*/checkpoint-*.json"],
    "qwen": ["tmp/*/logs.json"],
}


class Facts(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """What a transcript says of itself."""

    title: str | None = None
    project: str | None = None
    newest: float | None = None
    id: str | None = None  # where the file's name does not give it
    needs: tuple[str, ...] = ()  # the rollout that a Codex file goes on from
    helper_of: str | None = None
    empty: bool = False  # known to hold no typed prompt


class TranscriptStore:
    """Reads with the `READER` of the module here that has the store's name."""

    name: str
    roots: Sequence[Root]

    @property
    def _reader(self) -> "Reader":
        reader: Reader = import_module(f"{__package__}.{self.name}").READER
        return reader

    def read_facts(self, path: str) -> Facts:
        """Raises OSError or DamagedError."""
        return self._reader.facts(path)

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        return self._reader.conversation(session, self.roots, needed, subagents=subagents)

    def dialogue(self, session: Session) -> Iterator[Entry]:
        return self._reader.dialogue(session)

    def remnants(self, known: Container[str]) -> "Iterator[Remnant | Problem]":
        def read(path: str) -> "list[Remnant]":
            return list(self._reader.remnants(path, known))

        for root, pattern in product(self.roots, _REMNANTS.get(self.name, ())):
            paths = glob.glob(os.path.join(glob.escape(root.path), *pattern.split("/")))
            for path in filter(os.path.isfile, paths):
                found = attempt(read, path)
                yield from [found] if isinstance(found, Problem) else found
