"""What the rest of sessionctl may ask of every store. `optional.py` has what only some offer."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from sessionctl.model import (
    Compaction,
    Entry,
    Inventory,
    Policy,
    Problem,
    Progress,
    Reason,
    RelatedFiles,
    Retention,
    Root,
    Session,
    Survey,
)


class Guard(Protocol):
    """A store's say in a removal. It may object up to the last moment, and it owns any rows."""

    def transaction(self) -> AbstractContextManager[None]:
        """Rows dropped inside all go when the block ends, or none do. Fails with OSError."""

    def room(self) -> int:
        """How many sessions to take on next in this transaction; 0 when it is time to end it."""

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        """What has happened since the scan, or since `copy_rows` returned `saved_rows`."""

    def drop_rows(self, session: Session) -> None: ...

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        """Give freed space back and let go of everything. Always called; `removed` holds paths."""


class Snapshot(Protocol):
    """One scan of one store. It holds all that these calls need."""

    @property
    def inventory(self) -> Inventory: ...

    def survey(self, verify: bool, progress: Progress) -> Survey: ...

    def related_files(
        self, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, RelatedFiles]:
        """By session key."""

    def guard(self, sessions: Sequence[Session], *, collecting: bool) -> Guard:
        """For removing these sessions. `collecting` is gc's turn, which also trims databases."""


class Store(Protocol):
    """One home of one program."""

    name: str
    title: str
    home: str  # the folder that tells this home from the program's others
    roots: Sequence[Root]
    variables: Sequence[str]  # the environment that decides what a run sees; no secrets
    starts_afresh: bool  # its program takes an absent session for a new one, without a word

    def scan(self, policy: Policy | None, progress: Progress) -> Snapshot:
        """Without a policy, only what a list of sessions needs."""

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        """Read from the sessions' `files`, which may be copies unpacked from an archive."""

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        """Whether a session can own this path. Restore writes nowhere else."""

    def retention(self, session: Session, kind: str, policy: Policy) -> Retention | None:
        """The sweep, ours or the program's own, that would take such a file once it is old."""
