"""The shapes of message content that the agents share, as entries of a conversation."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from sessionctl.model import Entry
from sessionctl.system.jsontext import dig, text_or_none

GAP = "incomplete"
#: Tells what was typed in a text from what its agent put there.
Sifter = Callable[[str, Any], Iterator[Entry]]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    """A string as it is, content blocks as their text, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(dig(block, "type"), str) for block in value):
        return "\n".join(text_or_none(block.get("text")) or f"[{block['type']}]" for block in value)
    return msgspec.json.encode(value).decode()


def said(role: str, text: Any, time: Any, kind: str = "text") -> Iterator[Entry]:
    if isinstance(text, str) and text:
        yield Entry(role, kind, text, time=text_or_none(time))


def typed(text: Any, time: Any) -> Iterator[Entry]:
    return said("user", text, time)


def summary(text: Any, time: Any) -> Iterator[Entry]:
    return said("summary", text, time, "summary")


def gap(text: str) -> Entry:
    """Says that a part of the conversation is missing."""
    return Entry("note", "text", text, topic=GAP)


def called(name: Any, arguments: Any, time: Any) -> Entry:
    text = as_text(arguments)
    return Entry("assistant", "tool-call", text, text_or_none(name), time=text_or_none(time))


def returned(name: Any, result: Any, time: Any) -> Entry:
    text = as_text(result)
    return Entry("tool", "tool-result", text, text_or_none(name), time=text_or_none(time))


class Elements:
    """The tags that one agent wraps its own text in."""

    def __init__(self, *tags: str) -> None:
        self._opening = re.compile(rf"<({'|'.join(map(re.escape, tags))})(?: [^<>]*)?>")

    def split(self, text: str) -> tuple[str, dict[str, str]]:
        """The text outside these elements, and what each holds, by tag.

        A tag that is never closed, or an element within a sentence, is somebody's own words.
        """
        outside, inside, position, unclosed = [], {}, 0, set()
        for match in self._opening.finditer(text):
            tag, start = match[1], match.start()
            if start < position or tag in unclosed:
                continue
            if (close := text.find(f"</{tag}>", match.end())) < 0:
                unclosed.add(tag)
                continue
            end = close + len(tag) + 3
            before = text[max(position, start - 80) : start].rstrip(" \t")
            if before[-1:] in ("", "\n") or text[end : end + 1] in ("", "\n", "<"):
                outside.append(text[position:start])
                inside[tag], position = text[match.end() : close], end
            else:
                unclosed.add(tag)  # looking for the same end again would take quadratic time
        return ("".join([*outside, text[position:]]).strip() if inside else text), inside

    def sift(self, text: str, time: Any) -> Iterator[Entry]:
        return typed(self.split(text)[0], time)


def _spoken(role: str, text: Any, time: Any, sift: Sifter) -> Iterator[Entry]:
    return sift(text, time) if role == "user" and isinstance(text, str) else said(role, text, time)


def from_blocks(role: str, content: Any, time: Any, sift: Sifter = typed) -> Iterator[Entry]:
    """A string, or blocks that each have a `type`."""
    if not isinstance(content, list):
        yield from _spoken(role, content, time, sift)
        return
    for block in content:
        match block.get("type") if isinstance(block, dict) else None:
            case "text" | "input_text" | "output_text":
                yield from _spoken(role, block.get("text"), time, sift)
            case "thinking":
                yield from said(role, block.get("thinking"), time, "reasoning")
            case "tool_use" | "server_tool_use" | "toolCall":
                yield called(block.get("name"), block.get("input", block.get("arguments")), time)
            case "tool_result":
                yield returned(None, block.get("content"), time)
            case "image" | "input_image" | "document":
                yield from said(role, f"[{block['type']}]", time, "attachment")


def text_of_parts(parts: Any) -> str:
    texts = (p if isinstance(p, str) else dig(p, "text") for p in listed(parts) or [parts])
    return "".join(text for text in texts if isinstance(text, str))


def from_parts(role: str, parts: Any, time: Any, sift: Sifter = typed) -> Iterator[Entry]:
    """A string, or the parts of Google's API."""
    for part in parts if isinstance(parts, list) else [parts]:
        if call := dig(part, "functionCall"):
            yield called(dig(call, "name"), dig(call, "args"), time)
        elif result := dig(part, "functionResponse"):
            output = dig(result, "response", "output") or dig(result, "response")
            yield returned(dig(result, "name"), output, time)
        elif dig(part, "inlineData") or dig(part, "fileData"):
            yield from said(role, "[attachment]", time, "attachment")
        elif dig(part, "thought"):
            yield from said(role, part.get("text"), time, "reasoning")
        else:
            yield from _spoken(role, text_of_parts(part), time, sift)
