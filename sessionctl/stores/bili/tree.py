"""The sessions folder and its cold sibling: which file is what."""

import os

from msgspec import Struct

from sessionctl.model import File, Folder, Problem
from sessionctl.stores.bili import names
from sessionctl.stores.bili.roots import Roots
from sessionctl.system.files import Listing, look, walk


class Tree(Struct, frozen=True):
    records: list[tuple[str | None, File]] = []  # by the key in the name, if it has one
    companions: list[tuple[str, File]] = []
    temporaries: list[File] = []
    quarantined: list[tuple[str, File]] = []
    quarantined_databases: list[File] = []  # and their WALs, if those hold anything
    linked: list[tuple[str, File]] = []  # the files behind links that are named as records
    doubts: dict[str, Problem] = {}  # by key: a part that is a link, or out of place
    folders: dict[str, Folder] = {}
    unreadable: list[Problem] = []


def may_be_record(name: str) -> bool:
    """The proxy reads any such file, and we must too: a misnamed copy protects its session."""
    return (
        name.endswith(".json")
        and not (name.startswith(".") or name.endswith(names.COMPANION_SUFFIX))
        and ".tmp-" not in name
    )


def _add_files(tree: Tree, listing: Listing) -> None:
    too_deep = "/" in listing.relative or listing.relative == "sessions"
    for name, status in listing.files:
        kind, key = names.classify(name)
        if kind == "temporary":
            tree.temporaries.append(listing.file(name, status, kind))
        elif key is None:
            if kind == "quarantined" and status.st_size and "-shm" not in name:
                tree.quarantined_databases.append(listing.file(name, status, kind))
            elif may_be_record(name) and not too_deep:
                tree.records.append((None, listing.file(name, status, "record")))
        elif kind == "quarantined":
            tree.quarantined.append((key, listing.file(name, status, kind)))
        else:
            file = listing.file(name, status, kind)
            if kind == "record":
                tree.records.append((key, file))
            else:
                tree.companions.append((key, file))
            if too_deep:
                tree.doubts[key] = Problem(file.path, "lies deeper than the proxy writes", "place")


def _add_links(tree: Tree, listing: Listing) -> None:
    for name in listing.others:
        path, cause = os.path.join(listing.path, name), "is a link or a special file"
        kind, key = names.classify(name)
        if key:
            tree.doubts[key] = Problem(path, cause, "place")
            if kind == "record" and os.path.isfile(path) and (real := look(os.path.realpath(path))):
                tree.linked.append((key, real))
        elif not listing.relative and name in (*names.PROTOCOL_FOLDERS, "index.db"):
            # The proxy writes through it, so there may be sessions that we cannot see.
            tree.unreadable.append(Problem(path, f"{cause}, and links are not followed", "folder"))


def scan(roots: Roots) -> Tree:
    tree = Tree()
    for root in (roots.cold, roots.sessions):
        for listing in walk(root.path, tree.unreadable):
            if not listing.relative:
                listing.folders[:] = set(listing.folders) - names.SET_APART
            elif listing.relative in names.PROTOCOL_FOLDERS:
                tree.folders[listing.path] = Folder(listing.mtime, listing.empty)
            _add_files(tree, listing)
            _add_links(tree, listing)
    return tree
