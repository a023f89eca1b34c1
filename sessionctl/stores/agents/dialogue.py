"""The two shapes of message content that the agents share, as entries of a conversation."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from sessionctl.model import Entry
from sessionctl.system.jsontext import dig, headline, text_or_none

# What agents put into the user's turn themselves.
_INJECTED = (
    "<system-reminder>",
    "<session_context>",
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<local-command-",
    "<command-name>",
    "<command-message>",
)


def as_text(value: Any) -> str:
    """A string as it is, content blocks as their text, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(dig(block, "type"), str) for block in value):
        return "\n".join(text_or_none(block.get("text")) or f"[{block['type']}]" for block in value)
    return msgspec.json.encode(value).decode()


def said(role: str, text: Any, time: Any, kind: str = "text") -> Iterator[Entry]:
    """An entry, unless there is no text or the agent wrote it in the user's name."""
    if not isinstance(text, str) or not text:
        return
    start = text[:200].lstrip()
    if role == "user" and start.startswith(_INJECTED):
        # A reminder can stand in front of what the user typed.
        text = text.rpartition("</system-reminder>")[2].strip() if start.startswith("<sys") else ""
    if text:
        yield Entry(role, kind, text, time=text_or_none(time))


def called(name: Any, arguments: Any, time: Any) -> Entry:
    text = as_text(arguments)
    return Entry("assistant", "tool-call", text, text_or_none(name), time=text_or_none(time))


def returned(name: Any, result: Any, time: Any) -> Entry:
    return Entry(
        "tool", "tool-result", as_text(result), text_or_none(name), time=text_or_none(time)
    )


def from_blocks(role: str, content: Any, time: Any) -> Iterator[Entry]:
    """A string, or blocks that each have a `type`."""
    yield from said(role, content, time)
    for block in content if isinstance(content, list) else ():
        match dig(block, "type"):
            case "text" | "input_text" | "output_text":
                yield from said(role, block.get("text"), time)
            case "thinking":
                yield from said(role, block.get("thinking"), time, "reasoning")
            case "tool_use" | "server_tool_use" | "toolCall":
                yield called(block.get("name"), block.get("input", block.get("arguments")), time)
            case "tool_result":
                yield returned(None, block.get("content"), time)
            case "image" | "input_image" | "document":
                yield from said(role, f"[{block['type']}]", time, "attachment")


def from_parts(role: str, parts: Any, time: Any) -> Iterator[Entry]:
    """A string, or the parts of Google's API."""
    for part in parts if isinstance(parts, list) else [parts]:
        if call := dig(part, "functionCall"):
            yield called(dig(call, "name"), dig(call, "args"), time)
        elif result := dig(part, "functionResponse"):
            output = dig(result, "response", "output") or dig(result, "response")
            yield returned(dig(result, "name"), output, time)
        elif dig(part, "inlineData") or dig(part, "fileData"):
            yield from said(role, "[attachment]", time, "attachment")
        else:
            kind = "reasoning" if dig(part, "thought") else "text"
            yield from said(role, part if isinstance(part, str) else dig(part, "text"), time, kind)


def first_prompt(entries: Iterable[Entry]) -> str | None:
    typed = (entry for entry in entries if entry.role == "user" and entry.kind == "text")
    return next((headline(entry.text) for entry in typed), None)
