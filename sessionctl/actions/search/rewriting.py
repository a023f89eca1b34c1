"""Replacing one shard: what is still good is copied, and the rest is read from the sessions."""

import errno
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import BinaryIO

from msgspec import Struct

from sessionctl.actions.search import shard
from sessionctl.actions.search.copies import Copy, content_mark
from sessionctl.actions.search.shard import Blocks, Indexed, Shard, Writer
from sessionctl.model.errors import SessionctlError
from sessionctl.state.cache import has_room
from sessionctl.stores.searchable import ConfidentialStore
from sessionctl.system.writing import replacing

#: A session that would take more than this is mostly talk, and is as quickly read where it lies.
_MAX_SESSION_BYTES = 128 << 20
#: The free space is looked at once in this many bytes.
_ROOM_STEP = 1 << 20


class Update(Struct, frozen=True):
    path: str
    kept: Sequence[Indexed]
    missing: Sequence[Copy]

    @property
    def effort(self) -> int:
        return sum([copy.size for copy in self.missing])


def _within_limits(
    file: BinaryIO, packed: Iterable[tuple[bytes, bytes]]
) -> Iterator[tuple[bytes, bytes]]:
    start = file.tell()
    for words, text in packed:
        size = len(words) + len(text)
        is_due = (file.tell() - 1) // _ROOM_STEP < (file.tell() + size) // _ROOM_STEP
        if is_due and not has_room(size + _ROOM_STEP):
            raise OSError(errno.ENOSPC, "no room for the index")
        if file.tell() + size - start > _MAX_SESSION_BYTES:
            raise SessionctlError("too large for the index")
        yield words, text


def _read(copy: Copy) -> Generator[tuple[bytes, bytes], None, None]:
    with copy.opened() as session:
        store = copy.listed.store
        if isinstance(store, ConfidentialStore) and store.is_confidential(session):
            raise SessionctlError("encrypted")
        yield from shard.pack(copy.passages(session))


def _fill(file: BinaryIO, update: Update, old: Shard) -> None:
    writer = Writer(file)

    def carried(indexed: Indexed) -> Blocks | None:
        return indexed.blocks and writer.add(_within_limits(file, old.packed(indexed.blocks)))

    def read(copy: Copy) -> Blocks | None:
        """Where this gives None, each search reads the session, or says why it cannot."""
        try:
            with closing(_read(copy)) as packed:
                return writer.add(_within_limits(file, packed))
        except (OSError, SessionctlError, UnicodeError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
                raise
            return None

    table = [Indexed(each.key, each.marks, carried(each)) for each in update.kept]
    earlier, done = shard.by_mark(old.sessions), set(shard.by_mark(table))
    for copy in update.missing:
        session, marks, same = copy.listed.session, [copy.mark], None
        if (session.key, copy.mark) in done:
            continue  # a backup of what has just been read
        if not copy.archive:
            marks += [content := content_mark(session), copy.future_mark]
            if any(each.path.endswith(".zst") for each in session.files):
                same = earlier.get((session.key, content))
        table.append(Indexed(session.key, tuple(marks), carried(same) if same else read(copy)))
        done.update([(session.key, mark) for mark in marks])
    writer.finish(table)


def carry_out(update: Update) -> None:
    """A shard that cannot be replaced goes, for it may hold what is gone or is now encrypted."""
    if update.kept or update.missing:
        with suppress(OSError, SessionctlError):
            with replacing(update.path) as file, shard.reading(update.path) as old:
                _fill(file, update, old)
            return
    shard.drop(update.path)
