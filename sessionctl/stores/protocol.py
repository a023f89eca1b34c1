"""What the rest of sessionctl may ask of a store."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct

from sessionctl.model import (
    Belongings,
    Compaction,
    Entry,
    Inventory,
    Keep,
    Policy,
    Problem,
    Progress,
    Root,
    Session,
    Survey,
    Threat,
)


class RefText(Struct, frozen=True):
    data: bytes
    note: str | None = None  # set when the text came from somewhere unusual


class Keeper(Protocol):
    """A store's say in a sweep. It may object up to the last moment, and it owns any rows."""

    def transaction(self) -> AbstractContextManager[None]:
        """Rows dropped inside all go when the block ends, or none do."""

    def objection(self, session: Session) -> Keep | None:
        """What has happened since the scan that should save this session."""

    def drop_rows(self, session: Session) -> None: ...

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Compaction | None, Problem | None]:
        """Give freed space back and let go of everything. `removed` holds paths."""


class RefStore(Protocol):
    """The part of a store whose sessions hold texts under refs."""

    def key_of(self, session_id: str) -> str:
        """How a session is found by its id when no readable file gives that id."""

    def find(self, session_id: str) -> Session | None:
        """A short cut to the session with exactly this id. None does not prove there is none."""

    def text(self, session: Session, ref: str) -> RefText: ...

    def export(self, session: Session, ref: str, data: bytes) -> str:
        """Write a ref's text where the store's own program would, and return the path."""

    def details(self, session: Session) -> Mapping[str, Any]:
        """Its refs and sizes, for `show`."""


class Store(Protocol):
    name: str
    title: str
    roots: Sequence[Root]
    variables: Sequence[str]  # the environment that decides what a run sees; no secrets
    restore_note: str  # what to know about one of its sessions once it is archived
    reads_ancestors: bool  # whether `conversation` uses the sessions that a session needs
    refs: RefStore | None

    def scan(self, policy: Policy | None, progress: Progress) -> Inventory:
        """Without a policy, only what a list of sessions needs."""

    def survey(self, inventory: Inventory, verify: bool, progress: Progress) -> Survey: ...

    def forecast(self, sessions: Sequence[Session], policy: Policy) -> Compaction | None:
        """What removing these sessions of the last scan would do to the store's database."""

    def keeper(self, sessions: Sequence[Session], policy: Policy) -> Keeper:
        """For removing these sessions of the last scan."""

    def conversation(self, session: Session, needed: Sequence[Session]) -> Iterator[Entry]:
        """Read from the sessions' `files`, which may be copies unpacked from an archive."""

    def archive_refusal(self, session: Session) -> Keep | None:
        """A reason of the store's own why this session cannot be archived."""

    def belongings(
        self, inventory: Inventory, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, Belongings]:
        """By session key."""

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        """Whether a session can own this path. Restore writes nowhere else."""

    def threat(self, session: Session, kind: str, policy: Policy) -> Threat | None:
        """The sweep, ours or the program's own, that would take such a file once it is old."""
