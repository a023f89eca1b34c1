"""Drives the framer and the fold from any source of bytes."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from sessionctl.model.errors import DamagedError
from sessionctl.stream.fold import EMPTY, ERROR, TRUNCATED, Fold
from sessionctl.stream.sse import Framer
from sessionctl.stream.watchdog import Watchdog

READ_SIZE = 1 << 16
EXCERPT = 300
#: How much of a server's error is looked at.
ERROR_SOURCE = 4096

#: Shown the fold after each read.
Watcher = Callable[[Fold], None]


def describe(start: bytes) -> str | None:
    """What a body that is no event stream is instead."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    kinds = {
        b"<": "an HTML page",
        b"{": "a JSON document",
        b"[": "a JSON document",
        b"\x1f\x8b": "gzip data",
        b"\xff\xfe": "UTF-16 text",
        b"PLAINTEXT DUMP": "a request dump",
    }
    return next((kind for magic, kind in kinds.items() if text.startswith(magic)), None)


def pour(read: Callable[[int], bytes], fold: Fold, watch: Watcher) -> None:
    """Read until the stream or the input ends, and end the fold."""
    framer, start = Framer(), b""
    try:
        while not fold.status and (chunk := read(READ_SIZE)):
            if len(start) < EXCERPT:
                start += chunk[:ERROR_SOURCE]
            for kind, data in framer.feed(chunk):
                fold.add(kind, data)
            watch(fold)
        fold.close(None if fold.status else framer.unclosed())
    except DamagedError as error:
        fold.fail(ERROR, str(error))
    watch(fold)
    other = describe(start)
    if other and fold.status in (EMPTY, TRUNCATED) and fold.events == fold.warnings["badEvent"]:
        fold.status = ERROR
        fold.error = f"this is {other}, not an event stream: {start.decode(errors='replace')}"


def shortened(error: str | None) -> str | None:
    return error and " ".join(error[:ERROR_SOURCE].split())[: 2 * EXCERPT]


def fold_bytes(
    read: Callable[[int], bytes], watch: Watcher = lambda _: None, max_time: float = inf
) -> dict[str, Any]:
    """The record of a saved or piped stream. Ctrl-C gives a record that is marked as cancelled."""
    fold = Fold()
    Watchdog(max_time).run(partial(pour, read, fold, watch), fold, hang_up=lambda: None)
    fold.error = shortened(fold.error)
    return fold.record()
