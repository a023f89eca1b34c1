"""What only some stores and snapshots offer. Callers ask with isinstance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct

from sessionctl.model import Compaction, File, Policy, Reason, Session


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
    def forecast(
        self, sessions: Sequence[Session], policy: Policy, *, collecting: bool
    ) -> Sequence[Compaction]:
        """What a guard for these sessions would do to each database that it would write."""


@runtime_checkable
class RowSnapshot(Protocol):
    """Its sessions have rows, which an archive holds as small SQLite files."""

    def copy_rows(self, session: Session, folder: str) -> str:
        """Write one file a database into an empty folder. Called on several threads at once.

        Equal rows give equal files. The result goes to `Guard.objection`, which objects unless
        the rows are still these. Raises OSError or SessionctlError.
        """


@runtime_checkable
class RowStore(Protocol):
    def restore_rows(self, session: Session, *, dry_run: bool) -> Sequence[str]:
        """Put back the rows in the session's files of kind ROWS. Equal rows may be there already.

        Raises SessionctlError, having changed nothing, where others are. `session.project` differs
        from the packed one if the project has moved. Returns a note on any rows that it left out.
        """


@runtime_checkable
class CompressingSnapshot(Protocol):
    """Its program reads `NAME.zst`, one zstd frame, in place of a transcript `NAME`."""

    def compressible(self, session: Session) -> Sequence[File] | Reason:
        """The files that are still plain, or why the program could not read them compressed."""


@runtime_checkable
class MovableStore(Protocol):
    """Its program has to be told when a session's project moves from `old` to `new`."""

    def moved_path(self, root: str, relative: str, old: str, new: str) -> str:
        """Where one of the session's files or folders belongs now. Writes nothing."""

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        """The file's content there: `chunks` itself, unless something in it has to change."""

    def register_project(self, project: str) -> None:
        """Whatever else makes the program find the moved files."""


@runtime_checkable
class LinkingStore(Protocol):
    def follows_link(self, root: str, relative: str) -> bool:
        """Whether its scan goes through a link at this folder, so that a restore may too."""


class Trace(Struct, frozen=True):
    path: str
    what: str


@runtime_checkable
class TracingSnapshot(Protocol):
    def traces(self, sessions: Sequence[Session]) -> Sequence[Trace]:
        """Places outside the sessions' own files and rows where their text lies, or may."""


class Command(Struct, frozen=True):
    arguments: Sequence[str]
    environment: Mapping[str, str] = {}  # what points the program at this home


@runtime_checkable
class ResumableStore(Protocol):
    def resume_command(self, session: Session) -> Command:
        """To be started in `session.project`."""
