"""The one selection language: which sessions a command's flags or names mean."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from sessionctl.engine.sessions import Listed, resolve
from sessionctl.model.errors import SettingsError
from sessionctl.model.units import parse_duration, parse_size, parsed
from sessionctl.system.files import is_within


def _project(text: str) -> str:
    if not text.strip():
        raise ValueError("the folder's name is empty")
    return os.path.expanduser(text)


class Selection(Struct, frozen=True):
    """Sessions by name, or those that meet every condition given. Ages are in seconds."""

    names: Sequence[str] = ()
    project: str | None = None
    older_than: float | None = None
    newer_than: float | None = None
    larger_than: int | None = None
    keep_last: int | None = None
    empty: bool = False

    @classmethod
    def parse(
        cls,
        names: Sequence[str] | None = None,
        project: str | None = None,
        older_than: str | None = None,
        newer_than: str | None = None,
        larger_than: str | None = None,
        keep_last: int | None = None,
        empty: bool = False,
    ) -> "Selection":
        """From flags as people type them."""
        selection = cls(
            names or (),
            None if project is None else parsed("--project", project, _project),
            None if older_than is None else parsed("--older-than", older_than, parse_duration),
            None if newer_than is None else parsed("--newer-than", newer_than, parse_duration),
            None if larger_than is None else parsed("--larger-than", larger_than, parse_size),
            keep_last,
            empty,
        )
        if names and selection.has_condition:
            raise SettingsError("either name sessions or select them by rule, not both")
        if not all(name.strip() for name in selection.names):
            raise SettingsError("a session's name is empty")
        return selection

    @property
    def has_condition(self) -> bool:
        given = (self.project, self.older_than, self.newer_than, self.larger_than)
        return bool(self.empty or self.keep_last) or any(value is not None for value in given)

    def require_condition(self) -> None:
        if not self.names and not self.has_condition:
            raise SettingsError(
                "name sessions, or select them with --older-than, --newer-than, --larger-than, "
                "--project, --keep-last or --empty"
            )

    def _spared(self, listed: Sequence[Listed]) -> set[tuple[str, str]]:
        """The latest of each store and project, those in place first, and their sub-agents."""
        groups = defaultdict(list)
        for each in listed:
            if not each.session.helper_of and not each.session.orphan:
                groups[each.store.name, each.session.project].append(each)
        spared = set()
        for group in groups.values():
            group.sort(key=lambda each: (bool(each.session.archive), -each.last_active))
            spared |= {(each.store.name, each.session.key) for each in group[: self.keep_last]}
        while helpers := {
            (each.store.name, each.session.key)
            for each in listed
            if (each.store.name, each.session.helper_of) in spared
        }.difference(spared):
            spared |= helpers
        return spared

    def apply(self, listed: Sequence[Listed], what: str = "session") -> list[Listed]:
        if self.names:
            named = (resolve(name, listed, what) for name in self.names)
            return list({id(each): each for each in named}.values())
        now, found = time.time(), list(listed)
        if self.keep_last:
            spared = self._spared(listed)
            found = [each for each in found if (each.store.name, each.session.key) not in spared]
        if self.project is not None:
            # As typed too: the path may be another machine's.
            as_typed = self.project.rstrip("/\\") or self.project
            tops = {as_typed, os.path.abspath(self.project), os.path.realpath(self.project)}
            projects = {each.session.project for each in found}
            inside = {p for p in projects if p and any(is_within(p, top) for top in tops)}
            found = [each for each in found if each.session.project in inside]
        if self.older_than is not None:
            found = [each for each in found if each.last_active <= now - self.older_than]
        if self.newer_than is not None:
            found = [each for each in found if each.last_active > now - self.newer_than]
        if self.larger_than is not None:
            found = [each for each in found if each.session.size > self.larger_than]
        return [each for each in found if each.session.empty] if self.empty else found
