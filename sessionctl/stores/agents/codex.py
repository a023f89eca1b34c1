"""Codex CLI. Its files are found by scanning, because the paths in its database go stale."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

from sessionctl.model import Entry, Reason, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents import codex_rollouts, dialogue, jsonl
from sessionctl.stores.agents.agent import Facts, PinsAndTitles
from sessionctl.stores.agents.base import AgentStore, transcripts
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import BELOW, ID, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.agents.mentions import Naming
from sessionctl.system.jsontext import dig, headline, text_or_none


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


def _read_threads(path: str, marks: PinsAndTitles) -> None:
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
    default_home = (".codex",)
    resume = ("codex", "resume")
    linkable = "sessions|archived_sessions"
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
    naming = Naming((b"shell_snapshots",), r"shell_snapshots/[\w-]+")

    def read_facts(self, path: str) -> Facts:
        ends = jsonl.Ends(path)
        header = ends.header()
        meta = header.get("payload") if header.get("type") == "session_meta" else None
        base = text_or_none(dig(meta, "history_base", "thread_id"))
        prompts = (
            entry
            for marker in (b'"UserMessage"', b'"user')
            for record in ends.first(marker)
            for entry in codex_rollouts.entries_in(record)
        )
        return Facts(
            dialogue.first_prompt(prompts),
            text_or_none(dig(meta, "cwd")),
            ends.newest("timestamp"),
            text_or_none(dig(meta, "id")),  # not session_id, which in a sub-agent is its parent's
            (base,) if base else (),
            text_or_none(dig(meta, "parent_thread_id")),
        )

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        threads = (session, *needed())
        return codex_rollouts.history(
            session.id, [(s.id, p) for s in threads for p in transcripts(s)]
        )

    def live(self) -> Mapping[str, Live]:
        folder, found = os.path.join(self.roots[0].path, "thread-writer-locks"), {}
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            with suppress(FileNotFoundError):
                if re.fullmatch(rf"{ID}\.lock", name) and _is_locked(os.path.join(folder, name)):
                    found[name.removesuffix(".lock")] = Live(Reason("live", "Codex holds its lock"))
        return found

    def _database_folders(self) -> set[str]:
        import tomllib

        root, configured = self.roots[0].path, None
        path = os.path.join(root, "config.toml")
        with suppress(OSError, ValueError), open(path, encoding="utf-8-sig") as file:
            configured = text_or_none(tomllib.loads(file.read()).get("sqlite_home"))
        named = filter(None, [configured, os.environ.get("CODEX_SQLITE_HOME")])
        return {root, *(os.path.join(root, os.path.expanduser(folder)) for folder in named)}

    def marks(self, found: Found) -> PinsAndTitles:
        marks = PinsAndTitles()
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
