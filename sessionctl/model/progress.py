"""How long work reports on itself."""

from collections.abc import Callable

#: Told (what is being done, units done, units in all).
Progress = Callable[[str, int, int], None]


class ByteCount(int):
    """A total whose units are bytes."""


def no_progress(label: str, done: int, total: int) -> None:
    """For callers with nobody watching."""
