"""Settings, each with where it came from.

A flag wins, then the environment, then our config.toml, then the proxy's config, then the default.
Every layer is checked even when a higher one wins, and a bad value never becomes a default.
"""

import os
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from math import inf
from typing import Any, TypeVar

from msgspec import Struct

from sessionctl.model import DAY
from sessionctl.model.errors import SettingsError, cause_of
from sessionctl.model.units import parse_count, parse_duration, parsed
from sessionctl.state import folders, paths, volumes
from sessionctl.system.files import is_link
from sessionctl.system.jsontext import dig

T = TypeVar("T")

DEFAULT_MAX_AGE = 7.0 * DAY
DEFAULT_MAX_TOKENS = 1_000_000
AGE_VARIABLE = "BILI_SESSION_GC_MAX_AGE_DAYS"
TOKENS_VARIABLE = "BILI_SESSION_GC_MAX_TOKENS"
BACKUPS = ("at-risk", "all", "none")
KEYS = {
    "gc": ("older_than", "max_tokens"),
    "archive": ("to",),
    "tidy": ("archive_after", "compress_after", "backup", "keep_removed"),
}
_MAX_BYTES = 1_000_000


class Setting[T](Struct, frozen=True):
    value: T
    source: str


class Limits(Struct, frozen=True):
    """gc's."""

    max_age: Setting[float]
    max_tokens: Setting[int]


class TidyRules(Struct, frozen=True):
    """Ages are in seconds, and infinite for never."""

    archive_after: float = 30 * DAY
    compress_after: float = 3 * DAY
    backup: str = "at-risk"
    keep_removed: float = 30 * DAY


def _first[T](default: T, *layers: tuple[str, object, Callable[[str], T]]) -> Setting[T]:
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


def _age_or_never(text: str) -> float:
    return inf if text.strip().lower() == "never" else parse_duration(text)


def _backup(text: str) -> str:
    if (choice := text.strip().lower()) not in BACKUPS:
        raise ValueError(f"{text!r} is not one of {', '.join(BACKUPS)}")
    return choice


def _folder(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError(f"{text!r} has a control character; put a Windows path in single quotes")
    if not os.path.isabs(path := os.path.expanduser(text)):
        raise ValueError(f"{text!r} is not an absolute path")
    return os.path.normpath(path)


def _locate() -> str:
    """The config file where the variables put it, or else one that an earlier run used."""
    name = os.path.basename(paths.config_file())
    for folder in folders.config_dirs():
        if volumes.is_away(folder):
            raise SettingsError(f"{folder}: the settings cannot be read. {volumes.way_out(folder)}")
        if os.path.lexists(path := os.path.join(folder, name)):
            return path
    return paths.config_file()


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            if len(text := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                raise ValueError(f"larger than the limit of {_MAX_BYTES:,} characters")
            return tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not is_link(path):
            return {}
        cause = "not UTF-8 text; save it as UTF-8" if isinstance(error, UnicodeError) else None
        raise SettingsError(f"{path}: {cause or cause_of(error)}") from None


def _strange_keys(table: dict[str, Any], known: Collection[str], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and any(each.startswith(f"{name}.") for each in known):
            yield from _strange_keys(value, known, f"{name}.")
        elif name not in known or "." in key:
            yield name


class Settings:
    """config.toml. `stores` are the names that it may use, and `agents` those with homes."""

    def __init__(self, stores: Collection[str], agents: Collection[str]) -> None:
        self.path = _locate()
        self._document = _read(self.path)
        general = [f"{table}.{key}" for table, keys in KEYS.items() for key in keys]
        known = {*general, *(f"homes.{agent}" for agent in agents)}
        known |= {f"tidy.{store}.{key}" for store in stores for key in KEYS["tidy"]}
        for name in _strange_keys(self._document, known):
            raise SettingsError(
                f"{self.path}: unknown key {name!r}; the keys are {', '.join(general)}, "
                f"tidy.STORE.KEY and homes.AGENT, with the names {', '.join(stores)}"
            )
        self.archive_to = _first(paths.archives_dir(), (*self._at("archive", "to"), _folder))
        self.homes = {agent: self._homes(agent) for agent in agents}
        if self._document:
            self.limits()
            for store in stores:
                self.tidy(store, TidyRules())

    def _at(self, *keys: str) -> tuple[str, object]:
        return f"{'.'.join(keys)} in {self.path}", dig(self._document, *keys)

    def _homes(self, agent: str) -> list[str]:
        source, value = self._at("homes", agent)
        listed = value if isinstance(value, list) else [] if value is None else [value]
        return [parsed(source, folder, _folder) for folder in listed]

    def limits(
        self,
        older_than: str | None = None,
        max_tokens: str | None = None,
        proxy: Mapping[str, tuple[str, object]] = {},
    ) -> Limits:
        """`proxy` has (source, value as written) by the keys of `[gc]`."""
        return Limits(
            _first(
                DEFAULT_MAX_AGE,
                ("--older-than", older_than, parse_duration),
                (AGE_VARIABLE, os.environ.get(AGE_VARIABLE) or None, _days),
                (*self._at("gc", "older_than"), parse_duration),
                (*proxy.get("older_than", ("", None)), _days),
            ),
            _first(
                DEFAULT_MAX_TOKENS,
                ("--max-tokens", max_tokens, parse_count),
                (TOKENS_VARIABLE, os.environ.get(TOKENS_VARIABLE) or None, parse_count),
                (*self._at("gc", "max_tokens"), parse_count),
                (*proxy.get("max_tokens", ("", None)), parse_count),
            ),
        )

    def tidy(
        self, store: str, defaults: TidyRules, flags: Mapping[str, str | None] = {}
    ) -> TidyRules:
        """`flags` are by key, as typed."""

        def value(key: str) -> Any:
            parse: Callable[[str], Any] = _backup if key == "backup" else _age_or_never
            return _first(
                getattr(defaults, key),
                (f"--{key.replace('_', '-')}", flags.get(key), parse),
                (*self._at("tidy", store, key), parse),
                (*self._at("tidy", key), parse),
            ).value

        return TidyRules(*map(value, KEYS["tidy"]))
