"""A private cache of what was said. Whatever it lacks is read from the sessions themselves.

Each home of each store has its own shards, and a session's id decides which one it is in.
"""

import errno
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.search import shard
from sessionctl.actions.search.copies import Copy, content_mark, copies_of, future_stamps
from sessionctl.actions.search.shard import Block, Indexed, Mark, Shard
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned
from sessionctl.model import Progress, Session
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.state import paths
from sessionctl.state.cache import has_room
from sessionctl.stores.searchable import ConfidentialStore
from sessionctl.system.locks import locked
from sessionctl.system.parallel import parallel_map
from sessionctl.system.writing import PARTIAL, discard, replacing

#: A change to one session rewrites one shard, and a search opens them all.
_SHARDS = 32
#: A session that would take more than this is mostly talk, and is as quickly read where it lies.
_MAX_SESSION_BYTES = 128 << 20
#: The free space is looked at once in this many bytes.
_ROOM_STEP = 1 << 20
_ERASE_PATIENCE = 600
WORTH_A_FORK = 20_000_000


def _folder() -> str:
    return os.path.join(paths.cache_dir(), "search")


def _number(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def by_shard(scanned: Iterable[Scanned]) -> dict[str, list[Copy]]:
    """By the path of every shard, the copies that belong in it."""
    found: dict[str, list[Copy]] = {}
    for each in scanned:
        start = os.path.join(_folder(), f"{each.store.name}-{_number(each.store.home):08x}")
        shards = [found.setdefault(f"{start}.{number}", []) for number in range(_SHARDS)]
        for listed in each.listed:
            if not listed.removed:
                shards[_number(listed.session.id) % _SHARDS] += copies_of(listed)
    return found


@contextmanager
def reading(path: str) -> Iterator[Shard]:
    """A shard that is missing or damaged is an empty one."""
    try:
        file = open(path, "rb", buffering=0)  # noqa: SIM115
    except OSError:
        yield Shard(None)
        return
    with file:
        yield Shard(file)


def by_mark(table: Iterable[Indexed]) -> dict[tuple[str, Mark], Indexed]:
    return {(indexed.key, mark): indexed for indexed in table for mark in indexed.marks}


class _Update(Struct, frozen=True):
    path: str
    kept: Sequence[Indexed]
    missing: Sequence[Copy]

    @property
    def effort(self) -> int:
        return sum([copy.size for copy in self.missing])


def _plan(path: str, copies: Sequence[Copy], wanted: set[int]) -> _Update | None:
    with reading(path) as old:
        known = by_mark(old.table)
    kept, missing = {}, []
    for copy in copies:
        if indexed := known.get((copy.listed.session.key, copy.mark)):
            kept[id(indexed)] = indexed
        elif id(copy.listed) in wanted and copy.is_settled:
            missing.append(copy)
    changed = missing or len(kept) < len(old.table)
    return _Update(path, list(kept.values()), missing) if changed else None


def _write_blocks(
    file: BinaryIO, blocks: Iterable[tuple[bytes, bytes]]
) -> tuple[Block, ...] | None:
    start, written = file.tell(), []
    for words, text in blocks:
        size = len(words) + len(text)
        is_due = (file.tell() - 1) // _ROOM_STEP < (file.tell() + size) // _ROOM_STEP
        if is_due and not has_room(size + _ROOM_STEP):
            raise OSError(errno.ENOSPC, "no room for the index")
        written.append(shard.write_block(file, words, text))
        if file.tell() - start > _MAX_SESSION_BYTES:
            return None
    return tuple(written)


def _read_into(file: BinaryIO, copy: Copy) -> tuple[Block, ...] | None:
    """None for one that is encrypted or unreadable. Each search then reads it, or says why not."""
    start, blocks, store = file.tell(), None, copy.listed.store
    try:
        with copy.opened() as session:
            if not (isinstance(store, ConfidentialStore) and store.is_confidential(session)):
                blocks = _write_blocks(file, shard.packed(copy.passages(session)))
    except (OSError, SessionctlError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
            raise
    if blocks is None:
        file.truncate(file.seek(start))
    return blocks


def _rewrite(update: _Update, file: BinaryIO, old: Shard) -> None:
    earlier = by_mark(old.table)

    def carried(indexed: Indexed) -> tuple[Block, ...] | None:
        return indexed.blocks and _write_blocks(file, old.raw(indexed.blocks))

    table = [Indexed(each.key, each.marks, carried(each)) for each in update.kept]
    done = set(by_mark(table))
    for copy in update.missing:
        session, marks, same = copy.listed.session, [copy.mark], None
        if (session.key, copy.mark) in done:
            continue  # a backup of what has just been read
        if not copy.archive:
            marks += [content := content_mark(session), copy.future_mark]
            if any(each.path.endswith(".zst") for each in session.files):
                same = earlier.get((session.key, content))
        blocks = carried(same) if same else _read_into(file, copy)
        table.append(Indexed(session.key, tuple(marks), blocks))
        done.update([(session.key, mark) for mark in marks])
    shard.write_table(file, table)


def _carry_out(update: _Update) -> None:
    if update.kept or update.missing:
        with suppress(OSError, DamagedError):
            with replacing(update.path) as file, reading(update.path) as old:
                _rewrite(update, file, old)
            return
    drop(update.path)  # it may hold what is gone, or encrypted by now


def drop(path: str) -> None:
    with suppress(OSError):
        discard(path)


@contextmanager
def _writing(patience: float = 0) -> Iterator[None]:
    os.makedirs(paths.cache_dir(), 0o700, exist_ok=True)
    os.makedirs(_folder(), 0o700, exist_ok=True)
    with locked(os.path.join(_folder(), "lock"), patience):
        for name in os.listdir(_folder()):
            if name.endswith(PARTIAL):  # a killed run's
                discard(os.path.join(_folder(), name))
        yield


def refresh(
    scanned: Sequence[Scanned],
    shards: Mapping[str, Sequence[Copy]],
    chosen: Iterable[Listed],
    progress: Progress,
) -> None:
    """Read what has changed of the chosen sessions, and forget what is gone."""
    wanted = set(map(id, chosen))

    def plans(among: Iterable[str]) -> list[_Update]:
        return [plan for path in among if (plan := _plan(path, shards[path], wanted))]

    if not (stale := plans(shards)):
        return
    with suppress(OSError), _writing():
        stamps = {id(each.store): future_stamps(each.listed) for each in scanned}

        def stamped(copy: Copy) -> Copy:
            future = stamps[id(copy.listed.store)].get(copy.listed.session.key, copy.mark)
            return replace(copy, future_mark=future)

        updates = [
            replace(plan, missing=list(map(stamped, plan.missing)) if has_room(0) else [])
            for plan in plans([plan.path for plan in stale])  # another run may have been first
        ]
        updates.sort(key=lambda update: -update.effort)
        parallel_map(
            _carry_out,
            updates,
            lambda done, total: progress("Indexing", done, total),
            worth_it=sum(update.effort for update in updates) > WORTH_A_FORK,
        )


def warm(scanned: Sequence[Scanned], going: Iterable[Session], progress: Progress) -> None:
    """Bring the index up to date. Done before sessions are packed, it saves unpacking them."""
    keys = {(session.store, session.key) for session in going}
    staying = (e for s in scanned for e in s.listed if (e.session.store, e.session.key) not in keys)
    refresh(scanned, by_shard(scanned), staying, progress)


def erase(sessions: Iterable[Session]) -> None:
    """Leave no byte of these sessions in the index. Raises OSError if that cannot be done."""
    if not os.path.isdir(_folder()):
        return
    doomed = {(session.store, str(_number(session.id) % _SHARDS)) for session in sessions}
    with _writing(_ERASE_PATIENCE):
        for name in os.listdir(_folder()):
            if (name.rpartition("-")[0], name.rpartition(".")[2]) in doomed:
                discard(os.path.join(_folder(), name))
