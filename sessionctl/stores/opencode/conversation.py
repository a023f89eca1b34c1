"""A session's dialogue, from OpenCode's database or from a copy of its rows."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from sessionctl.model import Entry
from sessionctl.model.errors import DamagedError
from sessionctl.model.units import iso
from sessionctl.stores.opencode.tables import LAYOUT
from sessionctl.stores.rows.reading import reading
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import content, jsonl, remnants
from sessionctl.stores.transcripts.spills import Spills
from sessionctl.system import database
from sessionctl.system.jsontext import ANY, dig, number_or_none, text_or_none

SPILLS = Spills(r"[Ss]aved to:? [^\n]{0,1000}?tool-output[/\\]+(tool_\w+)", "tool-output")
_UNREADABLE = content.gap("A damaged part of this conversation is left out.")

#: A message's time in milliseconds, and its entries.
_Message = tuple[float, Iterator[Entry]]


def _cell(schema: Schema, table: str, rowid: int, column: str = "data") -> bytes:
    """Rows are put in order by their numbers and read one at a time, for they can be huge."""
    query = f"SELECT CAST({column} AS BLOB) FROM {table} WHERE rowid = ?"
    return schema.db.execute(query, (rowid,)).get or b""


def _time(milliseconds: Any) -> tuple[float, str | None]:
    number = number_or_none(milliseconds)
    return number or 0, iso(number / 1000) if number else None


def _part(role: str, time: str | None, part: Any) -> Iterator[Entry]:
    match dig(part, "type"):
        case None:
            yield _UNREADABLE
        case "text" if role == "summary":
            yield from content.summary(part.get("text"), time)
        case "text" if not part.get("synthetic"):
            yield from content.said(role, part.get("text"), time)
        case "reasoning":
            yield from content.said("assistant", part.get("text"), time, "reasoning")
        case "file":
            yield from content.said(role, f"[{part.get('filename') or 'file'}]", time, "attachment")
        case "tool":
            name, state = part.get("tool") or part.get("name"), part.get("state")
            yield content.called(name, dig(state, "input"), time)
            results = (dig(state, key) for key in ("output", "content", "error"))
            if result := next(filter(None, results), None):
                yield content.returned(name, result, time)


def _classic(schema: Schema, session_id: str) -> Iterator[_Message]:
    if not schema.table("message") or not schema.table("part"):
        return

    def entries(rowid: int, parts: list[int], time: str | None) -> Iterator[Entry]:
        message = jsonl.parse(_cell(schema, "message", rowid), ANY)
        role = "user" if dig(message, "role") == "user" else "assistant"
        role = "summary" if dig(message, "summary") is True else role
        for part in parts:
            yield from jsonl.entries_in(_cell(schema, "part", part), partial(_part, role, time))

    listed = "SELECT message_id, rowid FROM part WHERE session_id = ? ORDER BY message_id, id"
    grouped = groupby(database.select(schema.db, listed, (session_id,)), lambda row: row[0])
    parts = {message_id: [rowid for _, rowid in rows] for message_id, rows in grouped}
    listed = "SELECT time_created, id, rowid FROM message WHERE session_id = ? ORDER BY 1, 2"
    for created, message_id, rowid in list(database.select(schema.db, listed, (session_id,))):
        order, time = _time(created)
        yield order, entries(rowid, parts.get(message_id, []), time)


def _newer_entries(kind: str, time: str | None, data: Any) -> Iterator[Entry]:
    match kind if data is not None else None:
        case None:
            yield _UNREADABLE
        case "user":
            yield from content.typed(dig(data, "text"), time)
        case "assistant":
            yield from content.said("assistant", dig(data, "text"), time)
            for part in content.listed(dig(data, "content")):
                yield from _part("assistant", time, part)
        case "shell":
            yield from content.typed(f"!{content.as_text(dig(data, 'command'))}", time)
            yield content.returned("shell", dig(data, "output"), time)
        case "compaction":
            yield from content.summary(dig(data, "summary"), time)


def _newer(schema: Schema, session_id: str) -> Iterator[_Message]:
    """What was said through the newer API, and then the prompts that it has yet to take up."""
    listed = {
        ("session_message", "data"): "type FROM session_message WHERE session_id = ? ORDER BY seq",
        ("session_input", "prompt"): """'user' FROM session_input
            WHERE session_id = ? AND promoted_seq IS NULL ORDER BY admitted_seq""",
    }
    for (table, column), rest in listed.items():
        query = f"SELECT rowid, time_created, {rest}"
        rows = list(database.select(schema.db, query, (session_id,))) if schema.table(table) else []
        for rowid, created, kind in rows:
            order, time = _time(created)
            read = partial(_newer_entries, kind, time)
            yield order, jsonl.entries_in(_cell(schema, table, rowid, column), read)


def entries_in(paths: Iterable[str], session_id: str) -> Iterator[Entry]:
    """From the first of these databases that has the session."""
    for path in paths:
        try:
            with reading(path, LAYOUT) as schema:
                if schema.db.execute("SELECT 1 FROM session WHERE id = ?", (session_id,)).get:
                    both = _classic(schema, session_id), _newer(schema, session_id)
                    for _, entries in heapq.merge(*both, key=lambda message: message[0]):
                        yield from entries
                    return
        except DamagedError as error:
            raise DamagedError(f"{path}: {error}") from None


def prompt_history(path: str) -> list[Remnant]:
    """Its lines name no session."""
    texts = (text_or_none(line.get("input")) for _, line in jsonl.records(path, jsonl.OBJECT))
    prompts = (remnants.Prompt(None, text, None) for text in texts if text)
    return list(remnants.from_prompts("opencode", path, prompts, ()))
