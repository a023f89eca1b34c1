"""What only some stores and snapshots offer. Callers ask with isinstance."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct

from sessionctl.model import Compaction, Session


class RefText(Struct, frozen=True):
    data: bytes
    note: str | None = None  # set when the text came from somewhere unusual


@runtime_checkable
class RefStore(Protocol):
    """Its sessions hold texts under refs."""

    def key_of(self, session_id: str) -> str:
        """How a session is found by its id when no readable file gives that id."""

    def find(self, session_id: str) -> Session | None:
        """A short cut to the session with exactly this id. None does not prove there is none."""

    def text(self, session: Session, ref: str) -> RefText: ...

    def export(self, session: Session, ref: str, data: bytes) -> str:
        """Write a ref's text where the store's own program would, and return the path."""


@runtime_checkable
class DetailedSnapshot(Protocol):
    def details(self, session: Session) -> Mapping[str, Any]:
        """More about one session, for `show`."""


@runtime_checkable
class ConfiguredStore(Protocol):
    """Its program has gc settings of its own, which are the last layer before our defaults."""

    def gc_settings(self) -> Mapping[str, tuple[str, object]]:
        """(source, value as written) under "older_than" and "max_tokens"."""


@runtime_checkable
class DatabaseSnapshot(Protocol):
    def forecast(self, sessions: Sequence[Session], *, collecting: bool) -> Sequence[Compaction]:
        """What a guard for these sessions would do to each database that it would write."""
