"""Where each program puts its junk, and for how long its user has told it to keep that."""

import math
import os
from collections.abc import Callable, Iterator
from typing import Any

from sessionctl.model import DAY
from sessionctl.model.errors import DamagedError
from sessionctl.stores import locating
from sessionctl.stores.junk.rule import Home, Place
from sessionctl.system import jsontext, native
from sessionctl.system.jsontext import dig, number_or_none, text_or_none


def _settings(*parts: str) -> dict[str, Any] | None:
    """None for a file that is there and cannot be read."""
    path = os.path.join(*parts, "settings.json")
    try:
        return jsontext.read_settings(path) if os.path.exists(path) else {}
    except (OSError, DamagedError):
        return None


def _retention(settings: dict[str, Any] | None, *keys: str) -> float:
    """Settings that cannot be read may ask for any length of time."""
    return math.inf if settings is None else (number_or_none(dig(settings, *keys)) or 0) * DAY


def in_home(*below: str) -> Callable[[Home], list[Place]]:
    return lambda home: [Place("home", home.path, below)]


def temp(home: Home) -> list[Place]:
    return [Place("temp folder", native.temp_dir())]


def claude_temp(home: Home) -> list[Place]:
    name = "claude" if native.NAME == "windows" else f"claude-{native.user_id()}"
    if chosen := os.environ.get("CLAUDE_CODE_TMPDIR"):
        return [Place("CLAUDE_CODE_TMPDIR", os.path.abspath(chosen), (name,))]
    base = "/private/tmp" if native.NAME == "macos" else native.temp_dir()
    return [Place("temp folder", base, (name,))]


def claude_cache(home: Home) -> list[Place]:
    below = ("claude-cli-nodejs", "Cache") if native.NAME == "windows" else ("claude-cli-nodejs",)
    retention = _retention(_settings(home.path), "cleanupPeriodDays")
    return [Place("cache folder", native.cache_dir(), below, retention)]


def _default_and_xdg(variable: str, default: str, *below: str) -> list[Place]:
    places = [Place("default", locating.home(".local", default), below)]
    if os.path.isabs(moved := os.environ.get(variable, "")):
        places.append(Place(variable, moved, below))
    return places


def claude_versions(home: Home) -> list[Place]:
    return _default_and_xdg("XDG_DATA_HOME", "share", "claude", "versions")


def claude_version_locks() -> list[Place]:
    return _default_and_xdg("XDG_STATE_HOME", "state", "claude", "locks")


def copilot_packages(home: Home) -> list[Place]:
    cached = Place("cache folder", native.cache_dir(), ("copilot", "pkg"))
    return [cached, Place("home", home.path, ("pkg",))]


def _qwen_configured(settings: Any, project: str | None, retention: float) -> Iterator[Place]:
    folder = os.path.expanduser(text_or_none(dig(settings, "model", "openAILoggingDir")) or "")
    if os.path.isabs(folder):
        yield Place("model.openAILoggingDir", os.path.normpath(folder), (), retention)
    elif folder and project:
        parts = [part for part in os.path.normpath(folder).split(os.sep) if part != os.curdir]
        ups = parts.count(os.pardir)  # normpath leaves these only at the start
        base = os.path.normpath(os.path.join(project, *parts[:ups]))
        yield Place("model.openAILoggingDir", base, tuple(parts[ups:]), retention)


def qwen_api_logs(home: Home) -> Iterator[Place]:
    """A project's settings count only if the user trusts it, so both its and the user's apply."""
    days, user = ("model", "openAILogRetentionDays"), _settings(home.path)
    yield from _qwen_configured(user, None, _retention(user, *days))
    projects = {session.project for session in home.sessions if session.project}
    for project in sorted(filter(os.path.isabs, projects)):
        own = _settings(project, ".qwen")
        retention = max(_retention(user, *days), _retention(own, *days))
        yield Place("project", os.path.normpath(project), ("logs", "openai"), retention)
        for settings in (user, own):
            yield from _qwen_configured(settings, project, retention)
