"""The tool calls of one choice, built up from their fragments."""

import json
import re
from collections import Counter
from typing import Any

from sessionctl.stream.values import SILENT_LIMIT, as_bytes, as_text, index_of, string

_STRUCTURE = re.compile(rb'\\.|["{}\[\]]|\\\Z', re.S)


def _is_json(data: bytearray) -> bool:
    try:
        json.loads(data, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError):
        return False
    return True


def _name_and_input(body: Any, field: str) -> tuple[str, str]:
    if not isinstance(body, dict):
        return "", ""
    name, given = body.get("name"), body.get(field)
    if not isinstance(given, str):
        is_object = isinstance(given, dict)
        given = json.dumps(given, ensure_ascii=False, separators=(",", ":")) if is_object else ""
    return name if isinstance(name, str) else "", given


class _Call:
    def __init__(self) -> None:
        self.id: str | None = None
        self.name: str | None = None
        self.is_custom = False  # its input is free text
        self.input = bytearray()
        self._scanned = self._depth = 0
        self._in_string = False
        self._whole: bool | None = None

    def add(self, name: str, text: str) -> None:
        self.name = name or self.name
        self.input += as_bytes(text)

    def is_whole(self) -> bool:
        """Whether the arguments have closed as JSON. Each byte is looked at once, since some
        servers repeat the id, and so ask this, with every fragment."""
        start, self._scanned = self._scanned, len(self.input)
        for match in _STRUCTURE.finditer(self.input, start) if self._whole is None else ():
            if match[0] == b"\\":
                self._scanned -= 1  # what it escapes is yet to come
            elif match[0] == b'"':
                self._in_string = not self._in_string
            elif not self._in_string and len(match[0]) == 1:
                self._depth += 1 if match[0] in b"{[" else -1
                if not self._depth:
                    self._whole = _is_json(self.input)
                    break
        return bool(self._whole)

    def body(self) -> dict[str, Any]:
        return {"name": self.name, "input" if self.is_custom else "arguments": as_text(self.input)}

    def entry(self) -> dict[str, Any]:
        kind = "custom" if self.is_custom else "function"
        return {"id": self.id, "type": kind, kind: self.body()}


class Calls:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._legacy: _Call | None = None
        self._by_id: dict[str, _Call] = {}
        self._by_index: dict[int, _Call] = {}

    def add(self, delta: dict[str, Any]) -> bool:
        """Whether the delta had any part of a call."""
        found = "function_call" in delta and self._add_legacy(delta["function_call"])
        fragments = delta.get("tool_calls")
        for fragment in fragments if isinstance(fragments, list) else ():
            found |= isinstance(fragment, dict) and self._add_fragment(fragment)
        return found

    def _add_legacy(self, body: Any) -> bool:
        name, text = _name_and_input(body, "arguments")
        if name or text:
            self._legacy = self._legacy or _Call()
            self._legacy.add(name, text)
        return bool(name or text)

    def _add_fragment(self, fragment: dict[str, Any]) -> bool:
        name, text = _name_and_input(fragment.get("function"), "arguments")
        is_custom = False
        if not (name or text):
            name, text = _name_and_input(fragment.get("custom"), "input")
            is_custom = bool(name or text) or fragment.get("type") == "custom"
        call_id, index = string(fragment.get("id")), index_of(fragment)
        if not (call_id or name or text):
            return False
        if call := self._by_id.get(call_id):
            if text and not call.is_custom and call.is_whole():
                return True  # a replay
            if len(self._by_index) < len(self._calls) + SILENT_LIMIT:
                self._by_index.setdefault(index, call)
        else:
            call = self._by_index.get(index)
            if call is None or (call_id and call.id):
                call = self._by_index[index] = _Call()
                self._calls.append(call)
        if call_id:
            call.id, self._by_id[call_id] = call_id, call
        call.is_custom |= is_custom
        call.add(name, text)
        return True

    def warnings(self) -> Counter[str]:
        calls = [*self._calls, self._legacy] if self._legacy else self._calls
        arguments = [call.input for call in calls if call.input and not call.is_custom]
        return Counter(
            invalidToolArguments=sum(not _is_json(each) for each in arguments),
            namelessToolCall=sum(not call.name for call in calls),
        )

    def fields(self) -> dict[str, Any]:
        return {
            "tool_calls": [call.entry() for call in self._calls],
            "function_call": self._legacy and self._legacy.body(),
        }
