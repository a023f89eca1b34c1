"""One scan of OpenCode's databases."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from sessionctl.model import File, Policy, Progress, Reason, RelatedFiles, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents.sessions import TRANSCRIPT
from sessionctl.stores.agents.with_rows import RowsSnapshot
from sessionctl.stores.rows.contents import Contents
from sessionctl.stores.rows.guard import CHANGED
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.rows.upkeep import Surplus
from sessionctl.system import database
from sessionctl.system.jsontext import headline, number_or_none, text_or_none

_SPOKEN = ("message", "session_message", "session_input")
_NEW_HELPER = Reason("ancestor", "it has started a sub-agent since the scan")
# These types merely repeat rows. A session that is synced to a remote workspace is replayed from
# its events, and one made through the newer API has its history served from them.
_REPEATED = """
    aggregate_id = :id AND type IN (
        'session.created.1', 'session.updated.1', 'message.updated.1', 'message.part.updated.1')
    AND EXISTS (
        SELECT 1 FROM session JOIN event_sequence ON aggregate_id = id
        WHERE id = :id AND time_updated <= :cutoff AND workspace_id IS NULL AND owner_id IS NULL)
    AND NOT EXISTS (SELECT 1 FROM event WHERE aggregate_id = :id AND type GLOB 'session.next.*')"""
_REPEATED_NEEDS = ("event.type", "event_sequence.owner_id", "session.workspace_id")


def _listed(schema: Schema, session_id: str | None = None) -> Iterator[tuple[Any, ...]]:
    """(id, title, directory, parent, whether archived, whether spoken in, newest time)."""

    def column(name: str) -> str:
        return name if schema.has("session", name) else "NULL"

    spoken = [table for table in _SPOKEN if schema.table(table)]
    any_row = [f"EXISTS (SELECT 1 FROM {table} WHERE session_id = s.id)" for table in spoken]
    times = [column("time_updated"), column("time_created")] + [
        f"(SELECT max(time_created) FROM {table} WHERE session_id = s.id)"
        for table in spoken
        if schema.has(table, "time_created")
    ]
    cells = [
        *map(column, ("title", "directory", "parent_id", "time_archived")),
        " OR ".join(any_row) or "1",
        *times,
    ]
    chosen = "id = ?" if session_id else "typeof(id) = 'text' AND ? IS NULL"
    query = f"SELECT id, {', '.join(cells)} FROM session AS s WHERE {chosen}"
    for row in database.select(schema.db, query, (session_id,)):
        yield *row[:6], max(number_or_none(time) or 0 for time in row[6:]) / 1000


class OpenCodeSnapshot(RowsSnapshot):
    def read(self, schema: Schema) -> None:
        if not schema.table("session"):
            if schema.columns:
                raise DamagedError("it has no table of sessions that this version knows")
            return
        files = defaultdict(list)
        for session_id, file in self.found.by_kind["sidecar"]:
            files[session_id].append(file)
        rows, helpers = list(_listed(schema)), defaultdict(list)
        for session_id, _, _, parent, *_ in rows:
            helpers[parent].append(session_id)
        for session_id, title, project, parent, archived, spoken, newest in rows:
            twin = self.sessions.get(session_id)  # in another channel's database
            self.sessions[session_id] = Session(
                self.store.name,
                session_id,
                session_id,
                max(newest, twin.last_activity if twin else 0),
                tuple(files[session_id]),
                title=headline(title),
                project=text_or_none(project),
                row_bytes=0,
                empty=not spoken and (not twin or twin.empty),
                needs=(*dict.fromkeys([*(twin.needs if twin else ()), *helpers[session_id]]),),
                helper_of=text_or_none(parent),
                exempt=TRANSCRIPT,
                archived=archived is not None,
            )

    def surplus(self, schema: Schema, contents: Contents, policy: Policy) -> Surplus | None:
        if not all(schema.has(*name.split(".")) for name in _REPEATED_NEEDS):
            return None
        cutoff, events, cases = policy.cutoff, contents.by_table["event"], {}
        for session_id in (events.keys() & self.sessions.keys()) - contents.keeps.keys():
            case: dict[str, str | float] = {"id": session_id, "cutoff": cutoff * 1000}
            query = f"SELECT EXISTS (SELECT 1 FROM event WHERE {_REPEATED})"
            idle = self.sessions[session_id].last_activity <= cutoff
            if idle and schema.db.execute(query, case).get:
                cases[session_id] = case
        sizes = {session_id: contents.in_pages(events[session_id]) for session_id in cases}
        return Surplus("event", _REPEATED, dict(sorted(cases.items())), sizes)

    def recheck(self, schema: Schema, session: Session) -> Reason | None:
        if any(row[-1] > session.last_activity for row in _listed(schema, session.id)):
            return CHANGED
        if not schema.has("session", "parent_id"):
            return None
        helpers = schema.db.execute("SELECT id FROM session WHERE parent_id = ?", (session.id,))
        return _NEW_HELPER if {key for (key,) in helpers} - {*session.needs} else None

    @cached_property
    def _spill_users(self) -> Mapping[File, frozenset[str]]:
        """Only a path in a tool's result ties a spill to a session, and a fork repeats it."""
        spills = {file.path.rpartition("tool_")[2]: file for _, file in self.found.by_kind["spill"]}
        users = defaultdict(set)
        for contents in self.contents if spills else ():
            with database.reading(contents.database.path) as db:
                for table in contents.by_table.keys() & {"part", "session_message"}:
                    query = f"SELECT session_id, data FROM {table} WHERE data GLOB '*tool-output*'"
                    for session_id, data in database.select(db, query):
                        for name in re.findall(r"tool-output[/\\]+tool_(\w+)", str(data)):
                            users[name].add(session_id)
        return {spills[name]: frozenset(users[name]) for name in spills.keys() & users.keys()}

    def related_files(
        self, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, RelatedFiles]:
        related = {session.key: RelatedFiles() for session in sessions}
        for file, users in self._spill_users.items() if sessions else ():
            for key in users & related.keys():
                so_far = related[key]
                shared_with = {**so_far.shared_with, file.path: users}
                related[key] = replace(so_far, files=(*so_far.files, file), shared_with=shared_with)
        return related
