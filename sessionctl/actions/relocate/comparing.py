"""What a root holds, and what its copy still lacks. Nothing here writes."""

import os
from collections.abc import Callable, Collection

from msgspec import Struct

from sessionctl.actions.relocate.journal import Journal
from sessionctl.actions.relocate.moves import Move, is_same
from sessionctl.model import File, Problem
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.stores.bili import relocation
from sessionctl.system import native
from sessionctl.system.files import CHUNK, is_link, is_within, look, walk
from sessionctl.system.writing import PARTIAL


class Contents(Struct, frozen=True):
    move: Move
    top: str
    files: list[File] = []
    folders: list[str] = []
    others: list[str] = []  # links, and sockets and the like, which hold no data

    def copy_of(self, path: str) -> str:
        return self.move.target + path[len(self.top) :]


class Comparison(Struct, frozen=True):
    contents: Contents
    verified: dict[str, File] = {}  # an original's path -> the copy that holds it
    missing: list[File] = []
    outdated: list[str] = []  # copies of ours, whose originals have moved on
    links: dict[str, str] = {}  # those to be made: path -> where it leads
    conflicts: list[Problem] = []


def contents_of(move: Move, others: Collection[Move]) -> Contents:
    """Without the roots inside it that move by themselves."""
    found, unreadable = Contents(move, move.originals), list[Problem]()
    inner = {path for other in others for path in (other.source, other.aside, other.new_link)}
    for listing in walk(found.top, unreadable):
        prefix = listing.path + os.sep
        listing.folders[:] = [name for name in listing.folders if prefix + name not in inner]
        found.folders.append(listing.path)
        found.files.extend(listing.file(name, status, move.name) for name, status in listing.files)
        found.others.extend(prefix + name for name in listing.others if prefix + name not in inner)
    if unreadable:
        raise SessionctlError(f"{unreadable[0]}; make it readable, then try again")
    return found


def without_original(contents: Contents) -> list[str]:
    """Files at the target that the source does not have, or no longer has."""
    copies = {contents.copy_of(file.path) for file in contents.files}
    found = contents_of(Move("", contents.move.target, ""), ()).files
    data = [file.path for file in found if not relocation.is_scratch(file.path, file.size)]
    return sorted(path for path in data if path not in copies and not path.endswith(PARTIAL))


def begins_with(copy: str, original: str) -> bool:
    with open(copy, "rb") as long, open(original, "rb") as short:
        while chunk := short.read(CHUNK):
            if long.read(len(chunk)) != chunk:
                return False
    return True


def _end_of(link: str) -> str:
    """Where it leads in one step."""
    path = os.path.join(os.path.dirname(link), native.read_link(link))
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _compare_link(found: Comparison, link: str) -> None:
    contents, end = found.contents, _end_of(link)
    top, copy = os.path.realpath(contents.top), contents.copy_of(link)
    if is_within(end, top):
        end = os.path.realpath(contents.move.target) + end[len(top) :]
    if (is_link(copy) and _end_of(copy) == end) or (not is_link(copy) and is_same(link, copy)):
        return
    if not os.path.lexists(copy) or (is_link(copy) and is_same(link, copy)):
        found.links[copy] = end
    else:
        found.conflicts.append(Problem(link, f"is a link, and differs from {copy}"))


def _folder_trouble(contents: Contents, folder: str) -> str | None:
    copy = contents.copy_of(folder)
    if is_same(folder, copy):
        return f"is the very folder that {copy} is"
    if folder != contents.top and os.path.ismount(folder):
        return "has a volume mounted on it, which cannot be moved"
    if os.path.lexists(copy) and (is_link(copy) or not os.path.isdir(copy)):
        return f"is a folder, and {copy} is not"
    return None


def _compare_file(found: Comparison, file: File, journal: Journal | None) -> str | None:
    path = found.contents.copy_of(file.path)
    if not os.path.lexists(path):
        found.missing.append(file)
        return None
    if not (copy := look(path)):
        return f"is a file, and {path} is not"
    if is_same(file.path, path):
        return f"is the very file that {path} is"
    may_hold = copy.size == file.size or (copy.size > file.size and not journal)
    if may_hold and begins_with(path, file.path):
        found.verified[file.path] = copy
    elif relocation.is_scratch(path, copy.size) or (journal and journal.has(path)):
        found.outdated.append(path)
        found.missing.append(file)
    else:
        return f"differs from {path}"
    return None


def _keep_databases_whole(found: Comparison, journal: Journal | None) -> None:
    """A write-ahead log beside another version of its database would corrupt it."""
    originals = {file.path for file in found.contents.files if file.size}
    missing = {file.path for file in found.missing}
    for path in sorted(originals):
        database = relocation.database_of(path)
        if database and path in missing and database not in originals:
            found.conflicts.append(Problem(path, "belongs to a database that is no longer there"))
        for side in set(relocation.side_files(path)) - originals:
            copy = look(found.contents.copy_of(side))
            if copy and journal and journal.has(copy.path):
                found.outdated.append(copy.path)
            elif copy and copy.size and path in missing:
                found.conflicts.append(Problem(path, f"does not go with {copy.path}"))


def compare(
    contents: Contents, journal: Journal | None, advance: Callable[[int], None]
) -> Comparison:
    """Without a journal the target is in use: a copy may have grown, and none is ever replaced."""
    found = Comparison(contents)
    for folder in contents.folders:
        if trouble := _folder_trouble(contents, folder):
            return Comparison(contents, conflicts=[Problem(folder, trouble)])
    for file in contents.files:
        if not relocation.is_scratch(file.path, file.size):
            try:
                trouble = _compare_file(found, file, journal)
            except OSError as error:
                trouble = f"cannot be compared: {explain(error)}"
            if trouble:
                found.conflicts.append(Problem(file.path, trouble))
        advance(file.size)
    for link in filter(is_link, contents.others):
        _compare_link(found, link)
    _keep_databases_whole(found, journal)
    return found
