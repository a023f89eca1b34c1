"""An archived session's conversation, made readable even where nothing can be written."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from sessionctl.engine.sessions import readable
from sessionctl.model import PRIMARY_KINDS, ROWS, File, Session
from sessionctl.model.errors import DamagedError
from sessionctl.state.cache import has_room
from sessionctl.stores.transcripts.sources import lending
from sessionctl.vault import catalog, container

_KINDS = PRIMARY_KINDS | {ROWS, "companion", "subagent"}


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


@contextmanager
def _member(archive: str, name: str) -> Iterator[io.BufferedReader]:
    with container.reading(archive) as contents:
        chunks = next((chunks for file, chunks in contents.files() if file.member == name), None)
        if chunks is None:
            raise DamagedError(f"{name} is no longer in {archive}")
        yield io.BufferedReader(_Chunks(chunks))


@contextmanager
def opened(session: Session, *, spills: bool = True) -> Iterator[Session]:
    """The session with files that its store can read. Raises OSError or SessionctlError.

    They are unpacked if there is room. Streaming each from the archive is slower.
    """
    kinds = _KINDS | {"spill"} if spills else _KINDS
    if not session.archive:
        yield session
        return
    archive = session.archive
    packed = [p for p in catalog.at(archive).manifest().files_of(session.key) if p.kind in kinds]
    with ExitStack() as stack:
        try:
            fits = has_room(sum(each.size for each in packed))
            found = stack.enter_context(readable(session, kinds)) if fits else None
        except OSError:
            found = None
        if not found:
            members = {os.path.join(archive, *p.member.split("/")): p for p in packed}
            streams = {path: partial(_member, archive, p.member) for path, p in members.items()}
            stack.enter_context(lending(streams))
            files = [File(path, p.kind, p.size, p.mtime_ns) for path, p in members.items()]
            found = replace(session, files=tuple(files))
        yield found
