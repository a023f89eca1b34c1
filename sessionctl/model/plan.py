"""What is to be done, and what was."""

from collections.abc import Sequence

from msgspec import Struct

from sessionctl.model.disk import File, Problem
from sessionctl.model.inventory import Hold
from sessionctl.model.session import Kept, Session


class Policy(Struct, frozen=True):
    now: float
    max_age: float
    max_tokens: int
    logs: bool = False
    max_size: int | None = None
    vacuum: bool = False
    tidying: bool = False  # vacuum only where it gains and nobody waits; spare stored results

    @property
    def cutoff(self) -> float:
        """Anything last touched at or before this time is old."""
        return self.now - self.max_age


class Step(Struct, frozen=True, gc=False):
    """Files that go together or not at all."""

    files: tuple[File, ...]
    reason: str
    session: Session | None = None  # the session that goes in this step
    owner: str | None = None  # the id to report the files under
    after: tuple[str, ...] = ()  # keys of sessions that must really have gone first
    relies_on: tuple[File, ...] = ()  # files that must still be as they were scanned


class Item(Struct, frozen=True, gc=False):
    """One line of a plan or of its outcome."""

    store: str
    kind: str
    session: str | None
    path: str
    bytes: int
    reason: str


class Compaction(Struct, frozen=True):
    """What happens to a database. Space freed inside it is not yet space on the disk."""

    path: str
    freed_inside: int
    shrunk: int

    def as_item(self, store: str) -> Item:
        return Item(store, "database", None, self.path, self.shrunk, "vacuum")


class Plan(Struct, frozen=True):
    store: str
    steps: Sequence[Step] = ()  # sessions, descendants first, then extras
    kept: Sequence[Kept] = ()
    folders: Sequence[str] = ()
    holds: Sequence[Hold] = ()
    evictable: Sequence[Step] = ()  # too young to go, except to meet a size limit
    compaction: Compaction | None = None  # a forecast


class Outcome(Struct, frozen=True):
    """What really happened on disk."""

    items: Sequence[Item] = ()
    kept: Sequence[Kept] = ()
    failed: Sequence[Problem] = ()
    freed_inside: int = 0
    interrupted: bool = False
    warning: str | None = None
