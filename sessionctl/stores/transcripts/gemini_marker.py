"""The file that says which project a folder of Gemini CLI is for."""

import os
from contextlib import suppress

MARKER = ".project_root"


def owner(folder: str) -> str | None:
    marker = os.path.join(folder, MARKER)
    with suppress(OSError), open(marker, encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096).strip() or None
    return None
