"""The records of a Codex rollout, as entries."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from sessionctl.model import Entry
from sessionctl.stores.transcripts import content
from sessionctl.stores.transcripts.jsonl import Record
from sessionctl.system.jsontext import dig, number_or_none

#: The kind of an entry that undoes as many turns as its text says.
ROLLBACK = "rollback"

_TAGS = content.Elements(
    "environment_context", "user_instructions", "turn_aborted", "subagent_notification"
)
_SHELL = re.compile(r"\s*<user_shell_command>(?:\s*<command>(.*?)</command>)?(.*)", re.S)
_SHELL_TAGS = re.compile(r"</?(?:result|user_shell_command)>")


class _Part(msgspec.Struct, frozen=True, gc=False):
    """An entry, and whether it is a prompt as the screen or as the model got it."""

    entry: Entry
    source: str = ""


def _request(text: str, time: Any) -> Iterator[Entry]:
    if text.startswith("# Context from my IDE setup:"):
        text = text.split("## My request for Codex:", 1)[-1].strip()
    return content.typed(text, time)


def _sift(text: str, time: Any) -> Iterator[Entry]:
    if text.startswith("# AGENTS.md instructions") and "<INSTRUCTIONS>" in text:
        text = text.rpartition("</INSTRUCTIONS>")[2].strip()
    return _request(_TAGS.split(text)[0], time)


def _shown_prompt(event: Any, time: Any) -> Iterator[Entry]:
    if event.get("type") == "user_message" and event.get("kind") in (None, "plain"):
        yield from _request(content.as_text(event.get("message")), time)
    elif event.get("type") == "item_completed" and dig(event, "item", "type") == "UserMessage":
        blocks = content.from_blocks("user", event["item"].get("content"), time)
        yield from _request("\n".join(e.text for e in blocks if e.kind == "text"), time)


def _user_item(item: Any, time: Any) -> Iterator[_Part]:
    blocks = content.listed(item.get("content")) or [{"type": "text", "text": item.get("content")}]
    kinds = dig(item, "internal_chat_message_metadata_passthrough", "content_item_kinds")
    typed = [str(kind).startswith("user.") for kind in content.listed(kinds)]
    if len(typed) != len(blocks):
        typed = [any(typed) or not kinds] * len(blocks)
    for block, is_typed in zip(blocks, typed, strict=True):
        if shell := _SHELL.match(content.text_of_parts(block)):
            command, output = shell[1], _SHELL_TAGS.sub("", shell[2]).strip()
            yield from map(_Part, content.typed(f"!{(command or output).strip()}", time))
            if command:
                yield _Part(content.returned("shell", output, time))
        elif is_typed:
            for entry in content.from_blocks("user", [block], time, _request if kinds else _sift):
                yield _Part(entry, "model" if entry.kind == "text" else "")


def _model_item(item: Any, time: Any) -> Iterator[Entry]:
    match item.get("type"):
        case "message" if item.get("role") == "assistant":
            yield from content.from_blocks("assistant", item.get("content"), time)
        case "reasoning":
            summary = content.as_text(item.get("summary"))
            yield from content.said("assistant", summary, time, "reasoning")
        case "function_call" | "custom_tool_call" | "local_shell_call" | "web_search_call":
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            yield content.called(item.get("name") or item["type"], arguments, time)
        case "function_call_output" | "custom_tool_call_output":
            yield content.returned(None, item.get("output"), time)


def _parts(record: Record) -> Iterable[_Part]:
    time = record.get("timestamp")
    # The earliest files have bare items, with no envelope.
    kind = record.get("type") if "payload" in record else "response_item"
    if not isinstance(payload := record.get("payload", record), dict):
        return ()
    if kind == "event_msg" and payload.get("type") == "thread_rolled_back":
        turns = int(number_or_none(payload.get("num_turns")) or 0)
        return [_Part(Entry("note", ROLLBACK, str(turns)))]
    if kind == "event_msg":
        return [_Part(entry, "screen") for entry in _shown_prompt(payload, time)]
    if kind == "compacted":
        return map(_Part, content.summary(payload.get("message"), time))
    if kind != "response_item":
        return ()
    if payload.get("role") == "user":
        return _user_item(payload, time)
    if dig(record.get("metadata") or payload.get("metadata"), "compaction_output"):
        return map(_Part, content.summary(content.as_text(payload.get("content")), time))
    return map(_Part, _model_item(payload, time))


def _without_echoes(turn: list[_Part]) -> Iterator[Entry]:
    """Each prompt is written twice. The screen's copy is never injected context."""
    shown = any(part.source == "screen" for part in turn)
    return (part.entry for part in turn if not (shown and part.source == "model"))


def entries(records: Iterable[Record]) -> Iterator[Entry]:
    """Of one file."""
    turn: list[_Part] = []  # what the user has sent since anybody else spoke
    summary = None
    for record in records:
        for part in _parts(record):
            entry = part.entry
            if entry.role == "user":
                turn.append(part)
                continue
            if turn:
                yield from _without_echoes(turn)
                turn = []
            if not (summary and entry.kind == "summary" and summary in entry.text):
                yield entry
            summary = entry.text if entry.kind == "summary" else None
    yield from _without_echoes(turn)
