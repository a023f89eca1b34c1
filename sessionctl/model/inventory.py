"""What a scan of one store finds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from sessionctl.model.disk import File, Folder, Problem, Root
from sessionctl.model.session import Session


class LooseFile(Struct, frozen=True, gc=False):
    """A file that is no part of a session and may become removable: a cache file or a log."""

    file: File
    newest: float  # the latest write among the files that age together with it
    folder: str | None = None  # the folder that ages with it, and goes once it is empty
    owner: str | None = None  # the session that takes it along
    claimed_by: tuple[str, ...] = ()  # every session whose it could be
    needed_by: tuple[str, ...] = ()  # it stays while one of these does...
    copies_in: tuple[str, ...] = ()  # ...unless one of these stays, and can rebuild it
    log: bool = False


class Hold(Struct, frozen=True):
    """A doubt about the whole store, which keeps sessions that the rules would let go."""

    code: str
    message: str
    fix: str


class Inventory(Struct, frozen=True):
    store: str
    sessions: Sequence[Session] = ()
    loose_files: Sequence[LooseFile] = ()
    folders: Mapping[str, Folder] = {}
    holds: Sequence[Hold] = ()
    problems: Sequence[Problem] = ()
    needed: frozenset[str] = frozenset()  # keys that sessions out of sight descend from
    spared: frozenset[str] = frozenset()  # paths in use, which another home may take for dead


class Finding(Struct, frozen=True):
    code: str
    severity: Literal["info", "warning", "error"]
    message: str
    fix: str
    path: str | None = None  # the folder that it is about, where a caller has to know


class Survey(Struct, frozen=True):
    """What a store adds to a doctor's report."""

    files: Mapping[str, Iterable[File]]  # by root name; each is gone through once
    findings: Sequence[Finding] = ()
    database: Mapping[str, Any] | None = None
    expiring: Mapping[str, float] = {}  # session key -> when its program will delete it
    roots: Sequence[Root] = ()  # beyond the store's own: temp, cache and log folders
