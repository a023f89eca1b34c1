"""The part of an agent's store that reads transcripts. A reader is imported only when needed."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionctl.model import Entry, Root, Session

if TYPE_CHECKING:
    from sessionctl.stores.transcripts.reader import Reader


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
