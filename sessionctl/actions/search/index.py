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
from sessionctl.actions.search.shard import Indexed, Mark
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


def _top() -> str:
    return os.path.join(paths.cache_dir(), "search")


def _names(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _folders_of(store: str) -> list[str]:
    top = _top()
    return [os.path.join(top, name) for name in _names(top) if name.rpartition("-")[0] == store]


def _number(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _shard_of(session: Session) -> str:
    return str(_number(session.id) % _SHARDS)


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
    """That of one home, for one scan of it."""

    def __init__(self, scanned: Scanned) -> None:
        self._listed = [each for each in scanned.listed if not each.removed]
        store, shards = scanned.store, defaultdict[str, list[Copy]](list)
        self._folder = os.path.join(_top(), f"{store.name}-{_number(store.home):08x}")
        for each in self._listed:
            shards[_shard_of(each.session)] += copies_of(each)
        with suppress(OSError):
            shards |= {name: shards[name] for name in _names(self._folder) if name.isdigit()}
        self._shards = {os.path.join(self._folder, name): shards[name] for name in shards}

    def _plan(self, path: str, wanted: set[int], stamps: Mapping[str, Mark]) -> Update | None:
        with shard.reading(path) as old:
            known = shard.by_mark(old.table)
        kept: dict[int, Indexed] = {}
        missing, restamped = [], False
        for copy in self._shards[path]:
            key = copy.listed.session.key
            future = copy.mark if copy.archive else stamps.get(key, copy.mark)
            if not (indexed := known.get((key, copy.mark))):
                if id(copy.listed) in wanted and copy.is_settled:
                    missing.append(replace(copy, future_mark=future))
            elif future in indexed.marks:
                kept.setdefault(id(indexed), indexed)
            else:
                kept[id(indexed)] = replace(indexed, marks=(*indexed.marks, future))
                restamped = True
        changed = missing or restamped or len(kept) < len(old.table)
        return Update(path, list(kept.values()), missing) if changed else None

    def refresh(
        self, chosen: Iterable[Listed], progress: Progress, *, packing: bool = False
    ) -> None:
        """Read what has changed of the chosen sessions, and forget what is gone.

        Before `packing`, each entry is sure to get the mark that its session's archive will have.
        """
        wanted = set(map(id, chosen))
        stale = [path for path in self._shards if packing or self._plan(path, wanted, {})]
        if not stale:
            return
        stamps = future_stamps(self._listed)
        with suppress(OSError), _writing(self._folder):
            # Planned again, since another run may have been first.
            wanted = wanted if has_room(0) else set()
            plans = filter(None, (self._plan(path, wanted, stamps) for path in stale))
            updates = sorted(plans, key=lambda update: -update.effort)
            parallel_map(
                carry_out,
                updates,
                lambda done, total: progress("Indexing", done, total),
                worth_it=sum(update.effort for update in updates) > WORTH_A_FORK,
            )

    def answers(
        self, query: Query, chosen: Iterable[Listed]
    ) -> Iterator[tuple[Copy, list[Match] | None]]:
        """Each copy that may match, with None if it has to be read."""
        wanted = set(map(id, chosen))
        for path, copies in self._shards.items():
            damaged = False
            with shard.reading(path) as opened:
                known = shard.by_mark(opened.table)
                for copy in (copy for copy in copies if id(copy.listed) in wanted):
                    indexed = known.get((copy.listed.session.key, copy.mark))
                    try:
                        if not indexed or indexed.blocks is None:
                            yield copy, None
                        elif blocks := opened.having(indexed.blocks, query.words):
                            yield copy, query.excerpts(opened.passages(blocks))
                    except (OSError, DamagedError):
                        damaged = True
                        yield copy, None
            if damaged:
                shard.drop(path)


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
        Index(home).refresh(staying, progress, packing=packing)


def erase(sessions: Iterable[Session]) -> None:
    """Leave no byte of these sessions in the index. Raises OSError if that cannot be done."""
    doomed = defaultdict(set)
    for session in sessions:
        doomed[session.store].add(_shard_of(session))
    for store, names in doomed.items():
        for folder in _folders_of(store):
            with _writing(folder, _ERASE_PATIENCE):
                for name in names:
                    discard(os.path.join(folder, name))
