"""Walking an agent's home. Folders that can hold no session's file are left until asked for."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sessionctl.model import UNRECOGNISED, File, Problem, Root
from sessionctl.state import volumes
from sessionctl.stores.agents.layout import (
    COMPANION_KINDS,
    Fit,
    Layout,
    is_sync_marker,
    kind_and_ids,
)
from sessionctl.system.files import Listing, is_link, is_within, walk


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def _path(root: Root, relative: str) -> str:
    return os.path.join(root.path, *relative.split("/")) if relative else root.path


def _sole_kind(fits: Sequence[Fit], listing: Listing) -> str | None:
    """The kind of all of a folder's files, where their names make no difference."""
    if fits and (fits[0].name or any(is_sync_marker(name) for name, _ in listing.files)):
        return None
    return fits[0].kind if fits else UNRECOGNISED


class Found:
    """The files of one home, sorted by the layout's rules."""

    def __init__(self, layout: Layout, roots: Sequence[Root]) -> None:
        #: With the session id in each file's path. File history is only among the companions.
        self.by_kind: defaultdict[str, list[tuple[str | None, File]]] = defaultdict(list)
        self.companions: defaultdict[str, list[File]] = defaultdict(list)
        #: Sessions' own folders, by session id.
        self.folders: defaultdict[str, list[str]] = defaultdict(list)
        self.aliases: dict[str, str] = {}
        #: Files that no rule knows, among the transcripts: their root, and their path in it.
        self.strays: list[tuple[Root, str, File]] = []
        self.unreadable: list[Problem] = []
        #: Those of the unreadable folders that are one session's, by its id.
        self.unreadable_of: dict[str, Problem] = {}
        #: Folders that may hold transcripts, and are unreadable or on a volume that is away.
        self.hidden: list[Problem] = []
        self._layout = layout
        self._files: defaultdict[str, list[File]] = defaultdict(list)
        self._unwalked: list[tuple[Root, str]] = []
        self._links: list[tuple[Root, str]] = []
        self._roots = {os.path.realpath(root.path): root for root in reversed(roots)}
        self._visited = set(self._roots)
        for root in reversed(self._roots.values()):
            if not self._is_away(root.path):
                self._scan(root, "")
        # Links come last, so that a folder with two names is known by its real one.
        for root, relative in self._links:
            self._follow(root, relative)

    def files_in(self, root: str) -> Iterator[File]:
        """Every file of a root. Those that are only counted are looked at now, and not kept."""
        yield from self._files[root]
        for where, top in self._unwalked:
            if where.name != root:
                continue
            for listing in walk(_path(where, top), [], skip=self._visited):
                folder = _joined(top, listing.relative)
                synced = any(map(is_sync_marker, folder.split("/")))
                fits = [] if synced else self._layout.fits(root, folder)
                if kind := _sole_kind(fits, listing):
                    yield from listing.all_as(kind)
                    continue
                for name, status in listing.files:
                    yield listing.file(name, status, kind_and_ids(fits, name)[0])

    def _is_away(self, path: str) -> bool:
        if away := volumes.is_away(path):
            self.hidden.append(Problem(path, "its volume is not connected", "away"))
        return away

    def _follow(self, root: Root, relative: str) -> None:
        path = _path(root, relative)
        real, beside = os.path.realpath(path), os.path.realpath(os.path.dirname(path))
        if real in self._visited or is_within(beside, real):
            return
        stale_alias = "/" in relative and os.path.dirname(real) == beside
        if not stale_alias and not self._is_away(path) and os.path.isdir(path):
            self._scan(root, relative)

    def _scan(self, root: Root, top: str) -> None:
        unreadable: list[Problem] = []
        for listing in walk(_path(root, top), unreadable, skip=self._roots):
            folder = _joined(top, listing.relative)
            fits = self._layout.fits(root.name, folder)
            if owner := next((fit.owner for fit in fits if fit.owner), None):
                self.folders[owner].append(listing.path)
            elif not folder or self._layout.is_linkable(folder):
                self._look_for_links(root, folder, listing)
            self._sort(root, folder, listing, fits, owned=bool(owner))
            for name in list(listing.folders):
                if is_sync_marker(name) or not (folder or self._layout.is_scanned(name)):
                    listing.folders.remove(name)
                    if os.path.realpath(os.path.join(listing.path, name)) not in self._roots:
                        self._unwalked.append((root, _joined(folder, name)))
        for problem in unreadable:
            self._note_unreadable(root, problem)

    def _look_for_links(self, root: Root, folder: str, listing: Listing) -> None:
        self._visited.add(os.path.realpath(listing.path))
        if folder and "/" not in folder and listing.empty:
            self._is_away(listing.path)
        for name in sorted(listing.others):
            relative = _joined(folder, name)
            if self._layout.is_linkable(relative) and is_link(_path(root, relative)):
                self._links.append((root, relative))

    def _sort(
        self, root: Root, folder: str, listing: Listing, fits: Sequence[Fit], *, owned: bool
    ) -> None:
        files = self._files[root.name]
        if _sole_kind(fits, listing) == "file-history" and (owner := fits[0].owner):
            # Most of a home's files are these, and nobody asks for them by kind.
            self.companions[owner] += (history := listing.all_as("file-history"))
            files += history
            return
        for name, status in listing.files:
            kind, session_id, alias = kind_and_ids(fits, name)
            file = listing.file(name, status, kind)
            files.append(file)
            if kind != UNRECOGNISED:
                self.by_kind[kind].append((session_id, file))
            elif not owned and ".json" in name:
                self.strays.append((root, _joined(folder, name), file))
            if session_id and kind in COMPANION_KINDS:
                self.companions[session_id].append(file)
            if session_id and alias:
                self.aliases[alias] = session_id

    def _note_unreadable(self, root: Root, problem: Problem) -> None:
        folder = problem.path[len(root.path) + 1 :].replace(os.sep, "/")
        self.unreadable.append(problem)
        if owner := self._layout.owner_of(root.name, folder):
            self.unreadable_of[owner] = problem
        elif not folder or self._layout.is_linkable(folder.partition("/")[0]):
            self.hidden.append(problem)
