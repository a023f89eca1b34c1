"""One scan of a Codex home: its rollouts, with what its databases add."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.model import HOUR, File, Policy, Reason, Session
from sessionctl.model.errors import DamagedError
from sessionctl.model.units import parse_iso
from sessionctl.stores.agents.codex_guard import CodexGuard
from sessionctl.stores.agents.with_rows import RowsSnapshot
from sessionctl.stores.protocol import Guard
from sessionctl.stores.rows.contents import Contents
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.rows.upkeep import Surplus
from sessionctl.stores.transcripts.jsonl import Skimmed
from sessionctl.system.database import select
from sessionctl.system.jsontext import dig, headline, text_or_none

PINNED = Reason("pinned", "pinned in Codex CLI")
_READS_COMPRESSED = "0.137.0"
_READS_COMPRESSED_BASE = "0.152.0"


class Thread(Struct, frozen=True):
    id: str
    name: str | None
    project: str | None
    pinned: bool


def plain_path(cwd: Any) -> str | None:
    """Without the prefix that Codex's canonical paths have on Windows."""
    path = text_or_none(cwd)
    return path and re.sub(r"^\\\\\?\\(?:(UNC\\))?", lambda m: "\\\\" if m[1] else "", path)


def threads_in(schema: "Schema", session_id: str | None = None) -> Iterator[Thread]:
    """One or all. A pin is a flag, or a place in the section of that name."""
    if not schema.has("threads", "id"):
        return
    name, cwd, pinned = (
        c if schema.has("threads", c) else "NULL" for c in ("name", "cwd", "is_pinned")
    )
    if schema.has("threads", "thread_section_id") and schema.has("thread_sections", "name"):
        pinned += " OR thread_section_id IN (SELECT id FROM thread_sections WHERE name = 'Pinned')"
    chosen = "id = ?" if session_id else "? IS NULL"
    query = f"SELECT id, {name}, {cwd}, {pinned} FROM threads WHERE {chosen}"
    for row in select(schema.db, query, (session_id,)):
        yield Thread(row[0], headline(row[1]), plain_path(row[2]), bool(row[3]))


def _release(version: str) -> tuple[int, ...]:
    """For comparing. A pre-release comes before its release, and nonsense before all."""
    parts = re.match(r"([0-9]{1,9})\.([0-9]{1,9})\.([0-9]{1,9})(-)?", version)
    return (*map(int, parts.groups()[:3]), not parts[4]) if parts else ()


def _rollouts(session: Session) -> list[File]:
    return [file for file in session.files if file.kind == "transcript"]


class CodexSnapshot(RowsSnapshot):
    def read(self, schema: "Schema") -> None:
        for thread in threads_in(schema):
            if session := self.sessions.get(thread.id):
                self.sessions[thread.id] = replace(
                    session,
                    title=thread.name or session.title,
                    project=thread.project or session.project,  # a rollout's never changes
                )

    def surplus(self, schema: "Schema", contents: "Contents", policy: Policy) -> "Surplus | None":
        if not policy.logs or not schema.has("logs", "ts"):
            return None
        # Where no session is recent either, newer rows tell only of a server that sat idle.
        recent = [
            s.last_activity > policy.cutoff or s.id in self.live for s in self.sessions.values()
        ]
        idle = recent and not any(recent)
        age = {"cutoff": max(policy.cutoff, policy.now - HOUR) if idle else policy.cutoff}
        counting = "SELECT count(*) FILTER (WHERE ts <= :cutoff), count(*) FROM logs"
        old, every = schema.db.execute(counting, age).get
        if not old:
            return None
        in_logs = contents.filled - contents.in_pages(contents.sizes.total())
        return Surplus("logs", "ts <= :cutoff", {"": age}, {"": max(in_logs, 0) * old // every})

    def recheck(self, schema: "Schema", session: Session) -> Reason | None:
        return PINNED if any(thread.pinned for thread in threads_in(schema, session.id)) else None

    def guard(self, sessions: Sequence[Session], *, collecting: bool) -> Guard:
        return CodexGuard(self, sessions, collecting)

    @cached_property
    def _last_version(self) -> str:
        """A header names the Codex that began its file, so the latest header is the evidence."""
        active = sorted(self.inventory.sessions, key=lambda session: session.last_activity)
        paths = [file.path for session in active for file in _rollouts(session)]
        latest = (0.0, "")
        for path in (max(paths, key=os.path.basename), paths[-1]):
            with suppress(OSError, DamagedError):
                header = Skimmed(path).header()
                began = parse_iso(header.get("timestamp")) or 0
                if began >= latest[0]:
                    latest = began, text_or_none(dig(header, "payload", "cli_version")) or ""
        return latest[1]

    @cached_property
    def _bases(self) -> set[str]:
        """The sessions with a file that another file goes on from."""
        sessions = self.inventory.sessions
        helpers = {(session.helper_of, session.key) for session in sessions}
        forked = {need for s in sessions for need in s.needs if (s.key, need) not in helpers}
        return forked | {s.key for s in sessions if len(self.store.row_ids(s)) > 1}

    def compressible(self, session: Session) -> Sequence[File] | Reason:
        if not (plain := [file for file in _rollouts(session) if file.path.endswith(".jsonl")]):
            return []
        needed = _READS_COMPRESSED_BASE if session.key in self._bases else _READS_COMPRESSED
        if _release(self._last_version) >= _release(needed):
            return plain
        used = headline(self._last_version) or "of an unknown version"
        detail = f"the Codex last used here is {used}, and it takes {needed} to read it compressed"
        return Reason("old-version", detail)
