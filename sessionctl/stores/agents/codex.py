"""Codex CLI. Its files are found by scanning, because the paths in its database go stale.

A rollout is never edited, even when its project moves: forks and rows hold offsets into it.
"""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from msgspec.structs import replace

from sessionctl.model import Policy, Progress, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents import codex_locks, codex_tables
from sessionctl.stores.agents.agent import PinsAndTitles
from sessionctl.stores.agents.codex_snapshot import CodexSnapshot, plain_path, threads_in
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.agents.with_rows import RowsStore
from sessionctl.stores.optional import Command
from sessionctl.stores.rows.layout import Database
from sessionctl.stores.rows.restoring import Rewrites
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.transcripts import jsonl
from sessionctl.system.database import reading, select
from sessionctl.system.jsontext import headline, text_or_none

# A rewind starts a file with an id of its own, by which forks and history rows name that file.
_ROLLOUT = rf"rollout-.{{19}}-{ID}(?:_(?P<alias>{UUID}))?[^.]*\.jsonl(?:\.zst)?"


class CodexStore(RowsStore):
    name = "codex"
    title = "Codex CLI"
    variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")
    default_home = (".codex",)
    likely_homes = (".codex?*", ".config/codex")
    resume = ("codex", "resume")
    scanned = "sessions|archived_sessions|tui-thread-reference-capabilities|shell_snapshots"
    linkable = "sessions|archived_sessions"
    archived_folder = "archived_sessions"
    rules = (
        Rule("transcript", rf"sessions{BELOW}|archived_sessions", _ROLLOUT),
        Rule("sidecar", "tui-thread-reference-capabilities", ID),
        # Not archived with its session: it holds the environment, API key included.
        Rule("shell-snapshot", "shell_snapshots", rf"{ID}(?:\.[0-9]+)?\.(?:sh|ps1)"),
        Rule("database", "", r".*\.sqlite(?:-wal|-shm)?"),
        Rule("memory", rf"memories{BELOW}"),
        Rule("prompt-history", "", r"history\.jsonl"),
        Rule("settings", "", r"config\.toml|AGENTS\.md|auth\.json"),
        Rule("extensions", rf"(?:skills|packages|plugins){BELOW}"),
    )
    naming = Naming((b"shell_snapshots",), r"shell_snapshots/[\w-]+")
    text_survives_in: ClassVar = {
        "history.jsonl": "prompt history",
        "session_index.jsonl": "session names, often the first prompt",
        "logs_*.sqlite": "log rows, which can quote answers",
        "memories": "memories drawn from sessions",
    }

    def scan(self, policy: Policy | None, progress: Progress) -> CodexSnapshot:
        return CodexSnapshot(self, policy, progress)

    def live(self) -> Mapping[str, Live]:
        return dict.fromkeys(codex_locks.held(self.home), Live(codex_locks.HELD))

    def _database_folders(self) -> list[str]:
        """In Codex's order of preference."""
        configured, path = None, os.path.join(self.home, "config.toml")
        with suppress(OSError, ValueError), open(path, encoding="utf-8-sig") as file:
            configured = text_or_none(tomllib.loads(file.read()).get("sqlite_home"))
        named = filter(None, [configured, self.environment.get("CODEX_SQLITE_HOME")])
        folders = [os.path.abspath(os.path.join(self.home, os.path.expanduser(f))) for f in named]
        return list(dict.fromkeys([*folders, self.home]))

    def databases(self) -> Sequence[Database]:
        with suppress(OSError):  # `marks` fails on the same folder, which holds the store
            for folder in self._database_folders():
                if found := list(codex_tables.databases_in(folder)):
                    return found
        return []

    def marks(self, found: Found) -> PinsAndTitles:
        """A pin counts in any of the folders, for this run may not see which one is in use."""
        marks = PinsAndTitles()
        if not found.by_kind["transcript"]:
            return marks
        if os.path.isfile(index := os.path.join(self.home, "session_index.jsonl")):
            for _, line in jsonl.records(index, jsonl.OBJECT):
                if title := headline(line.get("thread_name")):
                    marks.titles[str(line.get("id"))] = title
        for folder in self._database_folders():
            for state in codex_tables.databases_in(folder):
                if state.name.startswith("state_"):
                    marks.pinned.update(_pinned_in(state))
        return marks

    def row_ids(self, session: Session) -> list[str]:
        names = [os.path.basename(file.path) for file in session.files if file.kind == "transcript"]
        rollouts = [each for name in names for each in re.findall(rf"_({UUID})", name)]
        return [*dict.fromkeys([session.id, *rollouts])]

    def rewrites(self, session: Session, packed_in: str | None) -> "Rewrites":
        def moved(cwd: Any) -> Any:
            return cwd if session.project in (None, plain_path(cwd)) else session.project

        same_home = packed_in in (None, self.home)
        return {
            **({} if same_home else {"threads.rollout_path": self._in_this_home}),
            "threads.cwd": moved,
            "threads.thread_section_id": self._if_listed_in("thread_sections"),
            "threads.project_id": self._if_listed_in("projects"),
        }

    def _in_this_home(self, rollout: Any) -> Any:
        parts = re.fullmatch(r".*[/\\]((?:archived_)?sessions[/\\].*)", str(rollout))
        if not parts:
            return rollout
        return os.path.join(self.home, *re.split(r"[/\\]", parts[1]))

    def _if_listed_in(self, table: str) -> Callable[[Any], Any]:
        """Codex blanks a thread's section or project when that is deleted, and so do we."""
        listed = set()
        with suppress(DamagedError), reading(self.databases()[0].path) as db:
            listed = {key for (key,) in select(db, f"SELECT id FROM {table}")}
        return lambda key: key if key in listed else None

    def resume_command(self, session: Session) -> Command:
        """Without -C, Codex goes back to the folder in the rollout, even one that is gone."""
        command = super().resume_command(session)
        where = ["-C", session.project] if session.project else []
        return replace(command, arguments=[*command.arguments, *where])


def _pinned_in(state: Database) -> list[str]:
    try:
        with reading(state.path) as db:
            return [thread.id for thread in threads_in(Schema(db, state.layout)) if thread.pinned]
    except DamagedError as error:
        raise DamagedError(f"{state.path}: {error}") from None
