"""Finding one session by its exact id, from file names alone."""

import os
from collections.abc import Iterator

from sessionctl.model import Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import names
from sessionctl.stores.bili.db import index, rows
from sessionctl.stores.bili.roots import NAME, Roots
from sessionctl.system.files import look
from sessionctl.system.jsontext import well_formed


def part_folders(roots: Roots) -> Iterator[tuple[str, list[str]]]:
    """Each folder that the proxy may write a session to, with the names in it."""
    for root in (roots.cold.path, roots.sessions.path):
        if os.path.isdir(root):
            with os.scandir(root) as scanned:
                entries = list(scanned)
            yield root, [entry.name for entry in entries]
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.name not in names.SET_APART:
                    yield entry.path, os.listdir(entry.path)


def _has_row(path: str, session_id: str) -> bool:
    try:
        with index.reading(path) as schema:
            return rows.read_one(schema, session_id) is not None
    except DamagedError:
        return False


def find(roots: Roots, session_id: str) -> Session | None:
    """Its files, but none of its facts."""
    session_id, key = well_formed(session_id), names.key_of(session_id)
    files = []
    for folder, listed in part_folders(roots):
        for name in [name for name in listed if key in name]:
            kind, named = names.classify(name)
            if named == key and (file := look(os.path.join(folder, name), kind)):
                files.append(file)
    has_parts = any(file.kind in ("record", "companion") for file in files)
    if has_parts or (os.path.isfile(roots.database) and _has_row(roots.database, session_id)):
        return Session(NAME, session_id, key, 0, tuple(files))
    return None
