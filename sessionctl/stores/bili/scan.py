"""Joins the proxy's files, rows and running processes into one inventory."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from sessionctl.model import Hold, Inventory, LooseFile, Policy, Problem, Progress, Session
from sessionctl.state.cache import FactCache
from sessionctl.stores.bili import content, logs, places, proxies, records, retrieve, tree
from sessionctl.stores.bili.content import StoreFacts
from sessionctl.stores.bili.db import scan
from sessionctl.stores.bili.db.scan import Index
from sessionctl.stores.bili.hidden import Hidden
from sessionctl.stores.bili.parts import Parts
from sessionctl.stores.bili.records import RecordFacts
from sessionctl.stores.bili.roots import NAME, Roots
from sessionctl.system.shell import quote


class Scan:
    """One look at the store. What it learns beyond the inventory stays here for later questions."""

    def __init__(self, roots: Roots, key: bytes | None, policy: Policy | None) -> None:
        self.roots, self.key, self.policy = roots, key, policy
        self.cache = FactCache(NAME, key, home=roots.named)
        self.tree = tree.scan(roots)
        self.parts: defaultdict[str, Parts] = defaultdict(Parts)
        self.hidden = Hidden(self.parts, key)
        self.problems = list(self.tree.unreadable)
        self.holds: list[Hold] = []
        self.proxies = proxies.Proxies()
        self.index: Index | None = None
        self.retrieve = retrieve.RetrieveTree()
        self.holdings = retrieve.Holdings(defaultdict(list), defaultdict(list), [])
        self.digests: dict[str, str] = {}
        #: Whether a session that was not seen does not exist.
        self.complete = not self.tree.unreadable and not roots.mysql

    def run(self, progress: Progress) -> Inventory:
        roots, policy = self.roots, self.policy
        self._read_records(progress)
        for key, file in self.tree.companions:
            self.parts[key].companions += (file,)
        for key, problem in self.tree.doubts.items():
            self.blame(key, problem, store_unknown=True)
        if policy:
            self.retrieve = retrieve.scan(roots.retrieve, self.problems)
            self.proxies = proxies.ask_about(roots, policy.now)
            self.holds += [*self.proxies.holds, *self._standing_holds()]
            self._read_companions(progress)
        if os.path.isfile(roots.database):
            scan.read(self)
        self.hidden.read(self.tree, self.cache)
        places.note([roots.sessions.path, *self.proxies.other_folders], roots.state.path)
        away, neighbours = places.out_of_reach(roots), places.neighbours(roots)
        self.complete &= not (away or neighbours or self.hidden.anyone)
        self.hidden.remember(complete=self.complete)
        sessions = [self._session(key, parts) for key, parts in self.parts.items()]
        inventory = Inventory(NAME, sessions, problems=self.problems, needed=self.hidden.needed())
        if not policy:
            return inventory
        self.holds[:0] = filter(None, [away])
        if not os.path.isdir(roots.sessions.path):
            return replace(inventory, holds=self.holds[:1])
        loose_files = self._retrieve_files(neighbours, progress)
        if policy.logs:
            loose_files += logs.scan(roots, self.tree.temporaries, self.problems)
        folders = self.tree.folders | self.retrieve.folders
        return replace(inventory, loose_files=loose_files, folders=folders, holds=self.holds)

    def ids(self) -> Mapping[str, str | None]:
        known: dict[str, str | None] = dict.fromkeys(self.hidden.quarantined)
        return known | {key: parts.id for key, parts in self.parts.items()}

    def blame(self, key: str, problem: Problem, *, store_unknown: bool = False) -> None:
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
                    self.blame(key, facts)
                else:
                    self.problems.append(facts)
                continue
            parts = self.parts[facts.key]
            parts.copies += ((file, facts),)
            parts.parents += facts.parents
            if facts.inline_store:
                parts.stores += (facts.inline_store,)
            if key != facts.key:
                problem = Problem(file.path, "its name does not fit the id inside", "place")
                self.blame(facts.key, problem)
                if key:
                    self.parts[key].problem = problem

    def _read_companions(self, progress: Progress) -> None:
        reader = partial(content.read_facts, key=self.key)
        files = [file for _, file in self.tree.companions]
        found = self.cache.read("companions", files, reader, StoreFacts, progress)
        for (key, _), facts in zip(self.tree.companions, found, strict=True):
            if isinstance(facts, Problem):
                self.blame(key, facts, store_unknown=True)
            else:
                self.parts[key].stores += (facts,)

    def _session(self, key: str, parts: Parts) -> Session:
        session = parts.session(key, self.proxies.held.get(key))
        return self.hidden.applied_to(session, parts, self.policy) if self.hidden else session

    def _retrieve_files(self, neighbours: list[str], progress: Progress) -> list[LooseFile]:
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
        doubled = self.hidden.quarantined.union(*map(places.keys_in, neighbours))
        return retrieve.loose_files(
            self.retrieve,
            self.ids(),
            self.holdings,
            self.digests,
            complete=self.complete,
            doubled=self.parts.keys() | doubled if self.hidden.anyone else doubled,
        )

    def _standing_holds(self) -> Iterator[Hold]:
        for problem in self.tree.unreadable:
            message = f"{problem}; parts of any session may be in there"
            fix = f"Make {quote(problem.path)} a real folder that you can read."
            yield Hold("folder-unreadable", message, fix)
        if self.roots.mysql:
            message = "the proxy keeps sessions in MySQL, and would restore what is removed here"
            fix = "Stop the proxy first, and use: bili sessions rm ID"
            yield Hold("database-mysql", message, fix)
