"""Gemini CLI's `general.sessionRetention`, under which any invalid value deletes nothing."""

import re
from math import inf

from msgspec import Struct

from sessionctl.model import DAY, HOUR
from sessionctl.stores.agents.settings import Settings
from sessionctl.system.jsontext import number_or_none

_UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY, "m": 30 * DAY}


class Limits(Struct, frozen=True):
    age: float = inf
    count: float = inf


def _period(text: object) -> float | None:
    match = re.fullmatch(r"([0-9]{1,15})([hdwm])", text) if isinstance(text, str) else None
    return int(match[1]) * _UNITS[match[2]] or None if match else None


def limits(retention: Settings) -> Limits:
    written, count = retention.get("maxAge", "30d"), number_or_none(retention.get("maxCount"))
    age = _period(written) if written else inf
    too_short = not age or age < (_period(retention.get("minRetention")) or DAY)
    if not retention.get("enabled", True) or too_short or (count is not None and count < 1):
        return Limits()
    return Limits(age or inf, count or inf)
