"""What moving the proxy's roots takes: where each goes, and which variables then point there."""

import os
import time

from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import proxies
from sessionctl.stores.bili.roots import (
    CONFIG_VARIABLE,
    NAME,
    SESSIONS_VARIABLE,
    XDG,
    config_path,
    locate,
)
from sessionctl.system.files import is_within


def current() -> dict[str, str]:
    """Root name -> path."""
    roots = locate()
    every = (roots.config, roots.data, roots.sessions, roots.cold, roots.cache, roots.state)
    return {root.name: root.path for root in every}


def targets(sources: dict[str, str], destination: str) -> dict[str, str]:
    found = {name: os.path.join(destination, name, NAME) for name in XDG}
    sessions = os.path.join(destination, "sessions")
    if is_within(sources["sessions"], sources["data"]):
        sessions = found["data"] + sources["sessions"][len(sources["data"]) :]
    return found | {"sessions": sessions, "cold": f"{sessions}-cold"}


def named_config() -> str | None:
    """The config file, if a variable gives its whole path."""
    named = os.path.dirname(os.environ.get(CONFIG_VARIABLE, ""))
    return config_path() if named else None


def variables(destination: str) -> dict[str, str]:
    sources, config = current(), named_config()
    placed = targets(sources, destination)
    homes = {variable: os.path.dirname(placed[name]) for name, (variable, *_) in XDG.items()}
    for name, source in sorted(sources.items(), key=lambda item: item[1]):
        if config and is_within(config, source):
            homes[CONFIG_VARIABLE] = placed[name] + config[len(source) :]
    return homes | {SESSIONS_VARIABLE: placed["sessions"]}


def is_scratch(path: str, size: int) -> bool:
    """SQLite makes and changes these at every open, and they hold no data."""
    return path.endswith("index.db-shm") or (path.endswith("index.db-wal") and not size)


def require_idle(roots: dict[str, str]) -> None:
    from sessionctl.stores.bili.db.attachment import user_of

    found = proxies.ask_all(roots["state"], time.time())
    reasons = [f"{name} is running" for name in found.running] + [h.message for h in found.holds]
    database = os.path.join(roots["sessions"], "index.db")
    if os.path.isfile(database) and user_of(database) is not None:
        reasons.append(f"a process is using {database}")
    if reasons:
        raise SessionctlError(f"{reasons[0]}; stop the proxy and its agents, then try again")
