"""Gemini CLI. A transcript is a log of edits, which has to be replayed."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from math import inf
from typing import Any

from sessionctl.errors import DamagedError
from sessionctl.model import DAY, HOUR, Entry, Policy, Root, Session, Threat
from sessionctl.stores.agents import dialogue, jsonl
from sessionctl.stores.agents.base import AgentStore, Facts, settings, transcripts
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.locating import first_root, home, variable
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig, headline, number_or_none, text_or_none
from sessionctl.units import parse_iso

_UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY, "m": 30 * DAY}
#: Where a message or an edit of it stands: its line's offset, and its place in the line's list.
_Place = tuple[int, int]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _pieces(record: jsonl.Record) -> list[Any]:
    """The messages, or the edits of messages, that one line carries."""
    if "$patch" in record:
        return _listed(dig(record, "$patch", "updates"))
    return [record] if "id" in record else _listed(dig(record.get("$set", record), "messages"))


def _apply(log: dict[str, list[_Place]], offset: int, record: jsonl.Record) -> None:
    if isinstance(dig(record, "$set", "messages"), list):
        log.clear()
    for position, piece in enumerate(_pieces(record)):
        message_id = str(dig(piece, "id"))
        if "$patch" not in record:
            log[message_id] = [(offset, position)]
        elif message_id in log:
            log[message_id].append((offset, position))
    for message_id in _listed(dig(record, "$patch", "removeIds")):
        log.pop(str(message_id), None)
    for message_id in map(str, _listed(dig(record, "$patch", "orderIds"))):
        if message_id in log:
            log[message_id] = log.pop(message_id)
    if "$rewindTo" in record and str(record["$rewindTo"]) in log:
        while log.popitem()[0] != str(record["$rewindTo"]):
            pass


def _replay(path: str) -> Iterator[jsonl.Record]:
    """Two passes, the first for places only, so that memory does not follow the file's size."""
    if path.endswith(".json"):
        yield from (m for m in _listed(_document(path).get("messages")) if isinstance(m, dict))
        return
    log: dict[str, list[_Place]] = {}
    for offset, record in jsonl.records(path, jsonl.OBJECT):
        _apply(log, offset, record)
    with jsonl.opened(path) as file:

        @lru_cache(maxsize=2)
        def pieces_at(offset: int) -> list[Any]:
            file.seek(offset)
            return _pieces(jsonl.parse(file.readline(), jsonl.OBJECT) or {})

        for places in log.values():
            message: jsonl.Record = {}
            for offset, position in places:
                _edit(message, pieces_at(offset)[position])
            yield message


def _edit(message: jsonl.Record, piece: Any) -> None:
    """An edit names only what changed, down to single tool calls."""
    if isinstance(piece, dict):
        calls = {str(dig(call, "id")): call for call in _listed(message.get("toolCalls"))}
        for call in _listed(piece.get("toolCalls")):
            if isinstance(call, dict):
                calls[str(call.get("id"))] = calls.get(str(call.get("id")), {}) | call
        message.update(piece, toolCalls=list(calls.values()))


def _document(path: str) -> jsonl.Record:
    """An older session, which is one JSON document."""
    if os.path.getsize(path) > jsonl.MAX_LINE:
        raise DamagedError(f"larger than the limit of {jsonl.MAX_LINE:,} bytes")
    return jsontext.read_object(path)


def _entries(messages: Iterator[jsonl.Record]) -> Iterator[Entry]:
    """A call and its result each stand twice: in `toolCalls`, and among the parts."""
    shown: set[tuple[str, str]] = set()
    for message in messages:
        role = {"user": "user", "gemini": "assistant"}.get(str(message.get("type")))
        time, content = message.get("timestamp"), message.get("content")
        parts: list[Any] = [
            {"thought": True, "text": dig(t, "description")}
            for t in _listed(message.get("thoughts"))
        ]
        parts += content if isinstance(content, list) else [content]
        for call in _listed(message.get("toolCalls")):
            parts += [{"functionCall": call}, *_listed(dig(call, "result"))]
        for part in parts if role else ():
            keys = {
                (k, str(i))
                for k in ("functionCall", "functionResponse")
                if (i := dig(part, k, "id"))
            }
            if not keys & shown:
                shown |= keys
                yield from dialogue.from_parts(role or "", [part], time)


