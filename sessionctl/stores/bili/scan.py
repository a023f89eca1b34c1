"""Joins the proxy's files, rows and running processes into one inventory."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from sessionctl.model import (
    File,
    Hold,
    Inventory,
    LooseFile,
    Policy,
    Problem,
    Progress,
    Reason,
    Session,
)
from sessionctl.model.errors import DamagedError
from sessionctl.state.cache import FactCache
from sessionctl.stores.bili import content, logs, names, proxies, records, retrieve, tree
from sessionctl.stores.bili.content import StoreFacts
from sessionctl.stores.bili.records import RecordFacts
from sessionctl.stores.bili.roots import NAME, SESSIONS_VARIABLE, Roots
from sessionctl.system.shell import quote

if TYPE_CHECKING:
    from sessionctl.stores.bili.db.index import Index
    from sessionctl.stores.bili.db.ledger import Ledger
    from sessionctl.stores.bili.db.rows import RowFacts

_QUARANTINED = Reason("quarantined", "its record is in quarantine, and may be healthy")


class Parts(Struct, gc=False):
    """Everything found so far under one session key."""

    copies: tuple[tuple[File, RecordFacts], ...] = ()
    damaged: tuple[File, ...] = ()
    companions: tuple[File, ...] = ()
    stores: tuple[StoreFacts, ...] = ()  # inline and in companions
    row: "RowFacts | None" = None
    row_bytes: int | None = None
    row_store: StoreFacts | None = None
    store_unknown: bool = False
    problem: Problem | None = None

    @property
    def id(self) -> str | None:
        return self.row.id if self.row else self.copies[0][1].id if self.copies else None


def _unarchivable(parts: Parts) -> Reason | None:
    if parts.row:
        command = f"bili sessions archive {quote(parts.row.id)}"
        return Reason("database", f"it has rows in index.db; use the proxy's own: {command}")
    if parts.problem and parts.problem.code in ("place", "inaccessible"):
        return Reason("unreadable", str(parts.problem))
    return None


class Scan:
    """One look at the store. What it learns beyond the inventory stays here for later questions."""

    ledger: "Ledger"  # there whenever `index` is

    def __init__(self, roots: Roots, key: bytes | None, policy: Policy | None) -> None:
        self.roots, self.key, self.policy = roots, key, policy
        self.cache = FactCache(NAME, key)
        self.tree = tree.scan(roots)
        self.parts: defaultdict[str, Parts] = defaultdict(Parts)
        self.problems = list(self.tree.unreadable)
        self.holds: list[Hold] = []
        self.proxies = proxies.Proxies()
        self.index: Index | None = None
        self.retrieve = retrieve.RetrieveTree()
        self.holdings = retrieve.Holdings(defaultdict(list), defaultdict(list), [])
        self.digests: dict[str, str] = {}
        self.complete = not self.tree.unreadable and not roots.mysql

    def run(self, progress: Progress) -> Inventory:
        self._read_records(progress)
        for key, file in self.tree.companions:
            self.parts[key].companions += (file,)
        for key, problem in self.tree.doubts.items():
            self._blame(key, problem, store_unknown=True)
        if self.policy:
            self.retrieve = retrieve.scan(self.roots.retrieve, self.problems)
            self.proxies = proxies.ask_all(self.roots.state.path, self.policy.now)
            self._read_companions(progress)
        if os.path.isfile(self.roots.database):
            self._read_database()
        sessions = [self._session(key, parts) for key, parts in self.parts.items()]
        if not self.policy:
            return Inventory(NAME, sessions, problems=self.problems)
        if not os.path.isdir(self.roots.sessions.path):
            message = f"there is no sessions folder at {self.roots.sessions.path}"
            fix = f"Give sessionctl the same {SESSIONS_VARIABLE} and XDG_* variables as the proxy."
            return Inventory(NAME, sessions, holds=[Hold("no-sessions-folder", message, fix)])
        loose_files = self._retrieve_files(progress)
        if self.policy.logs:
            loose_files += logs.scan(self.roots, self.tree.temporaries, self.problems)
        folders = self.tree.folders | self.retrieve.folders
        return Inventory(NAME, sessions, loose_files, folders, self._all_holds(), self.problems)

    def ids(self) -> Mapping[str, str | None]:
        known: dict[str, str | None] = dict.fromkeys(self.tree.quarantined)
        return known | {key: parts.id for key, parts in self.parts.items()}

    def _blame(self, key: str, problem: Problem, *, store_unknown: bool = False) -> None:
        parts = self.parts[key]
        parts.problem = parts.problem or problem
        parts.store_unknown |= store_unknown
        self.problems.append(problem)

    def _read_records(self, progress: Progress) -> None:
        files = [file for _, file in self.tree.records]
        reader = partial(records.read_facts, key=self.key)
        found = self.cache.read("records", files, reader, RecordFacts, progress)
        for (key, file), facts in zip(self.tree.records, found, strict=True):
            if isinstance(facts, Problem):
                if key:
                    self.parts[key].damaged += (file,)
                    self._blame(key, facts)
                else:
                    self.problems.append(facts)
                continue
            parts = self.parts[facts.key]
            parts.copies += ((file, facts),)
            if facts.inline_store:
                parts.stores += (facts.inline_store,)
            if key != facts.key:
                problem = Problem(file.path, "its name does not fit the id inside", "place")
                self._blame(facts.key, problem)
                if key:
                    self.parts[key].problem = problem

    def _read_companions(self, progress: Progress) -> None:
        def reader(path: str) -> StoreFacts:
            return content.facts_of(content.read(path, self.key))

        files = [file for _, file in self.tree.companions]
        found = self.cache.read("companions", files, reader, StoreFacts, progress)
        for (key, _), facts in zip(self.tree.companions, found, strict=True):
            if isinstance(facts, Problem):
                self._blame(key, facts, store_unknown=True)
            else:
                self.parts[key].stores += (facts,)

    def _read_database(self) -> None:
        from sessionctl.stores.bili.db import attachment, index, rows
        from sessionctl.stores.bili.db.ledger import Ledger

        path = self.roots.database
        # Asked before we connect, or we would find ourselves.
        if self.policy and (hold := attachment.attached(path)):
            self.holds.append(hold)
        try:
            with index.reading(path) as opened:
                self.ledger = Ledger(path, opened.db, opened.schema)
                for row in rows.read_all(opened.db, opened.schema):
                    key = names.key_of(row.id)
                    parts = self.parts[key]
                    if error := row.error or (parts.row and "two rows have ids that hash alike"):
                        self._blame(key, Problem(path, f"session {row.id}: {error}"))
                    parts.row, parts.row_bytes = row, self.ledger.size(row.id)
                if self.policy:
                    self._read_row_stores(opened, self.policy)
                self.index = opened
        except DamagedError as error:
            self.complete = False
            self.problems.append(Problem(path, str(error), "database"))
            fix = "Start the proxy once, which checks it, or restore it from sessions/backups."
            self.holds.append(Hold("database-unreadable", f"{path} cannot be read ({error})", fix))
            return
        if unknown := opened.schema.unknown:
            self.complete &= opened.schema.has("sessions")
            message = f"{path} has a shape that this version does not know ({', '.join(unknown)})"
            fix = "Upgrade sessionctl, or use: bili sessions rm ID"
            self.holds.append(Hold("database-unknown-schema", message, fix))
        elif self.proxies.running:
            message = f"{self.proxies.running[0]} is running, and could open {path} at any time"
            fix = "Stop the proxy, then: sessionctl gc"
            self.holds.append(Hold("database-in-use", message, fix, rows_only=True))

    def _read_row_stores(self, index: "Index", policy: Policy) -> None:
        """Stores can be most of the database, so only those that can change a verdict are read."""
        from sessionctl.stores.bili.db import rows

        claims = retrieve.Claims(self.ids() if self.retrieve.groups else {})
        exporters = {key for group in self.retrieve.groups for key in claims.claimants(group.name)}
        flat = {retrieve.ref_of(file) for file in self.retrieve.flat}
        for ref, session_id in rows.holders_of(index.db, index.schema, flat):
            self.holdings.by_ref[ref].append(names.key_of(str(session_id)))
        for key, parts in self.parts.items():
            if not (row := parts.row):
                continue
            candidate = row.saved_at <= policy.cutoff and not row.compressed
            request = max([row.tokens, *(facts.tokens for _, facts in parts.copies)])
            # No text has more than one token in three bytes.
            near_ceiling = request + (parts.row_bytes or 0) / 3 > policy.max_tokens
            try:
                if key in exporters or (candidate and near_ceiling):
                    store = rows.read_store(index.db, index.schema, row.id)
                    parts.row_store = content.facts_of(store) if store else None
                elif candidate or flat:
                    parts.row_store = StoreFacts(
                        0, tuple(rows.stored_refs(index.db, row.id)), (), ()
                    )
            except DamagedError as error:
                problem = Problem(index.path, f"session {row.id}: {error}")
                self._blame(key, problem, store_unknown=True)

    def _session(self, key: str, parts: Parts) -> Session:
        copies = records.winner_last(parts.copies) if len(parts.copies) > 1 else parts.copies
        files = (*[file for file, _ in copies], *parts.damaged, *parts.companions)
        row = parts.row
        views: list[RecordFacts | RowFacts] = [facts for _, facts in copies]
        if row:
            views.append(row)
        last = max([file.mtime_ns for file in files], default=0) / 1e9
        title = label = None
        tokens, compressed, fork = 0.0, False, False
        needs: tuple[str, ...] = ()
        for view in views:
            last, tokens = max(last, view.saved_at), max(tokens, view.tokens)
            title, label = view.title or title, view.label or label
            compressed, fork = compressed or view.compressed, fork or view.fork
            needs += view.parents
        # The row's store mirrors the companions, so the two are not added up.
        stored = sum([store.tokens for store in parts.stores])
        orphan = not views and not parts.damaged
        exempt = _QUARANTINED if orphan and key in self.tree.quarantined else None
        return Session(
            NAME,
            views[-1].id if views else key,
            key,
            last,
            files,
            title=title,
            label=label,
            row_bytes=parts.row_bytes,
            tokens=tokens + max(stored, parts.row_store.tokens if parts.row_store else 0),
            compressed=compressed,
            fork=fork,
            orphan=orphan,
            needs=needs,
            in_use=(row and row.pinned) or self.proxies.held.get(key),
            problem=parts.problem,
            exempt=row.exempt if row else exempt,
            unarchivable=_unarchivable(parts),
            archived=bool(row and row.archived),
        )

    def _retrieve_files(self, progress: Progress) -> list[LooseFile]:
        exports = [
            f for group in self.retrieve.groups if group.kind == "export" for f in group.files
        ]
        found = self.cache.read("exports", exports, retrieve.read_digest, retrieve.Digest, progress)
        for file, digest in zip(exports, found, strict=True):
            if isinstance(digest, Problem):
                self.problems.append(digest)
            else:
                self.digests[file.path] = digest.sha256
        if not self.retrieve.groups and not self.retrieve.flat:
            return []
        for key, parts in self.parts.items():
            if parts.store_unknown:
                self.holdings.unknown.append(key)
            for store in (*parts.stores, parts.row_store) if parts.row_store else parts.stores:
                for ref in store.refs if self.retrieve.flat else ():
                    self.holdings.by_ref[ref].append(key)
                for sha256 in store.digests:
                    self.holdings.by_digest[sha256].append(key)
        # One retrieve tree serves every sessions folder, so those elsewhere may own exports.
        complete = self.complete and not any(tree.misplaced(self.roots))
        return retrieve.loose_files(
            self.retrieve, self.ids(), self.holdings, self.digests, complete=complete
        )

    def _all_holds(self) -> list[Hold]:
        holds = [*self.proxies.holds, *self.holds]
        for problem in self.tree.unreadable:
            message = f"{problem}; parts of any session may be in there"
            fix = f"Make it a real folder that you can read: ls -ld {quote(problem.path)}"
            holds.append(Hold("folder-unreadable", message, fix))
        if self.roots.mysql:
            message = (
                "the proxy keeps sessions in MySQL, and would restore whatever is removed here"
            )
            holds.append(Hold("database-mysql", message, "Use: bili sessions rm ID"))
        return sorted(holds, key=lambda hold: hold.rows_only)
