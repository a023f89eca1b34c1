"""Settings, each with where it came from.

A flag wins, then the environment, then our config.toml, then the proxy's config, then the default.
Every layer is checked even when a higher one wins, and a bad value never becomes a default.
"""

import os
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

from sessionctl.model import DAY, Policy, Session
from sessionctl.model.errors import SettingsError, cause_of
from sessionctl.model.units import parse_count, parse_duration, parse_size, parsed
from sessionctl.state import paths
from sessionctl.stores.bili import roots as bili
from sessionctl.system.jsontext import dig

T = TypeVar("T")

DEFAULT_MAX_AGE = 7.0 * DAY
DEFAULT_MAX_TOKENS = 1_000_000
AGE_VARIABLE = "BILI_SESSION_GC_MAX_AGE_DAYS"
TOKENS_VARIABLE = "BILI_SESSION_GC_MAX_TOKENS"
KEYS = {"gc": ("older_than", "max_tokens"), "archive": ("to",)}


class Setting(Struct, Generic[T], frozen=True):
    value: T
    source: str


class Settings(Struct, frozen=True):
    max_age: Setting[float]
    max_tokens: Setting[int]
    archive_to: Setting[str]

    def policy(
        self, logs: bool = False, max_size: str | None = None, vacuum: bool = False
    ) -> Policy:
        limit = None if max_size is None else parsed("--max-size", max_size, parse_size)
        logs = logs or limit is not None
        return Policy(time.time(), self.max_age.value, self.max_tokens.value, logs, limit, vacuum)


def selection(older_than: str | None, larger_than: str | None) -> Callable[[Session], bool]:
    """The test that --older-than and --larger-than make together."""
    age = None if older_than is None else parsed("--older-than", older_than, parse_duration)
    size = None if larger_than is None else parsed("--larger-than", larger_than, parse_size)
    now = time.time()
    return lambda s: (
        (age is None or s.last_activity <= now - age) and (size is None or s.size > size)
    )


def _first(default: T, *layers: tuple[str, object, Callable[[str], T]]) -> Setting[T]:
    given = [
        Setting(parsed(source, value, parse), source)
        for source, value, parse in layers
        if value is not None
    ]
    return given[0] if given else Setting(default, "default")


def _days(text: str) -> float:
    """The proxy's own setting. It reads less than a day as zero, so that is refused."""
    seconds = parse_duration(text) if text.strip().replace(".", "", 1).isdigit() else 0
    if seconds < DAY:
        raise ValueError(f"{text!r} is not a number of days, 1 or more")
    return seconds


def _folder(text: str) -> str:
    path = os.path.expanduser(text)
    if not os.path.isabs(path) or "\0" in path:
        raise ValueError(f"{text!r} is not an absolute path")
    return os.path.normpath(path)


def _read_own(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            import tomllib

            document = tomllib.loads(file.read())
    except (OSError, ValueError, RecursionError) as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
            return {}
        cause = "not UTF-8 text; save it as UTF-8" if isinstance(error, UnicodeError) else None
        raise SettingsError(f"{path}: {cause or cause_of(error)}") from None
    known = [f"{table}.{key}" for table, keys in KEYS.items() for key in keys]
    for table, values in document.items():
        is_table = table in KEYS and isinstance(values, dict)
        for name in [f"{table}.{key}" for key in values] if is_table else [table]:
            if name not in known:
                raise SettingsError(
                    f"{path}: unknown key {name!r}; the keys are {', '.join(known)}"
                )
    return document


def load(older_than: str | None = None, max_tokens: str | None = None) -> Settings:
    path = paths.config_file()
    own = _read_own(path)
    proxy_path, proxy = bili.read_config()
    age, tokens = bili.gc_settings(proxy_path, proxy)
    return Settings(
        _first(
            DEFAULT_MAX_AGE,
            ("--older-than", older_than, parse_duration),
            (AGE_VARIABLE, os.environ.get(AGE_VARIABLE) or None, _days),
            (f"gc.older_than in {path}", dig(own, "gc", "older_than"), parse_duration),
            (f"sessions.gc.maxAgeDays in {proxy_path}", age, _days),
        ),
        _first(
            DEFAULT_MAX_TOKENS,
            ("--max-tokens", max_tokens, parse_count),
            (TOKENS_VARIABLE, os.environ.get(TOKENS_VARIABLE) or None, parse_count),
            (f"gc.max_tokens in {path}", dig(own, "gc", "max_tokens"), parse_count),
            (f"sessions.gc.maxTokens in {proxy_path}", tokens, parse_count),
        ),
        _first(paths.archives_dir(), (f"archive.to in {path}", dig(own, "archive", "to"), _folder)),
    )
