"""Sizes, durations and times, as people type and read them."""

import re
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import groupby
from typing import TypeVar

import humanize

from sessionctl.model.errors import SettingsError

T = TypeVar("T")

HOUR = 3_600
DAY = 86_400

_QUANTITY = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,18})?) ?([a-z]*)")
_SECONDS = {
    name: seconds
    for seconds, names in {
        1: "s sec second seconds",
        60: "min minute minutes",
        HOUR: "h hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
        365 * DAY: "y year years",
    }.items()
    for name in names.split()
}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_LAST_SECOND = 253_402_300_799  # of the year 9999


def _quantity(text: str, units: dict[str, int], expected: str) -> float:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not {expected}")
    return float(match[1]) * units[match[2]]


def parse_duration(text: str, bare_unit: int = DAY) -> float:
    """Seconds. There is no unit `m`: minutes taken for months would delete far too much."""
    expected = "a duration such as 30d, 12h or 2w (units: s, min, h, d, w, y)"
    seconds = _quantity(text, _SECONDS | {"": bare_unit}, expected)
    if not seconds:
        raise ValueError("a duration must be above zero")
    return seconds


def parse_size(text: str) -> int:
    return round(_quantity(text, _BYTES, "a size such as 500MB, 2GB or 1.5GiB"))


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}|[0-9]{1,3}(?:[,_][0-9]{3}){1,5}", text.strip()):
        raise ValueError(f"{text!r} is not a whole number such as 1000000")
    count = int(text.replace(",", ""))
    if not count:
        raise ValueError("the number must be above zero")
    return count


def parsed[T](source: str, value: object, parse: Callable[[str], T]) -> T:
    """Parse a setting, and name where it came from if it is bad."""
    try:
        return parse(str(value))
    except ValueError as error:
        raise SettingsError(f"{source}: {error}") from None


def iso(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(max(seconds, 0), _LAST_SECOND)))


def parse_iso(value: object) -> float | None:
    try:
        return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else None
    except (ValueError, OverflowError, OSError):
        return None


def size_text(size: int) -> str:
    return humanize.naturalsize(size) if abs(size) >= 1000 else f"{size} B"


def duration_text(seconds: float) -> str:
    """In the units that parse_duration reads, rounded down."""
    for unit, name in ((DAY, "d"), (HOUR, "h"), (60, "min")):
        if seconds >= unit:
            return f"{int(seconds // unit)}{name}"
    return f"{int(max(seconds, 0))}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ranges(refs: Iterable[str]) -> str:
    """`m00001-m00004, m00007`."""
    numbers = sorted({int(ref[1:]) for ref in refs if re.fullmatch(r"m[0-9]{1,9}", ref)})
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    spans = [f"m{run[0]:05d}" + (f"-m{run[-1]:05d}" if run[1:] else "") for run in runs]
    return ", ".join(spans if len(spans) <= 40 else [*spans[:30], "...", *spans[-9:]]) or "none"
