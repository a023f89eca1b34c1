"""A JSON Lines record of every removal, in two files of bounded size."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from sessionctl.model import DAY, Item
from sessionctl.model.units import iso
from sessionctl.state import paths
from sessionctl.system import jsontext, native

MAX_BYTES = 10_000_000
_BINARY = getattr(os, "O_BINARY", 0)  # or Windows would write CRLF


def path() -> str:
    return os.path.join(paths.log_dir(), "audit.jsonl")


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return iso(second)


class AuditLog:
    """Never fails a sweep. On a full disk, lines wait until removals have made room for them."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._size = 0
        self._waiting = bytearray()
        self._mid_line = False
        self._writing = threading.Lock()
        self.error: OSError | None = None

    def removed(self, item: Item, last_touched: float | None) -> None:
        age = None if last_touched is None else round((time.time() - last_touched) / DAY, 2)
        self.write(
            "removed",
            store=item.store,
            kind=item.kind,
            session=item.session,
            path=item.path,
            bytes=item.bytes,
            ageDays=age,
            reason=item.reason,
        )

    def write(self, event: str, **fields: Any) -> None:
        line = jsontext.ascii_line({"time": _stamp(int(time.time())), "event": event, **fields})
        with self._writing:
            self._waiting += line + b"\n"
            self.flush()

    def _open(self) -> int:
        os.makedirs(os.path.dirname(path()), 0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            if os.path.getsize(path()) >= MAX_BYTES and not self._mid_line:
                native.replace(path(), f"{path()}.1")
        descriptor = os.open(path(), os.O_WRONLY | os.O_APPEND | os.O_CREAT | _BINARY, 0o600)
        self._size = os.fstat(descriptor).st_size
        return descriptor

    def flush(self) -> None:
        try:
            while self._waiting:
                if self._size >= MAX_BYTES and not self._mid_line:
                    self.close()
                if self._descriptor is None:
                    self._descriptor = self._open()
                written = os.write(self._descriptor, self._waiting)
                self._mid_line = written < len(self._waiting)
                self._size += written
                del self._waiting[:written]
            self.error = None
        except OSError as error:
            self.error = error

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def audit_log() -> Iterator[AuditLog]:
    log = AuditLog()
    try:
        yield log
    finally:
        log.flush()
        log.close()
