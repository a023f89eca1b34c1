"""What earlier runs knew, for a run that cannot see it: a volume is away, or a key is not set.

Unlike the cache, this guards data, so it lies where no variable moves it. It holds no text of
any session.
"""

import json
import os
from contextlib import suppress
from typing import TypeVar

import msgspec

from sessionctl.state import paths
from sessionctl.system.writing import discard, save

T = TypeVar("T")


def _path(topic: str) -> str:
    return os.path.join(paths.usual_dirs()[2], "known", f"{topic}.json")


# The standard json, unlike msgspec, can carry file names that are not valid UTF-8.
def recall[T](topic: str, kind: type[T]) -> dict[str, T]:
    with suppress(OSError, ValueError, RecursionError), open(_path(topic), "rb") as file:
        return msgspec.convert(json.load(file), dict[str, kind])  # type: ignore[valid-type]
    return {}


def remember[T](topic: str, facts: dict[str, T], before: dict[str, T]) -> None:
    """Writes only what differs from `before`, which was recalled. A full disk is no failure."""
    with suppress(OSError):
        if facts and facts != before:
            save(_path(topic), json.dumps(msgspec.to_builtins(facts)).encode(), durable=True)
        elif before and not facts:
            discard(_path(topic))
