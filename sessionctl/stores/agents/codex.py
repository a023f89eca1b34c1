"""Codex CLI. Its files are found by scanning, because the paths in its database go stale."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from math import inf
from typing import Any

from msgspec import Struct

from sessionctl.errors import DamagedError
from sessionctl.model import Entry, Keep, Root, Session
from sessionctl.stores.agents import dialogue, jsonl
from sessionctl.stores.agents.base import AgentStore, Facts, Marks, transcripts
from sessionctl.stores.agents.layout import BELOW, ID, Found, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.locating import first_root, home, variable
from sessionctl.system.jsontext import dig, headline, number_or_none, text_or_none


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


def _entries(record: jsonl.Record) -> Iterator[Entry]:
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
        for entry in _entries(record):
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


def _is_locked(path: str) -> bool:
    """The file outlives a killed writer, so only the lock on it counts."""
    if sys.platform == "win32":
        try:
            with open(path, "rb") as file:
                file.read(1)  # Windows locks are mandatory, and reach past the end of the file
        except PermissionError:
            return True
        return False
    import fcntl

    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _read_threads(path: str, marks: Marks) -> None:
    import sqlite3

    from sessionctl.system import database

    try:
        with closing(database.connect(path)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            sections = "SELECT id FROM thread_sections WHERE name = 'Pinned'"
            pinned = {row[0] for row in db.execute(sections)} if "thread_sections" in tables else ()
            db.row_factory = sqlite3.Row
            for row in map(
                dict, db.execute("SELECT * FROM threads") if "threads" in tables else ()
            ):
                if row.get("is_pinned") or row.get("thread_section_id") in pinned:
                    marks.pinned.add(row.get("id", ""))
                if title := headline(row.get("name")):
                    marks.titles[row.get("id", "")] = title
    except sqlite3.Error as error:
        raise DamagedError(f"{path}: {error}") from None


class CodexStore(AgentStore):
    name = "codex"
    title = "Codex CLI"
    variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")
    reads_ancestors = True
    archived_folder = "archived_sessions"
    rules = (
        Rule("transcript", rf"sessions{BELOW}", rf"rollout-.{{19}}-{ID}[^.]*\.jsonl(?:\.zst)?"),
        Rule("transcript", "archived_sessions", rf"rollout-.{{19}}-{ID}[^.]*\.jsonl(?:\.zst)?"),
        Rule("sidecar", "tui-thread-reference-capabilities", ID),
        # Not archived with its session: it holds the environment, API key included.
        Rule("shell-snapshot", "shell_snapshots", rf"{ID}(?:\.[0-9]+)?\.(?:sh|ps1)"),
        Rule("database", "", r".*\.sqlite(?:-wal|-shm)?"),
        Rule("memory", rf"memories{BELOW}"),
        Rule("prompt-history", "", r"history\.jsonl"),
        Rule("settings", "", r"config\.toml|AGENTS\.md|auth\.json"),
        Rule("extensions", rf"(?:skills|packages|plugins){BELOW}"),
    )
    mention_markers = (b"shell_snapshots",)
    mention_pattern = r"shell_snapshots/[\w-]+"

    def locate(self) -> Sequence[Root]:
        return (first_root(self.name, "home", variable("CODEX_HOME"), ("default", home(".codex"))),)

    def read_facts(self, path: str) -> Facts:
        ends = jsonl.Ends(path)
        header = ends.header()
        meta = header.get("payload") if header.get("type") == "session_meta" else None
        base = text_or_none(dig(meta, "history_base", "thread_id"))
        prompts = (
            entry
            for marker in (b'"UserMessage"', b'"user')
            for record in ends.first(marker)
            for entry in _entries(record)
        )
        return Facts(
            dialogue.first_prompt(prompts),
            text_or_none(dig(meta, "cwd")),
            ends.newest("timestamp"),
            text_or_none(dig(meta, "id")),  # not session_id, which in a sub-agent is its parent's
            (base,) if base else (),
            text_or_none(dig(meta, "parent_thread_id")),
        )

    def conversation(self, session: Session, needed: Sequence[Session]) -> Iterator[Entry]:
        rollouts = [_rollout(s.id, path) for s in (session, *needed) for path in transcripts(s)]
        chain, missing = _chain(session.id, rollouts)
        if missing:
            yield Entry("note", "text", f"The history before this, in session {missing}, is gone.")
        for path, end_ordinal, end_offset in chain:
            yield from _without_echoes(self._records(path, end_ordinal, end_offset))

    @staticmethod
    def _records(path: str, end_ordinal: float, end_offset: float) -> Iterator[jsonl.Record]:
        for offset, record in jsonl.records(path, jsonl.OBJECT):
            ordinal = number_or_none(record.get("ordinal"))
            by_ordinal = ordinal is not None and end_ordinal < inf
            if (ordinal or 0) >= end_ordinal if by_ordinal else offset >= end_offset:
                return
            yield record

    def live(self) -> Mapping[str, Live]:
        folder, found = os.path.join(self.roots[0].path, "thread-writer-locks"), {}
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            with suppress(FileNotFoundError):
                if re.fullmatch(rf"{ID}\.lock", name) and _is_locked(os.path.join(folder, name)):
                    found[name.removesuffix(".lock")] = Live(Keep("live", "Codex holds its lock"))
        return found

    def _database_folders(self) -> set[str]:
        import tomllib

        root, configured = self.roots[0].path, None
        path = os.path.join(root, "config.toml")
        with suppress(OSError, ValueError), open(path, encoding="utf-8-sig") as file:
            configured = text_or_none(tomllib.loads(file.read()).get("sqlite_home"))
        named = filter(None, [configured, os.environ.get("CODEX_SQLITE_HOME")])
        return {root, *(os.path.join(root, os.path.expanduser(folder)) for folder in named)}

    def marks(self, found: Found) -> Marks:
        marks = Marks()
        if not found.by_kind["transcript"]:
            return marks
        index = os.path.join(self.roots[0].path, "session_index.jsonl")
        for _, line in jsonl.records(index, jsonl.OBJECT) if os.path.isfile(index) else ():
            if title := headline(line.get("thread_name")):
                marks.titles[str(line.get("id"))] = title
        for folder in filter(os.path.isdir, sorted(self._database_folders())):
            names = [
                name for name in os.listdir(folder) if re.fullmatch(r"state_\d+\.sqlite", name)
            ]
            if names:
                _read_threads(os.path.join(folder, max(names, key=lambda n: (len(n), n))), marks)
        return marks
