"""Agents' own settings, which come in layers: the machine's, the user's and each project's."""

import os
from contextlib import suppress
from typing import Any

from sessionctl.model.errors import DamagedError
from sessionctl.system import by_os, jsontext

Settings = dict[str, Any]


def read(*parts: str) -> Settings:
    """Where they cannot be read the agent's defaults are assumed, and those delete soonest."""
    path = os.path.join(*parts)
    with suppress(OSError, DamagedError):
        return jsontext.read_settings(path) if os.path.isfile(path) else {}
    return {}


def of_project(project: str | None, *parts: str) -> Settings:
    return read(project, *parts) if project and os.path.isabs(project) else {}


def variables(prefix: str) -> tuple[str, str]:
    """Those that move the files of `machine_layers`."""
    return f"{prefix}_SYSTEM_SETTINGS_PATH", f"{prefix}_SYSTEM_DEFAULTS_PATH"


def machine_layers(prefix: str, name: str, mac_name: str) -> tuple[Settings, Settings]:
    """The defaults and the overrides of Gemini CLI, or of Qwen Code, which is a fork of it."""
    folder = by_os(
        linux=f"/etc/{name}",
        macos=f"/Library/Application Support/{mac_name}",
        windows=rf"C:\ProgramData\{name}",
    )
    overrides, defaults = map(os.environ.get, variables(prefix))
    overrides = overrides or os.path.join(folder, "settings.json")
    defaults = defaults or os.path.join(os.path.dirname(overrides), "system-defaults.json")
    return read(defaults), read(overrides)


def merged(layers: list[Settings], *keys: str) -> Settings:
    """The table at `keys`, with each value from the last layer that sets it."""
    tables = (jsontext.dig(layer, *keys) for layer in layers)
    return {k: v for table in tables if isinstance(table, dict) for k, v in table.items()}
