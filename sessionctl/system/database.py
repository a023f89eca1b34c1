"""Opening another program's SQLite database."""

import sqlite3
from pathlib import Path
from typing import Literal


def connect(path: str, mode: Literal["ro", "rw"] = "ro") -> sqlite3.Connection:
    """Never creates the file, and starts no transaction by itself.

    Only "ro" is safe beside the owner: closing an "rw" connection can delete its WAL.
    """
    db = sqlite3.connect(f"{Path(path).as_uri()}?mode={mode}", uri=True, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    return db


def pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
