"""A session, what goes with it, and why it stays."""

from collections.abc import Mapping

from msgspec import Struct

from sessionctl.model.disk import File, Problem

#: Kinds of file that are the session itself. Without one, the rest is just leftovers.
PRIMARY_KINDS = frozenset({"record", "transcript"})
#: The kind of an archived file that holds a session's rows from one database.
ROWS = "rows"


class Reason(Struct, frozen=True):
    """Why something stays: a stable code, and words for people."""

    code: str
    detail: str


class Session(Struct, frozen=True, gc=False):
    """Everything that shares an id, and the facts that decide its fate."""

    store: str
    id: str
    key: str  # names it within the store, even when no readable file gives the id
    last_activity: float
    files: tuple[File, ...] = ()  # in a safe order to remove; rows go after the last primary one
    title: str | None = None
    label: str | None = None
    project: str | None = None
    row_bytes: int | None = None  # None when it has no database rows
    tokens: float = 0
    compressed: bool = False  # summaries stand in for part of it
    fork: bool = False
    orphan: bool = False  # only companions are left
    empty: bool = False  # known to hold no typed prompt
    stored_results: bool = False  # it has tool results that its client holds only as stubs
    needs: tuple[str, ...] = ()  # keys of the sessions it cannot do without
    helper_of: str | None = None  # key of the session that started this sub-agent
    in_use: Reason | None = None  # live, or pinned in the program that owns it
    problem: Problem | None = None
    exempt: Reason | None = None  # never collected, whatever its age
    unarchivable: Reason | None = None  # no archive could hold it whole
    archived: bool = False  # by the program that owns it
    archive: str | None = None  # our archive, when that is the only copy

    @property
    def size(self) -> int:
        return sum([file.size for file in self.files]) + (self.row_bytes or 0)


class Kept(Struct, frozen=True, gc=False):
    session: Session
    why: Reason

    def as_json(self) -> dict[str, str]:
        session, why = self.session, self.why
        return {
            "store": session.store,
            "session": session.id,
            "reason": why.code,
            "detail": why.detail,
        }


class RelatedFiles(Struct, frozen=True):
    """What an archive of one session holds, beside the session's own files."""

    files: tuple[File, ...] = ()
    folders: tuple[str, ...] = ()
    shared_with: Mapping[str, frozenset[str]] = {}  # path -> keys of every session that uses it
    confidential: bool = False  # its files are encrypted, so its title must not be written out


class Retention(Struct, frozen=True):
    """A sweep that deletes a file once it is old enough."""

    sweeper: str
    max_age: float  # infinite when it looks turned off, which another setting may overrule
    by_mtime: bool = True  # otherwise by a time inside the file, which we never alter
    by_count: bool = False  # it also limits how many there are


class Entry(Struct, frozen=True, omit_defaults=True):
    """One piece of an exported conversation."""

    role: str
    kind: str  # text, reasoning, tool-call, tool-result, summary; "continued" extends the last
    text: str
    tool: str | None = None
    ref: str | None = None
    time: str | None = None
    topic: str | None = None
    originals: str | None = None  # what a summary replaced
