"""The frozen values that pass from scan to plan to sweep to report. No I/O.

Paths are absolute strings and times are Unix seconds. A scan makes one File per file on disk,
so these are msgspec structs, which cost a fraction of what dataclasses do.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

HOUR = 3_600
DAY = 86_400

#: Kinds of file that are the session itself. Without one, the rest is just leftovers.
PRIMARY_KINDS = frozenset({"record", "transcript"})
UNRECOGNISED = "unrecognised"

#: Told (what is being done, units done, units in all).
Progress = Callable[[str, int, int], None]


def no_progress(label: str, done: int, total: int) -> None:
    """For callers with nobody watching."""


class Root(Struct, frozen=True):
    """A folder that a store keeps things in, and the setting or default that chose it."""

    store: str
    name: str
    path: str
    source: str


class File(Struct, frozen=True, gc=False):
    """A regular file as it was at one moment."""

    path: str
    kind: str
    size: int
    mtime_ns: int
    ctime_ns: int
    device: int
    inode: int
    links: int

    @property
    def mtime(self) -> float:
        return self.mtime_ns / 1e9


class Problem(Struct, frozen=True, array_like=True, tag=True):
    """Something that could not be read, and why."""

    path: str
    error: str
    code: str = "damaged"

    def __str__(self) -> str:
        return f"{self.path}: {self.error}"

    def as_json(self) -> dict[str, str]:
        return {"path": self.path, "error": self.error}


class Keep(Struct, frozen=True):
    """Why something stays: a stable code, and words for people."""

    reason: str
    detail: str


class Session(Struct, frozen=True, gc=False):
    """Everything that shares an id, and the facts that decide its fate."""

    store: str
    id: str
    key: str  # names it within the store, even when no readable file gives the id
    last_activity: float
    files: tuple[File, ...] = ()  # in the order that is safe to remove them in
    title: str | None = None
    label: str | None = None
    project: str | None = None
    row_bytes: int | None = None  # None when it has no database rows
    tokens: float = 0
    compressed: bool = False
    fork: bool = False
    orphan: bool = False  # only companions are left
    needs: tuple[str, ...] = ()  # keys of the sessions it cannot do without
    helper_of: str | None = None  # key of the session that started this sub-agent
    in_use: Keep | None = None  # live, or pinned in the program that owns it
    problem: Problem | None = None
    exempt: Keep | None = None  # never collected, whatever its age
    archived: bool = False  # by the program that owns it
    archive: str | None = None  # our archive, when that is the only copy

    @property
    def size(self) -> int:
        return sum([file.size for file in self.files]) + (self.row_bytes or 0)


class Extra(Struct, frozen=True, gc=False):
    """A file that is no part of a session and may become removable: a cache file or a log."""

    file: File
    newest: float  # the latest write among the files that age together with it
    folder: str | None = None  # the folder that ages with it, and goes once it is empty
    owner: str | None = None  # the session that takes it along
    claimed_by: tuple[str, ...] = ()  # every session whose it could be
    needed_by: tuple[str, ...] = ()  # it stays while one of these does...
    copies_in: tuple[str, ...] = ()  # ...unless one of these stays, and can rebuild it
    log: bool = False


class Folder(Struct, frozen=True):
    """A folder that may go once it is empty."""

    mtime: float
    empty: bool


class Hold(Struct, frozen=True):
    """A doubt about the whole store, which keeps sessions that the rules would let go."""

    code: str
    message: str
    fix: str
    rows_only: bool = False


class Inventory(Struct, frozen=True):
    """What one scan of one store found."""

    store: str
    sessions: Sequence[Session] = ()
    extras: Sequence[Extra] = ()
    folders: Mapping[str, Folder] = {}
    holds: Sequence[Hold] = ()
    problems: Sequence[Problem] = ()


class Policy(Struct, frozen=True):
    now: float
    max_age: float
    max_tokens: int
    logs: bool = False
    max_size: int | None = None
    vacuum: bool = False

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


class Kept(Struct, frozen=True, gc=False):
    session: Session
    why: Keep

    def as_json(self) -> dict[str, str]:
        session, why = self.session, self.why
        return {
            "store": session.store,
            "session": session.id,
            "reason": why.reason,
            "detail": why.detail,
        }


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


class Finding(Struct, frozen=True):
    code: str
    severity: Literal["info", "warning", "error"]
    message: str
    fix: str


class Survey(Struct, frozen=True):
    """What a store adds to a doctor's report."""

    files: Mapping[str, Sequence[File]]  # by root name
    findings: Sequence[Finding] = ()
    database: Mapping[str, Any] | None = None


class Threat(Struct, frozen=True):
    """A sweep that deletes a file once it is old enough."""

    sweeper: str
    max_age: float
    by_mtime: bool = True  # otherwise by a time inside the file, which we never alter
    by_count: bool = False  # it also limits how many there are


class Belongings(Struct, frozen=True):
    """What an archive of one session holds, beside the session's own files."""

    files: tuple[File, ...] = ()
    folders: tuple[str, ...] = ()
    shared_with: Mapping[str, frozenset[str]] = {}  # path -> keys of every session that uses it
    confidential: bool = False  # its files are encrypted, so its title must not be written out


class Entry(Struct, frozen=True, omit_defaults=True):
    """One piece of an exported conversation."""

    role: str
    kind: str  # text, reasoning, tool-call, tool-result or summary
    text: str
    tool: str | None = None
    ref: str | None = None
    time: str | None = None
    topic: str | None = None
    originals: str | None = None  # what a summary replaced
