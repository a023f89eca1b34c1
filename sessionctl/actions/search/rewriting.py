"""Replacing one shard: what is still good is copied, and the rest is read from the sessions."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.search import shard
from sessionctl.actions.search.copies import Copy, content_mark, plain_size
from sessionctl.actions.search.shard import Indexed, Shard, Writer
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.state.cache import has_room
from sessionctl.stores.searchable import ConfidentialStore
from sessionctl.system.writing import replacing

#: A shard may take this share of the bytes of its sessions, and a little more. A session that
#: does not fit is mostly talk, and is nearly as quickly read where it lies.
_SHARE, _SPARE = 0.04, 32_000
#: The free space is looked at once in this many bytes.
_ROOM_STEP = 1 << 20


class Update(Struct, frozen=True):
    path: str
    kept: Sequence[Indexed]
    missing: Sequence[Copy]

    @property
    def effort(self) -> int:
        return sum([copy.size for copy in self.missing])


def _up_to(
    limit: float, writer: Writer, packed: Iterable[tuple[bytes, bytes]]
) -> Iterator[tuple[bytes, bytes]]:
    for words, text in packed:
        size = len(words) + len(text)
        if writer.size + size > limit:
            raise SessionctlError("too large for the index")
        is_due = (writer.size - 1) // _ROOM_STEP < (writer.size + size) // _ROOM_STEP
        if is_due and not has_room(size + _ROOM_STEP):
            raise OSError(errno.ENOSPC, "no room for the index")
        yield words, text


def _read_into(writer: Writer, copy: Copy, limit: float) -> Indexed:
    """With no blocks if it is encrypted, unreadable or too large: each search then reads it."""
    store, key = copy.listed.store, copy.listed.session.key
    try:
        with copy.opened() as session:
            if not (isinstance(store, ConfidentialStore) and store.is_confidential(session)):
                size = sum(map(plain_size, session.files)) + (session.row_bytes or 0)
                packed = _up_to(limit + _SHARE * size, writer, shard.pack(copy.passages(session)))
                return Indexed(key, (), writer.add(packed), size)
    except (OSError, SessionctlError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
            raise
    return Indexed(key, (), None)


def _fill(writer: Writer, update: Update, old: Shard) -> None:
    def carried(indexed: Indexed) -> Indexed:
        blocks = indexed.blocks and writer.add(_up_to(inf, writer, old.packed(indexed.blocks)))
        return replace(indexed, blocks=blocks)

    table = list(map(carried, update.kept))
    earlier, done = shard.by_mark(old.sessions), set(shard.by_mark(table))
    limit = _SPARE + _SHARE * sum(indexed.size for indexed in table)
    # Large sessions are mostly tool output, and leave some of their share to the others.
    for copy in sorted(update.missing, key=lambda copy: (bool(copy.archive), -copy.size)):
        session, marks, same = copy.listed.session, [copy.mark], None
        if (session.key, copy.mark) in done:
            continue  # a backup of what has just been read
        if not copy.archive:
            marks += [content := content_mark(session), copy.future_mark]
            if any(each.path.endswith(".zst") for each in session.files):
                same = earlier.get((session.key, content))
        indexed = carried(same) if same else _read_into(writer, copy, max(limit, writer.size))
        limit += _SHARE * indexed.size
        table.append(replace(indexed, marks=tuple(marks)))
        done.update([(session.key, mark) for mark in marks])
    writer.finish(table)


def carry_out(update: Update) -> None:
    """A shard that cannot be replaced goes, for it may hold what is gone or is now encrypted."""
    if update.kept or update.missing:
        with suppress(OSError, DamagedError):
            with replacing(update.path) as file, shard.reading(update.path) as old:
                _fill(Writer(file), update, old)
            return
    shard.drop(update.path)
