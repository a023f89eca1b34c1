"""Writing one ref's text into the retrieve tree."""

import os
from collections.abc import Callable, Mapping

from sessionctl.model import Session
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import names
from sessionctl.stores.bili.retrieve import Claims
from sessionctl.system import native
from sessionctl.system.files import digest_of, look
from sessionctl.system.names import is_usable_name
from sessionctl.system.writing import make_folders, replacing


def _holds(path: str, data: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(data) + 1) == data


def write(
    state: str, session: Session, ref: str, data: bytes, ids: Callable[[], Mapping[str, str | None]]
) -> str:
    """`ids` lists every session. It is slow, and is called only before replacing other text."""
    choices = (names.folder_of(session.id), names.hashed_folder_of(session.key))
    for name in filter(is_usable_name, choices):
        folder = make_folders(state, ["retrieve", name])
        path = os.path.join(folder, f"{ref}.txt")
        there = look(path)
        if there and _holds(path, data):
            os.utime(path)  # a reader may have it open, and Windows would not let it be replaced
        else:
            if there:
                if set(Claims(ids(), [name]).claimants(name)) - {session.key}:
                    continue
                # It may be the last copy of a text that had this ref before.
                native.replace(path, f"{path}.was-{digest_of(path)[:8]}")
            with replacing(path) as file:
                file.write(data)
        os.utime(folder)  # collectors judge the folder by this
        return path
    raise SessionctlError(f"{path} may be another session's export; choose a file with -o")
