"""What a store may offer to search beyond `conversation`. Callers ask with isinstance."""

from collections.abc import Container, Iterator, Sequence
from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

from sessionctl.model import Entry, Problem, Session


@runtime_checkable
class DialogueStore(Protocol):
    def dialogue(self, session: Session) -> Iterator[Entry]:
        """What the session's own transcripts hold, sub-agents included. No spill file is read."""


@runtime_checkable
class ConfidentialStore(Protocol):
    def is_confidential(self, session: Session) -> bool:
        """Whether any of it is, or may be, encrypted. Its files can be opened."""


class Remnant(Struct, frozen=True):
    """Words that are in no session. The `session` only describes them."""

    source: Literal["prompt-history", "saved-chat"]
    path: str
    session: Session
    entries: Sequence[Entry]


@runtime_checkable
class RemnantStore(Protocol):
    def remnants(self, known: Container[str]) -> Iterator[Remnant | Problem]:
        """Saved chats, and the prompts of sessions whose ids are not `known`."""
