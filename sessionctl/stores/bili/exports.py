"""Writing one ref's text into the retrieve tree."""

import os
from collections.abc import Callable, Mapping

from sessionctl.model import Session
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import names
from sessionctl.system.files import look
from sessionctl.system.writing import make_folders, replacing


def _holds_other_text(path: str, data: bytes) -> bool:
    if not look(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(data) + 1) != data


def write(
    state: str, session: Session, ref: str, data: bytes, ids: Callable[[], Mapping[str, str | None]]
) -> str:
    """`ids` lists every session. It is slow, and is called only before replacing other text."""
    for name in (names.folder_of(session.id), names.hashed_folder_of(session.key)):
        folder = make_folders(state, ["retrieve", name])
        path = os.path.join(folder, f"{ref}.txt")
        if _holds_other_text(path, data):
            from sessionctl.stores.bili.retrieve import Claims

            if set(Claims(ids()).claimants(name)) - {session.key}:
                continue
        with replacing(path) as file:
            file.write(data)
        os.utime(folder)  # collectors judge the folder by this
        return path
    raise SessionctlError(f"{path} may be another session's export; choose a file with -o")
