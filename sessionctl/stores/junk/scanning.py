"""One store's junk: what there is, what of it is dead, and how that joins the store's own scan."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

from msgspec.structs import replace

from sessionctl.model import (
    File,
    Folder,
    Inventory,
    LooseFile,
    Policy,
    Problem,
    Root,
    Session,
    Survey,
)
from sessionctl.stores.junk import writers
from sessionctl.stores.junk.finding import finds_by_place
from sessionctl.stores.junk.liveness import LOCK
from sessionctl.stores.junk.rule import Find, Home, Place, Rule
from sessionctl.stores.junk.table import RULES
from sessionctl.stores.optional import Trace
from sessionctl.system.files import is_within
from sessionctl.system.processes import OpenFiles


class Located(Protocol):
    """The part of a store that says where it is."""

    name: str
    home: str
    roots: Sequence[Root]


def _with_owners(
    rule: Rule, home: Home, by_place: dict[Place, list[Find]]
) -> Iterator[tuple[Place, Find, Collection[str]]]:
    placed = [(place, find) for place, finds in by_place.items() for find in finds]
    owners = rule.owners(home, [find for _, find in placed]) if rule.owners and placed else None
    for index, (place, find) in enumerate(placed):
        yield place, find, owners[index] if owners else ()


def _merged(own: Iterable[File], junk: Sequence[File]) -> Iterator[File]:
    paths = {file.path for file in junk}
    yield from (file for file in own if file.path not in paths)
    yield from junk


class Junk:
    """Empty unless the policy takes logs."""

    def __init__(
        self,
        store: Located,
        sessions: Sequence[Session],
        live: Collection[str] | None,
        policy: Policy | None,
    ) -> None:
        """`live` has the ids that a process is running, and is None if that cannot be told."""
        self._store, self._policy = store, policy if policy and policy.logs else None
        self._places: list[tuple[Rule, Place]] = []
        self._files: defaultdict[Place, list[File]] = defaultdict(list)
        self._loose: list[LooseFile] = []
        self._folders: dict[str, Folder] = {}
        self._spared: set[str] = set()
        self._problems: list[Problem] = []
        self._open = OpenFiles()
        if self._policy:
            self._scan(Home(store.name, store.home, sessions), live, self._policy)

    def _scan(self, home: Home, live: Collection[str] | None, policy: Policy) -> None:
        busy = {*(live or ()), *(session.id for session in home.sessions if session.in_use)}
        for rule in RULES.get(home.store, ()):
            by_place = finds_by_place(rule, home, self._problems)
            self._places += [(rule, place) for place in by_place]
            for place, find, owners in _with_owners(rule, home, by_place):
                if find.files:
                    self._files[place] += find.files
                unowned = not rule.owners or (live is not None and busy.isdisjoint(owners))
                if unowned and self._is_dead(rule, place, find, policy):
                    self._offer(find, owners)
                else:
                    self._spared.update(file.path for file in find.files)

    def _is_dead(self, rule: Rule, place: Place, find: Find, policy: Policy) -> bool:
        """The engine judges each file's age and holders. A folder must pass as a whole."""
        if place.retention and find.newest > policy.now - place.retention:
            return False
        if rule.folder and not (find.whole and find.newest <= policy.cutoff):
            return False
        try:
            if rule.in_use and rule.in_use(find.path):
                return False
        except OSError:
            return False
        return not (rule.folder and self._open.any_of(find.files))

    def _offer(self, find: Find, owners: Collection[str]) -> None:
        # Links are never removed, and Codex's own sweep passes over a folder without its lock.
        stays = os.path.join(find.path, LOCK) if find.has_links else None
        claimed_by = tuple(owners)
        self._loose += [
            LooseFile(file, find.newest, claimed_by=claimed_by, log=True)
            for file in find.files
            if file.path != stays
        ]
        self._folders |= dict.fromkeys(find.folders, Folder(find.newest, empty=True))

    def added_to(self, inventory: Inventory) -> Inventory:
        if not self._policy:
            return inventory
        return replace(
            inventory,
            loose_files=[*inventory.loose_files, *self._loose],
            folders={**inventory.folders, **self._folders},
            problems=list(dict.fromkeys([*inventory.problems, *self._problems])),
            spared=inventory.spared | self._spared,
        )

    def counted_in(self, survey: Survey, own_logs: Iterable[File] = ()) -> Survey:
        """Junk inside the store's roots is counted there, under its own kind, and once.

        `own_logs` are watched for runaway growth, like the junk.
        """
        if not self._policy:
            return survey
        files, extra = dict(survey.files), list[Root]()
        innermost_first = sorted(self._store.roots, key=lambda root: -len(root.path))
        for place, found in self._files.items():
            root = next((r for r in innermost_first if is_within(place.path, r.path)), None)
            if not root:
                kind = found[0].kind
                name = f"{kind}s" if f"{kind}s" not in files else f"{kind}s-{len(extra) + 1}"
                extra.append(root := Root(self._store.name, name, place.path, place.source))
            files[root.name] = _merged(files.get(root.name, ()), found)
        watched = chain(own_logs, *self._files.values())
        findings = [
            *survey.findings,
            *writers.growing(self._store.name, watched, self._policy.now, self._open),
            *writers.deleted_but_held(self._store.roots, self._places, self._policy.now),
        ]
        return replace(survey, files=files, findings=findings, roots=[*survey.roots, *extra])


def traces(store: Located, sessions: Sequence[Session]) -> list[Trace]:
    """The junk, dead or not, that holds or may hold these sessions' text."""
    home, ids = Home(store.name, store.home, sessions), {session.id for session in sessions}
    found = []
    for rule in (rule for rule in RULES.get(store.name, ()) if rule.owners):
        for place, find, owners in _with_owners(rule, home, finds_by_place(rule, home, [])):
            if not ids.isdisjoint(owners):
                found.append(Trace(find.path, rule.holds))
            elif rule.unowned_holds and not owners:
                found.append(Trace(place.path, rule.unowned_holds))
    return list(dict.fromkeys(found))
