"""Replacing one shard: what is still good is copied, and the rest is read from the sessions."""

import errno
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO

from msgspec import Struct

from sessionctl.actions.search import shard
from sessionctl.actions.search.copies import Copy, content_mark
from sessionctl.actions.search.shard import Block, Indexed, Shard
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.state.cache import has_room
from sessionctl.stores.searchable import ConfidentialStore
from sessionctl.system.writing import replacing

#: A session that would take more than this is mostly talk, and is as quickly read where it lies.
_MAX_SESSION_BYTES = 128 << 20
#: The free space is looked at once in this many bytes.
_ROOM_STEP = 1 << 20

_Blocks = tuple[Block, ...] | None


class Update(Struct, frozen=True):
    path: str
    kept: Sequence[Indexed]
    missing: Sequence[Copy]

    @property
    def effort(self) -> int:
        return sum([copy.size for copy in self.missing])


def _write(file: BinaryIO, blocks: Iterable[tuple[bytes, bytes]]) -> _Blocks:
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


def _read_into(file: BinaryIO, copy: Copy) -> _Blocks:
    """None for one that is encrypted or unreadable. Each search then reads it, or says why not."""
    start, blocks, store = file.tell(), None, copy.listed.store
    try:
        with copy.opened() as session:
            if not (isinstance(store, ConfidentialStore) and store.is_confidential(session)):
                blocks = _write(file, shard.packed(copy.passages(session)))
    except (OSError, SessionctlError, UnicodeError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
            raise
    if blocks is None:
        file.truncate(file.seek(start))
    return blocks


def _fill(file: BinaryIO, update: Update, old: Shard) -> None:
    def carried(indexed: Indexed) -> _Blocks:
        return indexed.blocks and _write(file, old.raw(indexed.blocks))

    table = [Indexed(each.key, each.marks, carried(each)) for each in update.kept]
    earlier, done = shard.by_mark(old.table), set(shard.by_mark(table))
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


def carry_out(update: Update) -> None:
    """A shard that cannot be replaced goes, for it may hold what is gone or is now encrypted."""
    if update.kept or update.missing:
        with suppress(OSError, DamagedError):
            with replacing(update.path) as file, shard.reading(update.path) as old:
                _fill(file, update, old)
            return
    shard.drop(update.path)
