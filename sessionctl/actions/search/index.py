"""A private cache of what was said. Whatever it lacks is read from the sessions themselves.

Each home of each store has a folder of shards, and a session's id decides which one it is in.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from sessionctl.actions.search import shard
from sessionctl.actions.search.copies import Copy, copies_of, future_stamps
from sessionctl.actions.search.query import Match, Query
from sessionctl.actions.search.rewriting import Update, carry_out
from sessionctl.actions.search.shard import Indexed, Mark, Shard
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned
from sessionctl.model import Progress, Session
from sessionctl.model.errors import DamagedError
from sessionctl.state import paths
from sessionctl.state.cache import has_room
from sessionctl.system.locks import locked
from sessionctl.system.parallel import parallel_map
from sessionctl.system.writing import PARTIAL, discard

#: A change to one session rewrites one shard, and a search opens them all.
_SHARDS = 32
_ERASE_PATIENCE = 600
#: Reading this many bytes of sessions takes longer than starting another process.
WORTH_A_FORK = 20_000_000

#: A copy's matches, or None if it has to be read.
Answer = tuple[Copy, list[Match] | None]
_Entries = list[tuple[Copy, Indexed | None]]


def _top() -> str:
    return os.path.join(paths.cache_dir(), "search")


def _names(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _folders_of(store: str) -> list[str]:
    top = _top()
    return [os.path.join(top, name) for name in _names(top) if name.rpartition("-")[0] == store]


def _number(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _shard_of(session: Session) -> int:
    return _number(session.id) % _SHARDS


@contextmanager
def _writing(folder: str, patience: float = 0) -> Iterator[None]:
    for each in (paths.cache_dir(), _top(), folder):
        os.makedirs(each, 0o700, exist_ok=True)
    with locked(os.path.join(folder, "lock"), patience):
        for name in os.listdir(folder):
            if name.endswith(PARTIAL):  # a killed run's
                discard(os.path.join(folder, name))
        yield


class Index:
    """That of one home, for one scan of it. Only the chosen sessions are read or searched."""

    def __init__(self, scanned: Scanned, chosen: Iterable[Listed]) -> None:
        self._listed = [each for each in scanned.listed if not each.removed]
        self._wanted = set(map(id, chosen))
        store, shards = scanned.store, defaultdict[int, list[Copy]](list)
        self._folder = os.path.join(_top(), f"{store.name}-{_number(store.home):08x}")
        for each in self._listed:
            shards[_shard_of(each.session)] += copies_of(each)
        with suppress(OSError):
            shards |= {int(n): shards[int(n)] for n in _names(self._folder) if n.isdecimal()}
        self._shards = {os.path.join(self._folder, str(n)): shards[n] for n in shards}

    def _entries(self, path: str, opened: Shard) -> _Entries:
        known = shard.by_mark(opened.sessions)
        return [(c, known.get((c.listed.session.key, c.mark))) for c in self._shards[path]]

    def _missing(self, entries: _Entries) -> list[Copy]:
        unknown = [copy for copy, indexed in entries if not indexed]
        return [copy for copy in unknown if id(copy.listed) in self._wanted and copy.is_settled]

    def _is_stale(self, opened: Shard, entries: _Entries) -> bool:
        in_use = {id(indexed) for _, indexed in entries if indexed}
        return len(in_use) < len(opened.sessions) or bool(self._missing(entries))

    def _plan(self, path: str, stamps: Mapping[str, Mark]) -> Update | None:
        """Each entry also gets the mark that an archive of its session would have."""

        def future(copy: Copy) -> Mark:
            return copy.mark if copy.archive else stamps.get(copy.listed.session.key, copy.mark)

        with shard.reading(path) as old:
            entries = self._entries(path, old)
        kept = {id(indexed): indexed for _, indexed in entries if indexed}
        restamped = {
            id(indexed): replace(indexed, marks=(*indexed.marks, future(copy)))
            for copy, indexed in entries
            if indexed and future(copy) not in indexed.marks
        }
        wanted = self._missing(entries) if has_room(0) else []
        missing = [replace(copy, future_mark=future(copy)) for copy in wanted]
        changed = missing or restamped or len(kept) < len(old.sessions)
        return Update(path, list((kept | restamped).values()), missing) if changed else None

    def refresh(self, progress: Progress, *, packing: bool) -> None:
        """Read what has changed, and forget what is gone. `packing` renews all marks too."""
        self._rewrite([path for path in self._shards if packing or self._plan(path, {})], progress)

    def _rewrite(self, shards: Sequence[str], progress: Progress) -> None:
        if not shards:
            return
        stamps = future_stamps(self._listed)
        with suppress(OSError), _writing(self._folder):
            # Planned under the lock, since another run may have been first.
            plans = filter(None, (self._plan(path, stamps) for path in shards))
            updates = sorted(plans, key=lambda update: -update.effort)
            parallel_map(
                carry_out,
                updates,
                lambda done, total: progress("Indexing", done, total),
                worth_it=sum(update.effort for update in updates) > WORTH_A_FORK,
            )

    def _matching(self, opened: Shard, entries: _Entries, query: Query) -> Iterator[Answer]:
        likely = opened.having(query.words)
        for copy, indexed in entries:
            if id(copy.listed) not in self._wanted:
                continue
            if not indexed or not indexed.blocks:
                yield copy, None
            elif likely and (numbers := likely.intersection(range(*indexed.blocks))):
                yield copy, query.excerpts(opened.passages(sorted(numbers)))

    def _look_up(self, path: str, query: Query, *, even_stale: bool) -> list[Answer] | None:
        with shard.reading(path) as opened:
            entries = self._entries(path, opened)
            if not even_stale and self._is_stale(opened, entries):
                return None
            with suppress(OSError, DamagedError):
                return list(self._matching(opened, entries, query))
        shard.drop(path)
        return [(copy, None) for copy, _ in entries if id(copy.listed) in self._wanted]

    def answers(self, query: Query, progress: Progress) -> Iterator[Answer]:
        """For each copy that may match. The index is brought up to date on the way."""
        found = {path: self._look_up(path, query, even_stale=False) for path in self._shards}
        stale = [path for path, answers in found.items() if answers is None]
        self._rewrite(stale, progress)
        found |= {path: self._look_up(path, query, even_stale=True) for path in stale}
        return (answer for answers in found.values() for answer in answers or ())


def size_of(store: str) -> int:
    with suppress(OSError):
        return sum(e.stat().st_size for folder in _folders_of(store) for e in os.scandir(folder))
    return 0


def warm(
    scanned: Sequence[Scanned], going: Iterable[Session], progress: Progress, *, packing: bool
) -> None:
    """Bring the index up to date. Done before sessions are packed, it saves unpacking them."""
    keys = {(session.store, session.key) for session in going}
    for home in scanned:
        staying = (e for e in home.listed if (e.session.store, e.session.key) not in keys)
        Index(home, staying).refresh(progress, packing=packing)


def erase(sessions: Iterable[Session]) -> None:
    """Leave no byte of these sessions in the index. Raises OSError if that cannot be done."""
    doomed = defaultdict(set)
    for session in sessions:
        doomed[session.store].add(str(_shard_of(session)))
    for store, names in doomed.items():
        for folder in _folders_of(store):
            with _writing(folder, _ERASE_PATIENCE):
                for name in names:
                    discard(os.path.join(folder, name))
