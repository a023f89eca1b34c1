"""The registry of stores. All knowledge of other programs' formats lives in this package."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from sessionctl.model.errors import SettingsError

if TYPE_CHECKING:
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


def select(asked: Sequence[str] | None, default: Sequence[str] = EVERY) -> list[str]:
    """Store names from repeated --store options, in the registry's order."""
    for name in asked or ():
        if name not in (*REGISTRY, "all"):
            raise SettingsError(f"--store: {name!r} is not one of {', '.join(REGISTRY)}, all")
    return [name for name in REGISTRY if name in (asked or default) or "all" in (asked or ())]


def open_store(name: str, home: str | None = None) -> "Store":
    """The home that the environment chooses, or else the one in this folder."""
    module, _, factory = REGISTRY[name].partition(":")
    opener = getattr(import_module(f"{__name__}.{module}"), factory)
    store: Store = opener(home) if home else opener()
    return store


def present(asked: Sequence[str] | None) -> list["Store"]:
    """The stores asked for by name, or else the default one and any other that exists here."""
    named = {*(asked or ()), *DEFAULT}
    stores = map(open_store, select(asked))
    return [s for s in stores if s.name in named or any(os.path.isdir(r.path) for r in s.roots)]
