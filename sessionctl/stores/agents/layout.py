"""Telling an agent's files apart by a table of folder and name patterns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat

from msgspec import Struct

from sessionctl.model import UNRECOGNISED, File, Problem, Root
from sessionctl.stores.locating import walk_roots
from sessionctl.system.files import Listing

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
ID = rf"(?P<id>{UUID})"
ANY_NAME = ".*"
BELOW = r"(?:/.*)?"
#: Kinds that belong to a session and go into its archive.
SESSION_KINDS = frozenset({"transcript", "title", "sidecar", "subagent", "file-history", "spill"})
#: Kinds that `gc --logs` may remove. Every kind in neither set is only ever counted.
LOG_KINDS = frozenset({"debug-log", "shell-snapshot"})


class Rule(Struct, frozen=True):
    """Files named `name` in a folder like `folder` are of this kind. The first rule to fit wins.

    A group `id` in either pattern ties the file to a session. A group `alias` in the name
    says that files under that other id belong to the same session.
    """

    kind: str
    folder: str
    name: str = ANY_NAME
    root: str | None = None


class Found(Struct, frozen=True):
    by_root: dict[str, list[File]]
    by_kind: defaultdict[str, list[tuple[str | None, File]]]  # with the id in its path
    folders: defaultdict[str, list[str]]  # by session id
    aliases: dict[str, str]
    unreadable: list[Problem]


#: A rule that fits a folder: its kind, its name pattern, and the id in the folder's path.
_Fit = tuple[str, re.Pattern[str], str | None]


class Layout:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [(r, re.compile(r.folder, re.S), re.compile(r.name, re.S)) for r in rules]

    def _fits(self, root: str, folder: str) -> list[_Fit]:
        return [
            (rule.kind, name, match["id"] if "id" in pattern.groupindex else None)
            for rule, pattern, name in self._rules
            if rule.root in (None, root) and (match := pattern.fullmatch(folder))
        ]

    def kind_of(self, root: str, relative: str) -> str:
        folder, _, name = relative.rpartition("/")
        fits = self._fits(root, folder)
        return next((kind for kind, pattern, _ in fits if pattern.fullmatch(name)), UNRECOGNISED)

    def is_session_folder(self, root: str, relative: str) -> bool:
        return any(owner for _, _, owner in self._fits(root, relative))

    def scan(self, roots: Sequence[Root]) -> Found:
        found = Found(
            {root.name: [] for root in roots}, defaultdict(list), defaultdict(list), {}, []
        )
        for root, listing in walk_roots(roots, found.unreadable):
            fits, files = self._fits(root.name, listing.relative), found.by_root[root.name]
            if owner := next((owner for _, _, owner in fits if owner), None):
                found.folders[owner].append(listing.path)
            if fits and fits[0][1].pattern != ANY_NAME:
                files += _sort_by_name(found, listing, fits)
                continue
            # Most files lie in folders where the name does not matter, and take this short way.
            kind, _, owner = fits[0] if fits else (UNRECOGNISED, None, None)
            alike = [listing.file(name, status, kind) for name, status in listing.files]
            found.by_kind[kind] += zip(repeat(owner), alike)
            files += alike
        return found


def _sort_by_name(found: Found, listing: Listing, fits: Sequence[_Fit]) -> Iterator[File]:
    for name, status in listing.files:
        for kind, pattern, in_folder in fits:
            if match := pattern.fullmatch(name):
                file = listing.file(name, status, kind)
                if match.lastgroup == "alias" and in_folder:
                    found.aliases[match["alias"]] = in_folder
                session_id = match["id"] if match.lastgroup == "id" else in_folder
                found.by_kind[kind].append((session_id, file))
                yield file
                break
        else:
            yield listing.file(name, status, UNRECOGNISED)
