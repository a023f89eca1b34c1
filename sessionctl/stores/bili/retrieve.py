"""The retrieve tree: exports, image spills and old flat exports, and whose they are."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from sessionctl.model import UNRECOGNISED, File, Folder, LooseFile, Problem
from sessionctl.stores.bili import names
from sessionctl.system.files import digest_of, is_link, walk

#: Stands for sessions that the scan could not see. No plan removes it, so what it needs stays.
UNSEEN = "?"


class Group(Struct, frozen=True):
    """The recognised files of one session's folder."""

    path: str
    name: str
    kind: str
    files: list[File]


class RetrieveTree(Struct, frozen=True):
    flat: list[File] = []
    groups: list[Group] = []
    folders: dict[str, Folder] = {}


class Digest(Struct, frozen=True, array_like=True, tag=True):
    sha256: str


class Holdings(Struct, frozen=True):
    """What the sessions' stores hold. Each value is a list of session keys."""

    by_ref: defaultdict[str, list[str]]
    by_digest: defaultdict[str, list[str]]
    unknown: list[str]  # their stores cannot be read


def read_digest(path: str) -> Digest:
    return Digest(digest_of(path))


def ref_of(export: File) -> str:
    return os.path.basename(export.path).removesuffix(".txt")


def kind_of(folder: str, name: str) -> str:
    """`folder` is relative to the retrieve tree."""
    parent, _, leaf = folder.rpartition("/")
    if not parent and names.EXPORT.fullmatch(name):
        if not folder:
            return "flat-export"
        return "export" if names.FOLDER.fullmatch(leaf) else UNRECOGNISED
    if parent == names.IMAGES and names.FOLDER.fullmatch(leaf) and names.SPILL.fullmatch(name):
        return "image-spill"
    return UNRECOGNISED


def is_session_folder(folder: str) -> bool:
    parent, _, leaf = folder.rpartition("/")
    return parent in ("", names.IMAGES) and bool(names.FOLDER.fullmatch(leaf))


def scan(top: str, unreadable: list[Problem]) -> RetrieveTree:
    tree = RetrieveTree()
    if is_link(top):
        return tree
    for listing in walk(top, unreadable):
        found = [listing.file(n, s, kind_of(listing.relative, n)) for n, s in listing.files]
        files = [file for file in found if file.kind != UNRECOGNISED]
        if not listing.relative:
            tree.flat.extend(files)
        elif is_session_folder(listing.relative):
            # The id "img" makes every session's image folders lie in its export folder.
            if listing.relative.lower() != names.IMAGES:
                tree.folders[listing.path] = Folder(listing.mtime, listing.empty)
            if files:
                name = os.path.basename(listing.path)
                tree.groups.append(Group(listing.path, name, files[0].kind, files))
    return tree


class Claims:
    """Which sessions map to a folder name."""

    def __init__(
        self, ids: Mapping[str, str | None], folders: Iterable[str], with_images: Iterable[str] = ()
    ) -> None:
        """`ids` has every session's key, with its id where a readable file gave one.

        Only `folders` can be asked about.
        """
        self._ids = ids
        self._by_name: dict[str, list[str]] = {name.lower(): [] for name in folders}
        self._by_plain_name: defaultdict[str, list[str]] = defaultdict(list)
        self._by_suffix: defaultdict[str, list[str]] = defaultdict(list)
        existing = set(with_images)
        for key, session_id in ids.items():
            if (hashed := names.hashed_folder_of(key)) in self._by_name:
                self._by_name[hashed].append(key)
            if session_id is None:
                self._by_suffix[f"-{key[:8]}"].append(key)
                continue
            folder = names.folder_of(session_id)
            if (lower := folder.lower()) in self._by_name:
                self._by_name[lower].append(key)
            if folder != session_id and folder not in existing:
                self._by_plain_name[names.plain_folder_of(session_id).lower()].append(key)

    def claimants(self, name: str, *, images: bool = False) -> tuple[str, ...]:
        """Case is ignored, as it is by the volumes of macOS and Windows."""
        keys = [*self._by_name[name.lower()], *self._by_suffix.get(name[-9:], ())]
        if images:
            keys += self._by_plain_name.get(name.lower(), ())
        # Even without the id, a folder named after it hashes to the session's key.
        if self._by_suffix and (key := names.key_of(name)) in self._ids:
            keys.append(key)
        return tuple(dict.fromkeys(keys))

    def owner(self, name: str, claimants: Iterable[str]) -> str | None:
        """The session known to have exactly this folder."""
        for key in claimants:
            session_id = self._ids[key]
            if session_id is not None and name in (
                names.folder_of(session_id),
                names.hashed_folder_of(key),
            ):
                return key
        return None


def loose_files(
    tree: RetrieveTree,
    ids: Mapping[str, str | None],
    holdings: Holdings,
    digests: Mapping[str, str],
    *,
    complete: bool,
    doubled: Collection[str],
) -> list[LooseFile]:
    """`digests` maps an export's path to its SHA-256. `complete` says that `ids` lacks nobody.

    `doubled` has the keys with a copy that stays whatever the plan: in quarantine, or elsewhere.
    """
    unseen = () if complete else (UNSEEN,)
    found = []
    for file in tree.flat:
        holders = holdings.by_ref.get(ref_of(file), ())
        found.append(LooseFile(file, file.mtime, needed_by=(*holders, *holdings.unknown, *unseen)))
    if not tree.groups:
        return found
    with_images = (group.name for group in tree.groups if group.kind == "image-spill")
    claims = Claims(ids, (group.name for group in tree.groups), with_images)
    for group in tree.groups:
        images = group.kind == "image-spill"
        claimed_by = claims.claimants(group.name, images=images)
        owner = claims.owner(group.name, claimed_by)
        if any(key in doubled for key in claimed_by):
            claimed_by += (UNSEEN,)
        newest, needed_by = max(file.mtime for file in group.files), (*claimed_by, *unseen)
        for file in group.files:
            # Another session's store is no copy to count on: that session may go first.
            holders = holdings.by_digest.get(digests.get(file.path, ""), ())
            copies_in = tuple(k for k in claimed_by if k in holders and UNSEEN not in claimed_by)
            found.append(
                LooseFile(file, newest, group.path, owner, claimed_by, needed_by, copies_in)
            )
    return found
