"""Telling an agent's files apart by a table of folder and name patterns."""

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from sessionctl.model import UNRECOGNISED

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
ID = rf"(?P<id>{UUID})"
ANY_NAME = ".*"
BELOW = r"(?:/.*)?"
#: Kinds that belong to a session and go into its archive.
COMPANION_KINDS = frozenset({"title", "sidecar", "subagent", "workflow", "file-history", "spill"})
SESSION_KINDS = COMPANION_KINDS | {"transcript"}
#: Kinds that `gc --logs` may remove. Every kind in neither set is only ever counted.
LOG_KINDS = frozenset({"debug-log", "shell-snapshot"})

# A sync tool that misses its marker stops, or takes the folder for deleted on every machine.
_SYNC_NAMES = frozenset({
    ".stfolder", ".stignore", ".stversions", ".sync", ".SyncID", ".SyncIgnore", ".SyncArchive",
    ".debris", ".megaignore", "@eaDir", "RCLONE_TEST", "Icon\r",
})  # fmt: skip
_SYNC_PREFIXES = (
    ".stfolder.", ".syncthing.", "~syncthing~", ".dropbox", ".sync_", "._sync_", ".sync-exclude",
    ".csync_journal", ".nextcloudsync", ".owncloudsync", ".tmp.drive", ".unison.", ".Synology",
)  # fmt: skip
_SYNC_INITIALS = frozenset(name[0] for name in (*_SYNC_NAMES, *_SYNC_PREFIXES))


def is_sync_marker(name: str) -> bool:
    """Whether a file or folder of this name is a sync tool's own, and so no session's."""
    return name[:1] in _SYNC_INITIALS and (name in _SYNC_NAMES or name.startswith(_SYNC_PREFIXES))


class Rule(Struct, frozen=True):
    """Files named `name` in a folder like `folder` are of this kind. The first rule to fit wins.

    A group `id` in either pattern ties the file to a session. A group `alias` in the name
    says that this other id stands for the same session.
    """

    kind: str
    folder: str
    name: str = ANY_NAME
    root: str | None = None


class Fit(Struct, frozen=True, gc=False):
    """A rule that fits a folder."""

    kind: str
    name: re.Pattern[str] | None  # None for any name
    owner: str | None  # the id in the folder's path


def kind_and_ids(fits: Sequence[Fit], name: str) -> tuple[str, str | None, str | None]:
    """A file's kind, its session and that session's alias, by the rules that fit its folder."""
    for fit in () if is_sync_marker(name) else fits:
        if not fit.name:
            return fit.kind, fit.owner, None
        if match := fit.name.fullmatch(name):
            groups = match.groupdict()
            return fit.kind, groups.get("id", fit.owner), groups.get("alias")
    return UNRECOGNISED, None, None


class Layout:
    """Folders are given relative to a root, with forward slashes."""

    def __init__(self, rules: Sequence[Rule], scanned: str, linkable: str) -> None:
        self._table, self._scanned, self._linkable = rules, scanned, linkable

    @cached_property  # an agent that is not installed should cost no start-up time
    def _rules(self) -> list[tuple[Rule, re.Pattern[str], re.Pattern[str] | None]]:
        return [
            (
                r,
                re.compile(r.folder, re.S),
                None if r.name == ANY_NAME else re.compile(r.name, re.S),
            )
            for r in self._table
        ]

    def fits(self, root: str, folder: str) -> list[Fit]:
        return [
            Fit(rule.kind, name, match["id"] if "id" in pattern.groupindex else None)
            for rule, pattern, name in self._rules
            if (match := pattern.fullmatch(folder)) and rule.root in (None, root)
        ]

    def kind_of(self, root: str, relative: str) -> str:
        folder, _, name = relative.rpartition("/")
        if any(map(is_sync_marker, folder.split("/"))):
            return UNRECOGNISED
        return kind_and_ids(self.fits(root, folder), name)[0]

    def owner_of(self, root: str, folder: str) -> str | None:
        return next((fit.owner for fit in self.fits(root, folder) if fit.owner), None)

    def is_session_folder(self, root: str, folder: str) -> bool:
        # Archives exist that list a marker's folder, and they must still be restorable.
        return self.owner_of(root, folder) is not None

    def is_scanned(self, top: str) -> bool:
        return re.fullmatch(self._scanned, top, re.S) is not None

    def is_linkable(self, folder: str) -> bool:
        return re.fullmatch(self._linkable, folder, re.S) is not None
