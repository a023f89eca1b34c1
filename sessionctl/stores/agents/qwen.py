"""Qwen Code."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from sessionctl.model import DAY, Entry, Retention, Root, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents import dialogue, jsonl, markers
from sessionctl.stores.agents.agent import Facts, PinsAndTitles
from sessionctl.stores.agents.base import AgentStore, settings, transcripts
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.locating import first_root, home, variable
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig, headline, number_or_none, text_or_none

_CHATS = r"projects/[^/]+(?:/chats)?(?:/archive)?"
_ROLES = {"user": "user", "assistant": "assistant", "tool_result": "tool"}


class _Line(msgspec.Struct):
    type: Any = None
    uuid: Any = None
    timestamp: Any = None
    message: Any = None


_LINE = msgspec.json.Decoder(_Line)


def _entries(kind: Any, message: Any, time: Any) -> Iterator[Entry]:
    if isinstance(kind, str) and kind in _ROLES:
        yield from dialogue.from_parts(_ROLES[kind], dig(message, "parts"), time)


class QwenStore(AgentStore):
    name = "qwen"
    title = "Qwen Code"
    variables = ("QWEN_HOME", "QWEN_RUNTIME_DIR")
    archived_folder = "archive"
    default_home = (".qwen",)
    likely_homes = (".qwen*",)
    resume = ("qwen", "--resume")
    scanned = "projects|file-history|todos|tmp|debug"
    linkable = r"projects(?:/[^/]+(?:/chats)?)?|file-history"
    rules = (
        Rule("transcript", _CHATS, rf"{ID}\.jsonl"),
        Rule("title", _CHATS, rf"{ID}\.title\.json"),
        Rule("sidecar", _CHATS, rf"{ID}\..+"),
        Rule("pins", r"projects/[^/]+", r"session-organization\.v1\.json"),
        Rule("subagent", rf"projects/[^/]+/subagents/{ID}{BELOW}"),
        Rule("file-history", rf"file-history/{ID}{BELOW}"),
        Rule("sidecar", "todos", rf"{ID}\.json"),
        Rule("spill", r"tmp/[0-9a-f]{64}", r"[\w-]+\.output"),
        Rule("spill", r"tmp/[0-9a-f]{64}/tool-results"),
        Rule("debug-log", "debug", rf"{ID}\.txt"),
        Rule("memory", rf"(?:projects/[^/]+/memory|memories){BELOW}"),
        Rule(
            "settings", "", r"settings\.json|.*\.md|oauth_creds\.json|mcp-oauth-tokens\.json|\.env"
        ),
        Rule("extensions", rf"(?:skills|extensions|extension-store){BELOW}"),
    )
    naming = Naming(
        (b".output", b"tool-results", b"debug"),
        rf"[0-9a-f]{{64}}/(?:tool-results/[\w@-]+|[\w-]+\.output)|debug/{UUID}",
    )

    @cached_property
    def _home(self) -> Root:
        return first_root(self.name, "home", variable("QWEN_HOME"), ("default", home(".qwen")))

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return settings(os.path.join(self._home.path, "settings.json"))

    def locate(self) -> Sequence[Root]:
        configured = text_or_none(dig(self._settings, "advanced", "runtimeOutputDir")) or ""
        configured = os.path.expanduser(configured)
        runtime = first_root(
            self.name,
            "runtime",
            variable("QWEN_RUNTIME_DIR"),
            # A relative setting names a folder in each project, which we cannot list.
            ("advanced.runtimeOutputDir", configured if os.path.isabs(configured) else None),
            (self._home.source, self._home.path),
        )
        return (self._home,) if runtime.path == self._home.path else (self._home, runtime)

    def read_facts(self, path: str) -> Facts:
        ends = jsonl.Ends(path)
        renamed = (dig(r, "systemPayload", "customTitle") for r in ends.last(b'"custom_title"'))
        prompts = (
            entry
            for record in ends.first(b'"user"')
            if record.get("provenance", "real_user") == "real_user"
            for entry in _entries(record.get("type"), record.get("message"), None)
        )
        return Facts(
            headline(next(filter(None, renamed), None)) or dialogue.first_prompt(prompts),
            ends.first_text("cwd"),
            ends.newest("timestamp"),
        )

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        for line in jsonl.merged(transcripts(session), _LINE, lambda line: line.uuid):
            yield from _entries(line.type, line.message, line.timestamp)

    def live(self) -> Mapping[str, markers.Live]:
        locks = os.path.join(self.roots[-1].path, "tmp", "session-writer-locks")
        running = markers.live_sessions(os.path.join(self._home.path, "sessions"))
        return markers.live_sessions(locks, ".lock") | running

    def marks(self, found: Found) -> PinsAndTitles:
        marks = PinsAndTitles()
        for _, file in found.by_kind["pins"]:
            try:
                listed = jsontext.read_object(file.path).get("sessions", {})
                marks.pinned.update(key for key, value in listed.items() if dig(value, "pinnedAt"))
            except (DamagedError, AttributeError) as error:
                raise DamagedError(f"{file.path}: {error}") from None
        return marks

    def sweep(self, kind: str, project: str | None) -> Retention | None:
        if kind == "spill":
            return Retention(self.title, DAY)
        days = number_or_none(dig(self._settings, "general", "cleanupPeriodDays"))
        swept = kind in ("file-history", "subagent")
        return Retention(self.title, (30 if days is None else days) * DAY) if swept else None
