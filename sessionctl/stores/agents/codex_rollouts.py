"""A Codex thread's dialogue, followed back through the files that it was forked from."""

import os
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from msgspec import Struct

from sessionctl.model import Entry
from sessionctl.stores.agents import dialogue, jsonl
from sessionctl.system.jsontext import dig, number_or_none, text_or_none


class _Rollout(Struct, frozen=True):
    """One file of a thread, and the point in an earlier file from which it goes on."""

    thread: str
    path: str
    first_ordinal: float
    base: str | None
    base_ordinal: float
    base_offset: float

    @property
    def started(self) -> str:
        return os.path.basename(self.path)[: len("rollout-0000-00-00T00-00-00")]


def _rollout(thread: str, path: str) -> _Rollout:
    header = next((record for _, record in jsonl.records(path, jsonl.OBJECT)), {})
    base = dig(header, "payload", "history_base")
    ordinal, offset = (
        number_or_none(dig(base, k)) for k in ("end_ordinal_exclusive", "end_byte_offset")
    )
    return _Rollout(
        thread,
        path,
        number_or_none(header.get("ordinal")) or 0,
        text_or_none(dig(base, "thread_id")),
        inf if ordinal is None else ordinal,
        inf if offset is None else offset,
    )


def _chain(
    thread: str, rollouts: list[_Rollout]
) -> tuple[list[tuple[str, float, float]], str | None]:
    """(path, end ordinal, end offset) from the oldest file on, and any thread that is missing."""
    chain: list[tuple[str, float, float]] = []
    wanted: str | None = thread
    ordinal, offset, started = inf, inf, "~"
    while wanted:
        fitting = [r for r in rollouts if r.thread == wanted and r.first_ordinal < ordinal]
        if not fitting:
            return chain[::-1], wanted if ordinal else None
        rollout = max(fitting, key=lambda r: (r.started <= started, r.started, r.first_ordinal))
        rollouts.remove(rollout)
        chain.append((rollout.path, ordinal, offset))
        wanted, started = rollout.base, rollout.started
        ordinal, offset = min(ordinal, rollout.base_ordinal), rollout.base_offset
    return chain[::-1], None


def _typed(payload: Any, time: Any) -> Iterator[Entry]:
    """A prompt as the event stream has it, which is only ever what the user typed."""
    if dig(payload, "type") == "user_message":
        yield from dialogue.said("user", payload.get("message"), time)
    elif dig(payload, "type") == "item_completed" and dig(payload, "item", "type") == "UserMessage":
        yield from dialogue.from_blocks("user", dig(payload, "item", "content"), time)


def _item(payload: Any, time: Any) -> Iterator[Entry]:
    match dig(payload, "type"):
        case "message" if payload.get("role") in ("user", "assistant"):
            kinds = dig(payload, "internal_chat_message_metadata_passthrough", "content_item_kinds")
            if payload["role"] != "user" or not kinds or "'user." in str(kinds):
                yield from dialogue.from_blocks(payload["role"], payload.get("content"), time)
        case "reasoning":
            summary = dialogue.as_text(payload.get("summary"))
            yield from dialogue.said("assistant", summary, time, "reasoning")
        case "function_call" | "custom_tool_call" | "local_shell_call" | "web_search_call":
            arguments = payload.get("arguments") or payload.get("input") or payload.get("action")
            yield dialogue.called(payload.get("name") or payload["type"], arguments, time)
        case "function_call_output" | "custom_tool_call_output":
            yield dialogue.returned(None, payload.get("output"), time)


def entries_in(record: jsonl.Record) -> Iterator[Entry]:
    payload, time = record.get("payload"), record.get("timestamp")
    match record.get("type"):
        case "event_msg":
            yield from _typed(payload, time)
        case "response_item":
            yield from _item(payload, time)
        case "compacted":
            yield from dialogue.said("summary", dig(payload, "message"), time, "summary")


def _without_echoes(records: Iterator[jsonl.Record]) -> Iterator[Entry]:
    """Each prompt is written twice, as an item for the model and as an event for the screen."""
    unechoed: list[tuple[Any, str]] = []
    for record in records:
        for entry in entries_in(record):
            source = record["type"]
            echo = next((p for p in unechoed if p[0] != source and p[1] == entry.text), None)
            if entry.role != "user":
                unechoed.clear()
            elif echo:
                unechoed.remove(echo)
                continue
            else:
                unechoed = [*unechoed[-20:], (source, entry.text)]
            yield entry


def _records(path: str, end_ordinal: float, end_offset: float) -> Iterator[jsonl.Record]:
    for offset, record in jsonl.records(path, jsonl.OBJECT):
        ordinal = number_or_none(record.get("ordinal"))
        by_ordinal = ordinal is not None and end_ordinal < inf
        if (ordinal or 0) >= end_ordinal if by_ordinal else offset >= end_offset:
            return
        yield record


def history(thread: str, files: Iterable[tuple[str, str]]) -> Iterator[Entry]:
    """`files` are (thread, path) for this thread and every one that it needs."""
    chain, missing = _chain(thread, [_rollout(*file) for file in files])
    if missing:
        yield Entry("note", "text", f"The history before this, in session {missing}, is gone.")
    for path, end_ordinal, end_offset in chain:
        yield from _without_echoes(_records(path, end_ordinal, end_offset))