def _project(path: str) -> str | None:
    marker = os.path.join(os.path.dirname(os.path.dirname(path)), ".project_root")
    with suppress(OSError), open(marker, encoding="utf-8", errors="replace") as file:
        return file.read(4096).strip() or None
    return None


class GeminiStore(AgentStore):
    name = "gemini"
    title = "Gemini CLI"
    variables = ("GEMINI_CLI_HOME",)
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
    mention_markers = (b"tool-outputs",)
    mention_pattern = rf"tool-outputs/session-{UUID}/[\w@-]+"

    def locate(self) -> Sequence[Root]:
        def root(name: str, *parts: str) -> Root:
            places = variable("GEMINI_CLI_HOME", *parts), ("default", home(*parts))
            return first_root(self.name, name, *places)

        sandbox = root("sandbox", ".cache", ".gemini")
        return (root("home", ".gemini"), *([sandbox] if os.path.isdir(sandbox.path) else []))

    def read_facts(self, path: str) -> Facts:
        if path.endswith(".json"):
            header = _document(path)
            summary, messages, updated = header.get("summary"), _replay(path), None
        else:
            ends = jsonl.Ends(path)
            header = ends.header()
            summaries = (dig(record, "$set", "summary") for record in ends.last(b'"summary"'))
            summary = next(filter(None, summaries), header.get("summary"))
            messages = (m for r in ends.first(b'"user"') for m in _pieces(r) if isinstance(m, dict))
            updated = ends.newest("$set", "lastUpdated") or ends.newest("timestamp")
        return Facts(
            headline(summary) or dialogue.first_prompt(_entries(messages)),
            _project(path),
            updated or parse_iso(header.get("lastUpdated")),
            text_or_none(header.get("sessionId")),
        )

    def conversation(self, session: Session, needed: Sequence[Session]) -> Iterator[Entry]:
        def messages() -> Iterator[jsonl.Record]:
            seen = set[str]()  # a session carried into a new file repeats its messages
            for path in transcripts(session):
                for message in _replay(path):
                    if (message_id := str(message.get("id", len(seen)))) not in seen:
                        seen.add(message_id)
                        yield message

        return _entries(messages())

    @property
    def _settings_file(self) -> str:
        return os.path.join(self.roots[0].path, "settings.json")

    @cached_property
    def _retention(self) -> Any:
        return dig(settings(self._settings_file), "general", "sessionRetention")

    def threat(self, session: Session, kind: str, policy: Policy) -> Threat | None:
        if dig(self._retention, "enabled") is False:
            return None
        age = re.fullmatch(r"([0-9]{1,9})([hdwm])", str(dig(self._retention, "maxAge")))
        max_age = int(age[1]) * _UNITS[age[2]] if age else 30 * DAY
        # With a count limit, newer sessions can push one out however long its age limit is.
        limited = dig(self._retention, "maxCount") is not None
        return Threat(self.title, max_age, by_mtime=False, by_count=limited)

    def over_count(self, sessions: Sequence[Session]) -> Collection[str]:
        limit = number_or_none(dig(self._retention, "maxCount")) or inf
        by_project = defaultdict(list)
        for session in sorted(sessions, key=lambda session: -self._newest[session.id]):
            by_project[session.project].append(session.id)
        return {i for ids in by_project.values() for rank, i in enumerate(ids, 1) if rank > limit}

    def retention_fix(self) -> str:
        return (
            f'Set "general": {{"sessionRetention": {{"enabled": false}}}} in {self._settings_file}'
        )
