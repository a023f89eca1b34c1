"""Where OpenCode keeps things. What reads its database is imported only where it has one."""

import glob
import os
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from sessionctl.model import DAY, ROWS, Entry, Policy, Problem, Progress, Retention, Root, Session
from sessionctl.model.errors import SessionctlError, attempt
from sessionctl.stores import locating
from sessionctl.stores.agents.layout import BELOW, Rule
from sessionctl.stores.agents.with_rows import RowsSnapshot, RowsStore
from sessionctl.stores.opencode import conversation
from sessionctl.stores.opencode.conversation import SPILLS, prompt_history
from sessionctl.stores.opencode.snapshot import OpenCodeSnapshot
from sessionctl.stores.opencode.tables import LAYOUT
from sessionctl.stores.optional import Command
from sessionctl.stores.rows.layout import Database
from sessionctl.stores.rows.restoring import Rewrites, copies_in
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts.reader import of_subagent
from sessionctl.system.database import reading, select

# Named one by one: a file such as opencode-backup.db is somebody's copy, and must not change.
_CHANNELS = ("", "-stable", "-prod", "-beta", "-next", "-dev", "-local")


class OpenCodeStore(RowsStore):
    name = "opencode"
    title = "OpenCode"
    variables = ("XDG_DATA_HOME", "OPENCODE_DB", "XDG_STATE_HOME")
    default_home = (".local", "share", "opencode")
    likely_homes = (".local/share/opencode",)
    resume = ("opencode", "--session")
    scanned = "tool-output|storage"
    linkable = "tool-output"
    rules = (
        Rule("spill", "tool-output", r"tool_\w+"),
        Rule("sidecar", "storage/session_diff", r"(?P<id>ses_\w+)\.json"),
        Rule("database", "", r".*\.db(?:-wal|-shm)?"),
        Rule("snapshot", rf"snapshot{BELOW}"),
        Rule("log", "log"),
        Rule("settings", "", r"(?:mcp-)?auth\.json"),
    )

    def pointing_at(self, home: str) -> Mapping[str, str]:
        above, name = os.path.split(home)
        if name == self.name:
            return {"XDG_DATA_HOME": above}
        return {"OPENCODE_DB": os.path.join(home, "opencode.db")}

    def home_root(self) -> Root:
        return locating.first_root(
            self.name,
            "home",
            ("homes", self.given_home),
            locating.variable("XDG_DATA_HOME", self.name),
            ("default", locating.home(*self.default_home)),
        )

    def databases(self) -> Sequence[Database]:
        chosen = self.environment.get("OPENCODE_DB")
        names = [chosen] if chosen else [f"opencode{channel}.db" for channel in _CHANNELS]
        paths = [os.path.abspath(os.path.join(self.home, name)) for name in names]
        distinct = {os.path.realpath(p): p for p in reversed(paths) if os.path.isfile(p)}
        return [
            Database(path, LAYOUT, "opencode.db" if chosen else os.path.basename(path))
            for path in reversed(distinct.values())
        ]

    def database_for(self, name: str) -> Database:
        if found := super().database_for(name) or next(iter(self.databases()), None):
            return found
        raise SessionctlError(
            f"{self.home} has no database yet: start OpenCode once, then try again"
        )

    def scan(self, policy: Policy | None, progress: Progress) -> RowsSnapshot:
        if not self.databases():
            return RowsSnapshot(self, policy, progress)
        return OpenCodeSnapshot(self, policy, progress)

    @property
    def _prompt_history(self) -> str:
        state = self.environment.get("XDG_STATE_HOME") or locating.home(".local", "state")
        return os.path.join(state, self.name, "prompt-history.jsonl")

    def survivors(self, session: Session) -> Mapping[str, str]:
        return {
            glob.escape(self._prompt_history): "prompt history",
            "log": "logs, with some titles",
            "snapshot": "the contents of project files",
        }

    def sweep(self, kind: str, project: str | None) -> Retention | None:
        return Retention(self.title, 7 * DAY) if kind == "spill" else None

    def dialogue(self, session: Session) -> Iterator[Entry]:
        paths = [file.path for file in session.files if file.kind == ROWS]
        paths = paths or [each.path for each in self.databases()]
        return conversation.entries_in(paths, session.id)

    def remnants(self, known: Container[str]) -> "Iterator[Remnant | Problem]":
        if os.path.isfile(path := self._prompt_history):
            found = attempt(prompt_history, path)
            yield from [found] if isinstance(found, Problem) else found

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        yield from SPILLS.inlined(self.dialogue(session), session, [self.home])
        family, others = [session.key], list(needed()) if subagents else []
        for parent in family:
            for helper in [h for h in others if h.helper_of == parent and h.key not in family]:
                family.append(helper.key)
                whole = SPILLS.inlined(self.dialogue(helper), helper, [self.home])
                yield from of_subagent(helper.id, whole)

    def rewrites(self, session: Session, packed_in: str | None) -> "Rewrites":
        with reading(next(iter(copies_in(session.files).values()))) as db:
            query = "SELECT directory FROM session WHERE id = ?"
            old = next((row[0] for row in select(db, query, (session.id,))), None)
        if not (new := session.project) or not isinstance(old, str) or new == old:
            return {}

        def instead(before: str, after: str) -> Callable[[Any], Any]:
            return lambda value: after if value == before else value

        return {
            "session.directory": instead(old, new),
            "project.worktree": instead(old, new),
            "session.path": instead(_from_the_top(old), _from_the_top(new)),
        }

    def resume_command(self, session: Session) -> Command:
        command, chosen = super().resume_command(session), self.environment.get("OPENCODE_DB")
        database = {"OPENCODE_DB": chosen} if chosen else {}
        return replace(command, environment={**command.environment, **database})


def _from_the_top(directory: str) -> str:
    """What a session outside git has as its path within its project."""
    return re.sub(r"^(?:[A-Za-z]:)?/", "", directory.replace("\\", "/"))
