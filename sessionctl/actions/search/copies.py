"""Each copy of a session, in place or in an archive, and how to tell that it has not changed."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf

import zstandard
from msgspec import Struct

from sessionctl.actions.opening import opened
from sessionctl.actions.search.query import Passage, passages
from sessionctl.actions.search.shard import Mark
from sessionctl.engine.sessions import Listed
from sessionctl.model import PRIMARY_KINDS, ROWS, File, Session
from sessionctl.state.cache import SETTLED_NS
from sessionctl.stores.searchable import DialogueStore
from sessionctl.vault.catalog import Archive
from sessionctl.vault.stamps import stamp_of

_WITH_WORDS = PRIMARY_KINDS | {ROWS, "subagent"}


class Copy(Struct, frozen=True, gc=False):
    listed: Listed
    mark: Mark
    archive: Archive | None = None
    future_mark: Mark = 0  # that of an archive made from it now

    @property
    def size(self) -> int:
        session = self.listed.session
        return self.archive.sizes.get(session.key, 0) if self.archive else session.size

    @property
    def rank(self) -> tuple[float, ...]:
        """The later of two copies ranks higher."""
        return self.archive.rank if self.archive else (inf,)

    @property
    def is_settled(self) -> bool:
        """A file can change again within one tick of its volume's clock and keep its times."""
        session, settled = self.listed.session, time.time_ns() - SETTLED_NS
        rows = [] if session.row_bytes is None else [int(session.last_activity * 1e9)]
        times = [*rows, *[file.ctime_ns for file in session.files]]
        return bool(self.archive.file) if self.archive else max(times, default=0) < settled

    @contextmanager
    def opened(self, *, tools: bool = False) -> Iterator[Session]:
        """Raises OSError or SessionctlError."""
        session = self.listed.session
        if self.archive:
            about = next(each for each in self.archive.head.sessions if each.key == session.key)
            session = self.archive.session(about)
        with opened(session, spills=tools) as readable:
            yield readable

    def passages(self, opened: Session, *, tools: bool = False) -> Iterator[Passage]:
        """A fork is searched by its own words: those that it goes on from are its parent's."""
        store = self.listed.store
        if opened.row_bytes is None and _WITH_WORDS.isdisjoint(f.kind for f in opened.files):
            return iter(())  # only leftovers
        if not tools and isinstance(store, DialogueStore):
            return passages(store.dialogue(opened))
        return passages(store.conversation(opened, lambda: (), subagents=True), tools=tools)


def copies_of(listed: Listed) -> list[Copy]:
    """An older archive may hold what the session has since lost."""
    session, found = listed.session, []
    if not session.archive:
        # The hash of numbers is the same in every run.
        files = [(file.size, file.mtime_ns, file.ctime_ns, file.inode) for file in session.files]
        # An answer can grow in its row while the session's time stays.
        found.append(Copy(listed, hash((*files, session.last_activity, session.row_bytes or 0))))
    for archive in listed.archives:
        if archive.head.purpose != "trash":
            mark = archive.head.stamp or f"{archive.head.created_at} {archive.sizes[session.key]}"
            found.append(Copy(listed, mark, archive))
    return found


def plain_size(file: File) -> int:
    """Before any compression in place."""
    if file.path.endswith(".zst"):
        with suppress(OSError, zstandard.ZstdError), open(file.path, "rb") as compressed:
            return max(zstandard.frame_content_size(compressed.read(18)), 0) or file.size
    return file.size


def content_mark(session: Session) -> Mark:
    """A mark that compression in place does not change."""
    return hash(tuple(sorted([(plain_size(file), file.mtime_ns) for file in session.files])))


def future_stamps(listed: Sequence[Listed]) -> dict[str, Mark]:
    """By key, the mark of an archive that would be made now, so that none has to be read."""
    live = {each.session.key: each.session for each in listed if not each.session.archive}
    helpers = defaultdict(list)
    for session in live.values():
        helpers[session.helper_of if session.helper_of in live else None].append(session)
    stamps: dict[str, Mark] = {}
    for first in helpers[None]:
        family = [first]
        for session in family:
            family += helpers.get(session.key, ())
        stamps |= dict.fromkeys([session.key for session in family], stamp_of(family))
    return stamps
