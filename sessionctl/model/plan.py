"""What is to be done, and what was."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from sessionctl.model.disk import File, Problem
from sessionctl.model.inventory import Hold
from sessionctl.model.session import Kept, RelatedFiles, Session

#: Why an archive was made: its session left, its session stays, or `rm` put it aside.
Purpose = Literal["archive", "backup", "trash"]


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


class Removal(Struct, frozen=True, gc=False):
    """What goes together or not at all: a session with its sub-agents, or some loose files."""

    reason: str
    sessions: tuple[Session, ...] = ()
    files: tuple[File, ...] = ()  # loose ones
    owner: str | None = None  # the id to report loose files under
    after: tuple[str, ...] = ()  # keys of sessions that must really have gone first
    relies_on: tuple[File, ...] = ()  # files that must still be as they were scanned
    related: tuple[RelatedFiles, ...] = ()  # none, or one for each session

    @property
    def size(self) -> int:
        return sum([s.size for s in self.sessions]) + sum([file.size for file in self.files])


class Item(Struct, frozen=True, gc=False):
    """One line of a plan or of its outcome."""

    store: str
    kind: str
    session: str | None
    path: str
    bytes: int
    reason: str
    allocated: int = 0  # the same in blocks on disk


class Compaction(Struct, frozen=True):
    """What happens to a database. Space freed inside it is not yet space on the disk."""

    path: str
    freed_inside: int
    shrunk: int

    def as_item(self, store: str) -> Item:
        return Item(store, "database", None, self.path, self.shrunk, "vacuum", self.shrunk)


class Plan(Struct, frozen=True):
    store: str
    removals: Sequence[Removal] = ()  # sessions, dependants first, then loose files
    kept: Sequence[Kept] = ()
    folders: Sequence[str] = ()  # to go once they are empty
    holds: Sequence[Hold] = ()
    evictable: Sequence[Removal] = ()  # too young to go, except to meet a size limit
    compactions: Sequence[Compaction] = ()  # a forecast
    home: str = ""

    @property
    def sessions(self) -> list[Session]:
        return [session for removal in self.removals for session in removal.sessions]


class Done(Struct, frozen=True, gc=False):
    """One removal that was carried out, or one copy that was made."""

    removal: Removal
    removed: int = 0  # bytes
    path: str | None = None  # of the copy
    written: int = 0  # 0 when an earlier copy already held it
    left: tuple[str, ...] = ()  # shared files that stayed in place


class Outcome(Struct):
    """What really happened on disk."""

    items: list[Item] = []
    done: list[Done] = []
    kept: list[Kept] = []
    failed: list[Problem] = []
    freed_inside: int = 0
    written_blocks: int = 0  # bytes that the copies take on disk
    interrupted: bool = False

    @property
    def removed(self) -> int:
        return sum([item.bytes for item in self.items])

    @property
    def written(self) -> int:
        return sum([done.written for done in self.done])

    @property
    def freed(self) -> int:
        return self.removed - self.written

    @property
    def disk_freed(self) -> int:
        return sum([item.allocated for item in self.items]) - self.written_blocks

    def add(self, other: "Outcome") -> None:
        self.items += other.items
        self.done += other.done
        self.kept += other.kept
        self.failed += other.failed
        self.freed_inside += other.freed_inside
        self.written_blocks += other.written_blocks
        self.interrupted |= other.interrupted


class Copy(Struct, frozen=True):
    """A removal's content, saved and verified somewhere else."""

    path: str
    new_files: tuple[File, ...] = ()  # none when an earlier copy already held it
    rows: dict[str, str] = {}  # session key -> what `copy_rows` returned
    replaces: tuple[File, ...] = ()  # older copies that this one contains
