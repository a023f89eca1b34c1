"""Finding recognised names among the user's own files. Nothing else is entered or even examined."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from sessionctl.model import Problem
from sessionctl.model.errors import cause_of
from sessionctl.stores.junk.rule import Find, Home, Place, Rule
from sessionctl.system import native
from sessionctl.system.files import is_real_folder, walk

_Match = tuple[str, os.stat_result, Mapping[str, str]]
# A project's path comes out of a transcript, and can be one that no folder could have.
_ABSENT = (FileNotFoundError, NotADirectoryError, ValueError)


def _own(path: str) -> os.stat_result | None:
    try:
        status = native.lstat(path)
        return status if native.is_mine(path) and not native.is_placeholder(status) else None
    except _ABSENT:
        return None


def _identity(place: Place) -> str | None:
    """The place's real path, if it is there and may be entered."""
    path = place.base
    for name in place.below:
        path = os.path.join(path, name)
        if not ((status := _own(path)) and is_real_folder(status)):
            return None
    return os.path.normcase(os.path.realpath(path)) if os.path.isdir(path) else None


def _distinct(places: Sequence[Place], problems: list[Problem]) -> list[Place]:
    """A folder that is reached in several ways counts once, with the longest retention."""
    found: dict[str, Place] = {}
    for place in dict.fromkeys(places):
        try:
            if identity := _identity(place):
                first = found.get(identity, place)
                found[identity] = replace(first, retention=max(first.retention, place.retention))
        except OSError as error:
            problems.append(Problem(place.path, cause_of(error), "folder"))
    return list(found.values())


def _matches(
    folder: str, levels: Sequence[str], groups: Mapping[str, str], problems: list[Problem]
) -> Iterator[_Match]:
    recognise = re.compile(levels[0], re.S | re.A).fullmatch
    try:
        for match in filter(None, map(recognise, os.listdir(folder))):
            path, named = os.path.join(folder, match.string), {**groups, **match.groupdict()}
            status = _own(path)
            if status and len(levels) == 1:
                yield path, status, named
            elif status and is_real_folder(status):
                yield from _matches(path, levels[1:], named, problems)
    except _ABSENT:
        return
    except OSError as error:
        problems.append(Problem(folder, cause_of(error), "folder"))


def _whole_folder(match: _Match, kind: str, problems: list[Problem]) -> Find:
    top, top_status, groups = match
    files, folders, has_links, whole, known = [], [], False, True, len(problems)
    for listing in walk(top, problems):
        names = [*listing.folders, *(name for name, _ in listing.files)]
        foreign = {name for name in names if not _own(os.path.join(listing.path, name))}
        whole, has_links = whole and not foreign, has_links or bool(listing.others)
        files += [listing.file(n, status, kind) for n, status in listing.files if n not in foreign]
        folders.append(listing.path)
        listing.folders[:] = [name for name in listing.folders if name not in foreign]
    newest = max((file.mtime for file in files), default=top_status.st_mtime)
    return Find(top, groups, files, newest, folders, has_links, whole and len(problems) == known)


def _finds(rule: Rule, place: Place, problems: list[Problem]) -> Iterator[Find]:
    for pattern in rule.patterns:
        for match in _matches(place.path, pattern.split("/"), {}, problems):
            path, status, groups = match
            try:
                if rule.folder and is_real_folder(status):
                    yield _whole_folder(match, rule.kind, problems)
                elif not rule.folder and stat.S_ISREG(status.st_mode):
                    file = native.describe(path, status, rule.kind)
                    yield Find(path, groups, (file,), file.mtime)
            except OSError as error:
                problems.append(Problem(path, cause_of(error), "folder"))


def finds_by_place(rule: Rule, home: Home, problems: list[Problem]) -> dict[Place, list[Find]]:
    """Of each place that is there. What cannot be read is added to `problems`."""
    places = _distinct(list(rule.places(home)), problems)
    return {place: list(_finds(rule, place, problems)) for place in places}
