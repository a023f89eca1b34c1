"""The store and the snapshot of an agent whose sessions have rows in shared databases."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from sessionctl.model import (
    Compaction,
    Hold,
    Policy,
    Problem,
    Progress,
    Reason,
    Root,
    Session,
    Survey,
)
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.stores.agents.base import AgentStore
from sessionctl.stores.agents.rows_guard import RowsGuard
from sessionctl.stores.agents.snapshot import AgentSnapshot
from sessionctl.stores.optional import Trace
from sessionctl.stores.protocol import Guard
from sessionctl.stores.rows.contents import Contents
from sessionctl.stores.rows.copying import copy_rows
from sessionctl.stores.rows.layout import Database
from sessionctl.stores.rows.reading import reading
from sessionctl.stores.rows.restoring import Rewrites, copies_in, restore_rows
from sessionctl.stores.rows.schema import Schema
from sessionctl.stores.rows.upkeep import Surplus, Upkeep, too_slow_to_move
from sessionctl.system.files import is_within, look


class RowsStore(AgentStore):
    @abstractmethod
    def databases(self) -> Sequence[Database]:
        """Those that exist. The one that makes a session visible to the agent comes first."""

    def row_ids(self, session: Session) -> list[str]:
        return [session.id]

    def rewrites(self, session: Session, packed_in: str | None) -> "Rewrites":
        """What has to change in its packed rows, where the home or the project has moved."""
        return {}

    def moved_path(self, root: str, relative: str, old: str, new: str) -> str:
        """None of these agents files its sessions by project: `rewrites` tells it of a move."""
        return relative

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        return chunks

    def register_project(self, project: str) -> None:
        """Each learns of a project from its sessions."""

    def database_for(self, name: str) -> Database | None:
        """Where packed rows of this name go. None if the session resumes without them."""
        return next((each for each in self.databases() if each.name == name), None)

    def restore_rows(
        self, session: Session, *, dry_run: bool, packed_in: str | None = None
    ) -> Sequence[str]:
        copies, left_out = [], []
        for name, copy in copies_in(session.files).items():
            if not (into := self.database_for(name)):
                left_out.append(name)
            elif why := too_slow_to_move(into.path, os.path.getsize(copy)):
                raise SessionctlError(why)
            else:
                copies.append((into, copy))
        if copies:
            ids, rewrites = self.row_ids(session), self.rewrites(session, packed_in)
            restore_rows(copies, ids, dry_run=dry_run, rewrites=rewrites)
        note = f"it resumes, but without its rows: {self.title} has made no {{}} here yet"
        return [note.format(", ".join(left_out))] if left_out else []


class RowsSnapshot(AgentSnapshot):
    def __init__(self, store: RowsStore, policy: Policy | None, progress: Progress) -> None:
        super().__init__(store, policy, progress)
        self.store = store
        #: The sessions by id, which `read` may add to and change.
        self.sessions = {session.id: session for session in self.inventory.sessions}
        self._read: list[Contents] = []
        self._upkeeps: dict[Policy | None, list[Upkeep]] = {}
        holds, problems = list(self.inventory.holds), list(self.inventory.problems)
        databases = store.databases()
        for done, source in enumerate(databases):
            progress("Reading databases", done, len(databases))
            try:
                self._read.append(self._look_at(source))
            except DamagedError as error:
                problems.append(Problem(source.path, str(error)))
                if source.layout.tables:
                    fix = f"Let {store.title} repair that file, then try again."
                    holds.append(Hold("database-unreadable", str(problems[-1]), fix))
        #: Those that have sessions' rows.
        self.contents = [contents for contents in self._read if contents.database.layout.tables]
        sessions = list(map(self._with_rows, self.sessions.values()))
        self.inventory = replace(self.inventory, sessions=sessions, holds=holds, problems=problems)

    def read(self, schema: "Schema") -> None:
        """Hook: learn what else one database says."""

    def surplus(self, schema: "Schema", contents: "Contents", policy: Policy) -> "Surplus | None":
        """Hook: the rows of one database that gc may drop."""
        return None

    def _look_at(self, source: Database) -> "Contents":
        with reading(source.path, source.layout) as schema:
            self.read(schema)
            return Contents(source, schema)

    def _upkeep(self, contents: "Contents", policy: Policy | None) -> "Upkeep":
        source, surplus = contents.database, None
        if policy and not contents.obstacles:
            with suppress(DamagedError), reading(source.path, source.layout) as schema:
                surplus = self.surplus(schema, contents, policy)
        return Upkeep(contents, policy, surplus)

    def upkeeps(self, policy: Policy | None) -> "Sequence[Upkeep]":
        if policy not in self._upkeeps:
            self._upkeeps[policy] = [self._upkeep(contents, policy) for contents in self._read]
        return self._upkeeps[policy]

    def _with_rows(self, session: Session) -> Session:
        if not self.contents:
            return session
        ids = self.store.row_ids(session)
        size = sum(contents.size_of(ids) for contents in self.contents)
        why = session.unarchivable
        for contents in self.contents:
            if contents.obstacles and size:
                changed = f"{contents.database.path}: {contents.obstacles[0]}"
                why = why or Reason("database-schema", changed)
            why = why or next(filter(None, map(contents.keeps.get, ids)), None)
        return replace(session, row_bytes=size or session.row_bytes, unarchivable=why)

    def copy_rows(self, session: Session, folder: str) -> str:
        databases = [contents.database for contents in self.contents]
        return copy_rows(databases, self.store.row_ids(session), folder)

    def forecast(
        self, sessions: Sequence[Session], policy: Policy, *, collecting: bool
    ) -> Sequence[Compaction]:
        ids = {each for session in sessions for each in self.store.row_ids(session)}
        if not ids and not collecting:
            return []
        upkeeps = self.upkeeps(policy)
        return [found for upkeep in upkeeps if (found := upkeep.forecast(ids, collecting))]

    def guard(self, sessions: Sequence[Session], *, collecting: bool) -> Guard:
        if not self._read:
            return super().guard(sessions, collecting=collecting)
        return RowsGuard(self, sessions, collecting)

    def recheck(self, schema: "Schema", session: Session) -> Reason | None:
        """Hook: what has happened in one database since the scan, seen under its write lock."""
        return None

    def survey(self, verify: bool, progress: Progress) -> Survey:
        survey = super().survey(verify, progress)
        upkeeps = self.upkeeps(self.policy)
        findings = [found for upkeep in upkeeps for found in upkeep.findings(self.store.name)]
        paths = [upkeep.database.path for upkeep in upkeeps]
        outside = [path for path in paths if not is_within(path, self.store.home)]
        if outside:
            root = Root(self.store.name, "databases", os.path.dirname(outside[0]), "settings")
            files = [
                look(path + end, "database") for path in outside for end in ("", "-wal", "-shm")
            ]
            counted = {**survey.files, root.name: list(filter(None, files))}
            survey = replace(survey, roots=[*survey.roots, root], files=counted)
        return replace(survey, findings=[*survey.findings, *findings])

    def traces(self, sessions: Sequence[Session]) -> Sequence[Trace]:
        ids = {each for session in sessions for each in self.store.row_ids(session)}
        vacuum = f"sessionctl gc --store {self.store.name} --vacuum"
        stale = f"its indexes, and old rows in its free pages, which go with: {vacuum}"
        was_there = any(session.archive for session in sessions)
        paths = [
            contents.database.path
            for contents in self.contents
            if not ids.isdisjoint(contents.sizes) or (was_there and contents.space.free)
        ]
        return [*super().traces(sessions), *(Trace(path, stale) for path in paths)]
