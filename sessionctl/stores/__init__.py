"""The registry of stores. All knowledge of other programs' formats lives in this package."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from sessionctl.model.errors import SettingsError
from sessionctl.stores.protocol import Store

# Imported on demand, so that a command pays only for the stores it looks at.
REGISTRY = {
    "billion-context": "bili.store:BiliStore",
    "qwen": "agents.qwen:QwenStore",
    "claude": "agents.claude:ClaudeStore",
    "codex": "agents.codex:CodexStore",
    "gemini": "agents.gemini:GeminiStore",
    "pi": "agents.pi:PiStore",
    "opencode": "opencode.store:OpenCodeStore",
    "copilot": "agents.copilot:CopilotStore",
}
EVERY = tuple(REGISTRY)
#: What gc and archive act on unless told otherwise.
DEFAULT = EVERY[:1]
#: The stores that can have several homes.
AGENTS = EVERY[1:]


def select(asked: Sequence[str] | None, default: Sequence[str] = EVERY) -> list[str]:
    """Store names from repeated --store options, in the registry's order."""
    for name in asked or ():
        if name not in (*REGISTRY, "all"):
            raise SettingsError(f"--store: {name!r} is not one of {', '.join(REGISTRY)}, all")
    return [name for name in REGISTRY if name in (asked or default) or "all" in (asked or ())]


def _class_of(name: str) -> Any:
    module, _, factory = REGISTRY[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), factory)


def variables(name: str) -> Sequence[str]:
    """Without opening the store, whose config may be broken."""
    return tuple(_class_of(name).variables)


def open_store(name: str, home: str | None = None) -> "Store":
    """The home that the environment chooses, or else the one in this folder."""
    store: Store = _class_of(name)(home) if home else _class_of(name)()
    return store
