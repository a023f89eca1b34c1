"""Drives the framer and the fold from any source of bytes."""

from collections.abc import Callable
from typing import Any

from sessionctl.model.errors import DamagedError
from sessionctl.stream.fold import CANCELLED, EMPTY, ERROR, TRUNCATED, Fold
from sessionctl.stream.sse import Framer

READ_SIZE = 1 << 16
EXCERPT = 300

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


def pour(read: Callable[[int], bytes], fold: Fold, watch: Watcher) -> tuple[Framer, bytes]:
    """Read until the stream or the input ends. Returns the framer and the body's first bytes."""
    framer, start = Framer(), b""
    try:
        while not fold.status and (chunk := read(READ_SIZE)):
            if len(start) < EXCERPT:
                start += chunk[:READ_SIZE]
            for kind, data in framer.feed(chunk):
                fold.add(kind, data)
            watch(fold)
    except DamagedError as error:
        fold.fail(ERROR, str(error))
    return framer, start


def conclude(fold: Fold, framer: Framer, start: bytes) -> None:
    """The input has ended."""
    try:
        fold.close(None if fold.status else framer.unclosed())
    except DamagedError as error:
        fold.fail(ERROR, str(error))
    kind = describe(start)
    if kind and fold.status in (EMPTY, TRUNCATED) and fold.events == fold.warnings["badEvent"]:
        fold.status = ERROR
        fold.error = f"this is {kind}, not an event stream: {start.decode(errors='replace')}"


def shortened(error: str | None, limit: int = 2 * EXCERPT) -> str | None:
    return error and " ".join(error[: 4 * limit].split())[:limit]


def fold_bytes(read: Callable[[int], bytes], watch: Watcher = lambda _: None) -> dict[str, Any]:
    """The record of a saved or piped stream. Ctrl-C gives a record that is marked as cancelled."""
    fold = Fold()
    try:
        conclude(fold, *pour(read, fold, watch))
    except KeyboardInterrupt:
        fold.fail(CANCELLED, "cancelled")
    fold.error = shortened(fold.error)
    return fold.record()
