"""A Gemini CLI transcript is a log of edits. This replays it, keeping compressed turns."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from sessionctl.stores.transcripts import jsonl
from sessionctl.stores.transcripts.content import listed, text_of_parts
from sessionctl.stores.transcripts.sources import opened
from sessionctl.system.jsontext import dig

#: What Gemini CLI puts in the model's mouth after a summary.
AGREED = "Got it. Thanks for the additional context!"
_MASKED = "<tool_output_masked>"


class _Message(Struct, gc=False):
    places: list[tuple[int, int]]  # of it and its edits: a line's offset, and a position in it
    prompt: int | None  # the hash of its text, if it is the user's and has any
    copy: bool = False
    compressed: bool = False  # the model no longer sees it, but it was said


def pieces(record: jsonl.Record) -> list[Any]:
    """The messages, or the edits of messages, that one line carries."""
    if "$patch" in record:
        return listed(dig(record, "$patch", "updates"))
    return [record] if "id" in record else listed(dig(record.get("$set", record), "messages"))


def is_agreement(message: Any) -> bool:
    return dig(message, "type") == "gemini" and text_of_parts(message.get("content")) == AGREED


class _Log:
    def __init__(self) -> None:
        self.messages: dict[str, _Message] = {}
        self._agreement: str | None = None  # of a compression that has yet to drop its turns

    def apply(self, offset: int, record: jsonl.Record) -> None:
        named = []
        for position, piece in enumerate(pieces(record)):
            named.append(name := str(dig(piece, "id")))
            if "$patch" not in record:
                self._put(name, piece, (offset, position))
            elif name in self.messages:
                self.messages[name].places.append((offset, position))
        if isinstance(dig(record, "$set", "messages"), list):
            self._remove(self.messages.keys() - named, order=named)
        removed, order = (listed(dig(record, "$patch", key)) for key in ("removeIds", "orderIds"))
        if removed or order:
            self._remove(set(map(str, removed)), map(str, order))
        if "$rewindTo" in record and str(record["$rewindTo"]) in self.messages:
            while self.messages.popitem()[0] != str(record["$rewindTo"]):
                pass

    def _put(self, name: str, piece: Any, place: tuple[int, int]) -> None:
        if name in self.messages:
            self.messages[name].places = [place]
            return
        text = text_of_parts(piece.get("content")) if dig(piece, "type") == "user" else ""
        self.messages[name] = _Message([place], hash(text[:1000]) if text else None)
        if is_agreement(piece):
            self._agreement = name

    def _remove(self, names: set[str], order: Iterable[str]) -> None:
        if names and self._agreement in self.messages and self._agreement not in names:
            self._compress(names)
            return
        for name in names & self.messages.keys():
            if not self.messages[name].compressed:
                del self.messages[name]
        for name in order:
            if name in self.messages:
                self.messages[name] = self.messages.pop(name)

    def _compress(self, dropped: set[str]) -> None:
        """What follows the agreement repeats the latest turns, under new ids."""
        prompts: set[int | None] = {None}
        past = False
        for name, message in self.messages.items():
            message.compressed |= name in dropped
            if past:
                message.copy = message.prompt in prompts
            else:
                prompts.add(message.prompt)
            past |= name == self._agreement
        self._agreement = None


def _edit(message: jsonl.Record, piece: Any) -> None:
    """An edit names only what changed, down to single tool calls. A mask is not what was said."""
    if isinstance(piece, dict) and not (message and _MASKED in str(piece)):
        calls = {str(dig(call, "id")): call for call in listed(message.get("toolCalls"))}
        for call in listed(piece.get("toolCalls")):
            if isinstance(call, dict):
                calls[str(call.get("id"))] = calls.get(str(call.get("id")), {}) | call
        message.update(piece, toolCalls=list(calls.values()))


def replay(path: str) -> Iterator[jsonl.Record]:
    """Two passes, the first for places only, so that memory does not follow the file's size."""
    if path.endswith(".json"):  # an older session is one document
        yield from (m for m in listed(dig(jsonl.document(path), "messages")) if isinstance(m, dict))
        return
    log = _Log()
    for offset, record in jsonl.records(path, jsonl.OBJECT):
        log.apply(offset, record)
    with opened(path) as file:
        # A stream from an archive cannot go back.
        held = {} if file.seekable() else dict(jsonl.records(path, jsonl.OBJECT))

        @lru_cache(maxsize=4)
        def pieces_at(offset: int) -> list[Any]:
            if held:
                return pieces(held[offset])
            line, _ = jsonl.read_line(file, path, file.seek(offset))
            return pieces(jsonl.parse(line, jsonl.OBJECT) or {})

        for logged in log.messages.values():
            if not logged.copy:
                message: jsonl.Record = {}
                for offset, position in logged.places:
                    _edit(message, pieces_at(offset)[position])
                yield message
