"""Claude Code."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from sessionctl.model import DAY, Entry, Retention, Session
from sessionctl.stores.agents import dialogue, jsonl, markers
from sessionctl.stores.agents.agent import Facts
from sessionctl.stores.agents.base import AgentStore, settings, transcripts
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.mentions import Naming
from sessionctl.system.jsontext import dig, headline, number_or_none


class _Line(msgspec.Struct, rename="camel"):
    type: Any = None
    uuid: Any = None
    timestamp: Any = None
    is_meta: Any = None
    message: Any = None


_LINE = msgspec.json.Decoder(_Line)


def _entries(line: _Line) -> Iterator[Entry]:
    if line.type in ("user", "assistant") and not line.is_meta:
        yield from dialogue.from_blocks(line.type, dig(line.message, "content"), line.timestamp)


class ClaudeStore(AgentStore):
    name = "claude"
    title = "Claude Code"
    variables = ("CLAUDE_CONFIG_DIR",)
    default_home = (".claude",)
    likely_homes = (".claude*", ".config/claude*")
    resume = ("claude", "--resume")
    scanned = "projects|file-history|session-env|image-cache|tasks|todos|debug|shell-snapshots"
    linkable = r"projects(?:/[^/]+)?|file-history"
    rules = (
        Rule("transcript", r"projects/[^/]+", rf"{ID}\.jsonl"),
        Rule("spill", rf"projects/[^/]+/{ID}/tool-results{BELOW}"),
        Rule("subagent", rf"projects/[^/]+/{ID}/subagents{BELOW}"),
        Rule("title", rf"projects/[^/]+/{ID}", r"custom-title\.json"),
        Rule("file-history", rf"file-history/{ID}{BELOW}"),
        Rule("sidecar", rf"(?:session-env|image-cache)/{ID}{BELOW}"),
        Rule("sidecar", "todos", rf"{ID}-agent-{UUID}\.json"),
        Rule("debug-log", "debug", rf"{ID}\.txt"),
        Rule("shell-snapshot", "shell-snapshots", r"snapshot-[\w-]+\.sh"),
        Rule("memory", rf"projects/[^/]+/memory{BELOW}"),
        Rule("prompt-history", "", r"history\.jsonl"),
        Rule("settings", "", r"settings\.json|CLAUDE\.md|\.credentials\.json|\.claude\.json"),
        Rule("settings", rf"backups{BELOW}"),
        Rule("extensions", rf"(?:plugins|skills|agents|commands){BELOW}"),
    )
    naming = Naming(
        (b"tool-results", b"debug", b"shell-snapshots"),
        rf"{UUID}/tool-results/[\w@-]+|debug/{UUID}|shell-snapshots/[\w-]+",
    )

    def read_facts(self, path: str) -> Facts:
        ends = jsonl.Ends(path)
        named = (
            record.get(key)
            for key in ("customTitle", "aiTitle")
            for record in ends.last(f'"{key}"'.encode())
        )
        lines = (msgspec.convert(record, _Line) for record in ends.first(b'"user"'))
        prompts = (entry for line in lines for entry in _entries(line))
        return Facts(
            headline(next(filter(None, named), None)) or dialogue.first_prompt(prompts),
            ends.first_text("cwd"),
            ends.newest("timestamp"),
        )

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        for line in jsonl.merged(transcripts(session), _LINE, lambda line: line.uuid):
            yield from _entries(line)

    def live(self) -> Mapping[str, markers.Live]:
        return markers.live_sessions(os.path.join(self.roots[0].path, "sessions"))

    @property
    def _settings_file(self) -> str:
        return os.path.join(self.roots[0].path, "settings.json")

    @cached_property
    def _retention(self) -> Retention:
        days = number_or_none(settings(self._settings_file).get("cleanupPeriodDays"))
        return Retention(self.title, (days if days and days >= 1 else 30) * DAY)

    def sweep(self, kind: str, project: str | None) -> Retention | None:
        return self._retention
