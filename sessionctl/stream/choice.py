"""One choice of a completion, built up from its deltas."""

import json
import re
from collections import Counter
from typing import Any

_STRUCTURE = re.compile(rb'\\.|["{}\[\]]|\\\Z', re.S)


def _bytes(text: str) -> bytes:
    """One buffer is a fraction of the size of many strings. Half an emoji may be in it."""
    return text.encode(errors="surrogatepass")


def _text(data: bytearray) -> str:
    return data.decode(errors="surrogatepass")


def _is_json(data: bytearray) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True


class _Call:
    def __init__(self) -> None:
        self.id: str | None = None
        self.name: str | None = None
        self.arguments = bytearray()
        self._scanned = self._depth = 0
        self._in_string = False
        self._whole: bool | None = None

    def is_whole(self) -> bool:
        """Whether the arguments have closed as JSON. Each byte is looked at once, since some
        servers repeat the id, and so ask this, with every fragment."""
        start, self._scanned = self._scanned, len(self.arguments)
        for match in _STRUCTURE.finditer(self.arguments, start) if self._whole is None else ():
            if match[0] == b"\\":
                self._scanned -= 1  # what it escapes is yet to come
            elif match[0] == b'"':
                self._in_string = not self._in_string
            elif not self._in_string and len(match[0]) == 1:
                self._depth += 1 if match[0] in b"{[" else -1
                if not self._depth:
                    self._whole = _is_json(self.arguments)
                    break
        return bool(self._whole)


def text_in(content: Any) -> tuple[str, str]:
    """The text and the reasoning in a `content` value, which may be a list of parts."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "", ""
    text, reasoning = [], []
    for part in content:
        if isinstance(part, dict) and part.get("type") == "thinking":
            inner = part.get("thinking")
            pieces = inner if isinstance(inner, list) else [inner]
            reasoning += [p.get("text") if isinstance(p, dict) else p for p in pieces]
        elif isinstance(part, dict) and part.get("type", "text") == "text":
            text.append(part.get("text"))
    return _joined(text), _joined(reasoning)


def _joined(pieces: list[Any]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def index_of(item: dict[str, Any]) -> int:
    index = item.get("index")
    return index if isinstance(index, int) else 0


class Choice:
    def __init__(self) -> None:
        self.content, self.reasoning, self.refusal = bytearray(), bytearray(), bytearray()
        self.calls: list[_Call] = []
        self.finish: str | None = None
        self._by_id: dict[str, _Call] = {}
        self._by_index: dict[int, _Call] = {}

    def add(self, delta: dict[str, Any]) -> bool:
        """Whether the delta had any output. After the finish, none of it is kept."""
        text, thought = text_in(delta.get("content"))
        thought += _string(delta.get("reasoning_content")) or _string(delta.get("reasoning"))
        refusal, fragments = _string(delta.get("refusal")), delta.get("tool_calls")
        output = bool(text or thought or refusal)
        if output and not self.finish:
            self.content += _bytes(text)
            self.reasoning += _bytes(thought)
            self.refusal += _bytes(refusal)
        for fragment in fragments if isinstance(fragments, list) else ():
            output |= isinstance(fragment, dict) and self._add_fragment(fragment)
        return output

    def _add_fragment(self, fragment: dict[str, Any]) -> bool:
        function = fragment.get("function")
        function = function if isinstance(function, dict) else {}
        call_id, name = _string(fragment.get("id")), _string(function.get("name"))
        arguments = function.get("arguments")
        if isinstance(arguments, dict):
            arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        arguments = _string(arguments)
        if self.finish or not (call_id or name or arguments):
            return bool(call_id or name or arguments)
        index = index_of(fragment)
        if call := self._by_id.get(call_id):
            if arguments and call.is_whole():
                return True  # a replay
            self._by_index.setdefault(index, call)
        else:
            call = self._by_index.get(index)
            if call is None or (call_id and call.id):
                call = self._by_index[index] = _Call()
                self.calls.append(call)
        if call_id:
            call.id, self._by_id[call_id] = call_id, call
        call.name = name or call.name
        call.arguments += _bytes(arguments)
        return True

    def warnings(self) -> Counter[str]:
        return Counter(
            invalidToolArguments=sum(
                bool(c.arguments) and not _is_json(c.arguments) for c in self.calls
            ),
            namelessToolCall=sum(not call.name for call in self.calls),
        )

    def message(self) -> dict[str, Any]:
        calls = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": _text(c.arguments)},
            }
            for c in self.calls
        ]
        optional = {
            "reasoning_content": _text(self.reasoning),
            "refusal": _text(self.refusal),
            "tool_calls": calls,
        }
        message = {"role": "assistant", "content": _text(self.content) or None}
        return message | {key: value for key, value in optional.items() if value}
