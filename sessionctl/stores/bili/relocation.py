"""What moving the proxy's roots takes: where each goes, and how the proxy then finds it."""

import os
import time
from collections.abc import Mapping

from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import proxies
from sessionctl.stores.bili.db.attachment import user_of
from sessionctl.stores.bili.roots import NAME, SESSIONS_VARIABLE, XDG, locate
from sessionctl.system.files import is_within

#: The roots that a variable of the proxy's own can move. "cold" follows the sessions folder.
VARIABLES = {"sessions": SESSIONS_VARIABLE, "dumps": "ACP_DUMP_DIR", "raw": "ACP_RAW_DUMP_DIR"}
_DATABASE = "index.db"
_SIDE_FILES = ("-wal", "-journal")


def current() -> dict[str, str]:
    """Root name -> path."""
    roots = locate()
    every = (roots.config, roots.data, roots.cache, roots.state, roots.sessions, roots.cold)
    return {root.name: root.path for root in (*every, *roots.dumps)}


def targets(sources: Mapping[str, str], destination: str) -> dict[str, str]:
    """A root inside another keeps its place there. Dumps elsewhere may share a folder, and stay."""
    own = {name: os.path.join(destination, name, NAME) for name in XDG}
    own["sessions"] = os.path.join(destination, "sessions")
    own["cold"] = os.path.join(destination, "sessions-cold")
    found: dict[str, str] = {}
    for name, source in sorted(sources.items(), key=lambda item: len(item[1])):
        if outer := next((other for other in found if is_within(source, sources[other])), None):
            found[name] = found[outer] + source[len(sources[outer]) :]
        elif name in own:
            found[name] = own[name]
    return {name: found[name] for name in sources if name in found}


def is_scratch(path: str, size: int) -> bool:
    """SQLite makes and changes these at every open, and they hold no data."""
    return path.endswith(f"{_DATABASE}-shm") or (not size and database_of(path) is not None)


def side_files(path: str) -> list[str]:
    """Files that make sense only beside this very version of a database, and corrupt another."""
    return [path + suffix for suffix in _SIDE_FILES] if path.endswith(_DATABASE) else []


def database_of(path: str) -> str | None:
    database = path.rpartition("-")[0]
    return database if path in side_files(database) else None


def require_idle(roots: Mapping[str, str]) -> None:
    found = proxies.ask_all(roots["state"], time.time())
    reasons = [f"{name} is running" for name in found.running] + [h.message for h in found.holds]
    database = os.path.join(roots["sessions"], _DATABASE)
    if os.path.isfile(database) and user_of(database) is not None:
        reasons.append(f"a process is using {database}")
    if reasons:
        raise SessionctlError(f"{reasons[0]}; stop the proxy and its agents, then try again")
