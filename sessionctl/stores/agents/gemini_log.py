"""A Gemini CLI transcript is a log of edits. This replays it."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from sessionctl.model import Entry
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents import dialogue, jsonl
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig

#: Where a message or an edit of it stands: its line's offset, and its place in the line's list.
_Place = tuple[int, int]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def pieces(record: jsonl.Record) -> list[Any]:
    """The messages, or the edits of messages, that one line carries."""
    if "$patch" in record:
        return _listed(dig(record, "$patch", "updates"))
    return [record] if "id" in record else _listed(dig(record.get("$set", record), "messages"))


def _apply(log: dict[str, list[_Place]], offset: int, record: jsonl.Record) -> None:
    if isinstance(dig(record, "$set", "messages"), list):
        log.clear()
    for position, piece in enumerate(pieces(record)):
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


def replay(path: str) -> Iterator[jsonl.Record]:
    """Two passes, the first for places only, so that memory does not follow the file's size."""
    if path.endswith(".json"):
        yield from (m for m in _listed(document(path).get("messages")) if isinstance(m, dict))
        return
    log: dict[str, list[_Place]] = {}
    for offset, record in jsonl.records(path, jsonl.OBJECT):
        _apply(log, offset, record)
    with jsonl.opened(path) as file:

        @lru_cache(maxsize=2)
        def pieces_at(offset: int) -> list[Any]:
            file.seek(offset)
            return pieces(jsonl.parse(file.readline(), jsonl.OBJECT) or {})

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


def document(path: str) -> jsonl.Record:
    """An older session, which is one JSON document."""
    if os.path.getsize(path) > jsonl.MAX_LINE:
        raise DamagedError(f"larger than the limit of {jsonl.MAX_LINE:,} bytes")
    return jsontext.read_object(path)


def entries(messages: Iterator[jsonl.Record]) -> Iterator[Entry]:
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
