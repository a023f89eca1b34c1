"""Gemini CLI."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from sessionctl.model import DAY, HOUR, Entry, Retention, Root, Session
from sessionctl.model.errors import SessionctlError
from sessionctl.model.units import parse_iso
from sessionctl.stores.agents import dialogue, gemini_log, jsonl
from sessionctl.stores.agents.agent import Facts
from sessionctl.stores.agents.base import AgentStore, settings, transcripts
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.locating import first_root, home, variable
from sessionctl.system.jsontext import dig, headline, text_or_none

_UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY, "m": 30 * DAY}


def _project(path: str) -> str | None:
    marker = os.path.join(os.path.dirname(os.path.dirname(path)), ".project_root")
    with suppress(OSError), open(marker, encoding="utf-8", errors="replace") as file:
        return file.read(4096).strip() or None
    return None


class GeminiStore(AgentStore):
    name = "gemini"
    title = "Gemini CLI"
    variables = ("GEMINI_CLI_HOME",)
    default_home = (".gemini",)
    resume = ("gemini", "--resume")
    scanned = "tmp"
    linkable = r"tmp(?:/[^/]+(?:/chats)?)?"
    rules = (
        Rule("transcript", r"tmp/[^/]+/chats", r"session-.+\.jsonl?"),
        Rule("subagent", rf"tmp/[^/]+/chats/{ID}", rf"(?P<alias>{UUID})\.jsonl?"),
        Rule("spill", rf"tmp/[^/]+/tool-outputs/session-{ID}{BELOW}"),
        Rule("sidecar", rf"tmp/[^/]+/{ID}(?:/(?:plans|tasks|tracker){BELOW})"),
        Rule("sidecar", r"tmp/[^/]+/logs", rf"session-{ID}\.jsonl"),
        Rule("unrecognised", rf"tmp/[^/]+/{ID}"),
        Rule("checkpoint", r"tmp/[^/]+", r"checkpoint-.*\.json"),
        Rule("checkpoint", rf"(?:history|tmp/[^/]+/checkpoints){BELOW}"),
        Rule("memory", rf"tmp/[^/]+/memory{BELOW}"),
        Rule("prompt-history", r"tmp/[^/]+", r"logs\.json|shell_history"),
        Rule("settings", "", r"GEMINI\.md|.*\.json"),
        Rule("extensions", rf"(?:skills|extensions){BELOW}"),
    )
    naming = Naming((b"tool-outputs",), rf"tool-outputs/session-{UUID}/[\w@-]+")

    def locate(self) -> Sequence[Root]:
        def root(name: str, *parts: str) -> Root:
            places = variable("GEMINI_CLI_HOME", *parts), ("default", home(*parts))
            return first_root(self.name, name, *places)

        sandbox = root("sandbox", ".cache", ".gemini")
        return (root("home", ".gemini"), *([sandbox] if os.path.isdir(sandbox.path) else []))

    def read_facts(self, path: str) -> Facts:
        if path.endswith(".json"):
            header = gemini_log.document(path)
            summary, messages, updated = header.get("summary"), gemini_log.replay(path), None
        else:
            ends = jsonl.Ends(path)
            header = ends.header()
            summaries = (dig(record, "$set", "summary") for record in ends.last(b'"summary"'))
            summary = next(filter(None, summaries), header.get("summary"))
            messages = (
                m
                for r in ends.first(b'"user"')
                for m in gemini_log.pieces(r)
                if isinstance(m, dict)
            )
            updated = ends.newest("$set", "lastUpdated") or ends.newest("timestamp")
        return Facts(
            headline(summary) or dialogue.first_prompt(gemini_log.entries(messages)),
            _project(path),
            updated or parse_iso(header.get("lastUpdated")),
            text_or_none(header.get("sessionId")),
        )

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        if session.problem:
            raise SessionctlError(str(session.problem))

        def messages() -> Iterator[jsonl.Record]:
            seen = set[str]()  # a session carried into a new file repeats its messages
            for path in transcripts(session):
                for message in gemini_log.replay(path):
                    if (message_id := str(message.get("id", len(seen)))) not in seen:
                        seen.add(message_id)
                        yield message

        return gemini_log.entries(messages())

    @property
    def _settings_file(self) -> str:
        return os.path.join(self.roots[0].path, "settings.json")

    @cached_property
    def _retention(self) -> Any:
        return dig(settings(self._settings_file), "general", "sessionRetention")

    def sweep(self, kind: str, project: str | None) -> Retention | None:
        if dig(self._retention, "enabled") is False:
            return None
        age = re.fullmatch(r"([0-9]{1,9})([hdwm])", str(dig(self._retention, "maxAge")))
        max_age = int(age[1]) * _UNITS[age[2]] if age else 30 * DAY
        # With a count limit, newer sessions can push one out however long its age limit is.
        limited = dig(self._retention, "maxCount") is not None
        return Retention(self.title, max_age, by_mtime=False, by_count=limited)
