"""Where the proxy keeps things, and the settings of its that matter to us.

It follows the XDG rule on every system, so platformdirs has no say here.
"""

import os
from typing import Any

from msgspec import Struct

from sessionctl.model import Root
from sessionctl.model.errors import DamagedError, SettingsError, cause_of
from sessionctl.stores.locating import first_root, home, variable
from sessionctl.system import jsontext
from sessionctl.system.files import is_link, is_within
from sessionctl.system.jsontext import dig, text_or_none

NAME = "billion-context"
#: Root name -> its variable, and the default below the home folder.
XDG = {
    "config": ("XDG_CONFIG_HOME", ".config"),
    "data": ("XDG_DATA_HOME", ".local", "share"),
    "cache": ("XDG_CACHE_HOME", ".cache"),
    "state": ("XDG_STATE_HOME", ".local", "state"),
}
SESSIONS_VARIABLE = "BILI_SESSIONS_DIR"
CONFIG_VARIABLE = "BILI_CONFIG_FILE"
BACKEND_VARIABLE = "BILI_STORAGE_BACKEND"
PATH_VARIABLES = (
    *(name for name, *_ in XDG.values()),
    SESSIONS_VARIABLE,
    CONFIG_VARIABLE,
    "ACP_DUMP_DIR",
    "ACP_RAW_DUMP_DIR",
    "ACP_DUMP_SSE",
)


class Roots(Struct, frozen=True):
    config: Root
    data: Root
    sessions: Root
    cold: Root
    cache: Root
    state: Root
    dumps: tuple[Root, ...]
    config_file: str
    mysql: bool
    named: str  # the sessions folder, if it was asked for instead of the environment's

    @property
    def main(self) -> tuple[Root, ...]:
        cold = (self.cold,) if os.path.isdir(self.cold.path) else ()
        return (self.config, self.data, self.sessions, *cold, self.cache, self.state)

    @property
    def all(self) -> tuple[Root, ...]:
        """With the dump folders that lie elsewhere."""
        main = self.main
        outside = [d for d in self.dumps if not any(is_within(d.path, m.path) for m in main)]
        return (*main, *outside)

    @property
    def database(self) -> str:
        return os.path.join(self.sessions.path, "index.db")

    @property
    def retrieve(self) -> str:
        return os.path.join(self.state.path, "retrieve")


def default_path(root: str) -> str:
    return home(*XDG[root][1:], NAME)


def _xdg(root: str) -> Root:
    return first_root(NAME, root, variable(XDG[root][0], NAME), ("default", default_path(root)))


def config_path() -> str:
    folder = _xdg("config").path
    named = os.environ.get(CONFIG_VARIABLE)
    if named and (os.path.dirname(named) or os.path.isfile(named)):
        return os.path.abspath(named)
    return os.path.join(folder, f"{named or NAME}.json")


def read_config() -> tuple[str, dict[str, Any]]:
    """The config file's path and content. Unlike the proxy, we stop at one we cannot read."""
    path = config_path()
    named = bool(os.environ.get(CONFIG_VARIABLE))
    try:
        os.lstat(path)
        return path, jsontext.read_settings(path)
    except (OSError, DamagedError) as error:
        absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        if absent and not named and not is_link(path):
            return path, {}
        fix = f"Correct or unset {CONFIG_VARIABLE}." if absent and named else "Repair the file."
        raise SettingsError(f"{path}: {cause_of(error)}. {fix}") from None


def _section(path: str, config: dict[str, Any], *keys: str) -> dict[str, Any]:
    for depth, key in enumerate(keys, 1):
        config = {} if config.get(key) is None else config[key]
        if not isinstance(config, dict):
            raise SettingsError(f"{'.'.join(keys[:depth])} in {path}: not a JSON object")
    return config


def gc_settings(path: str, config: dict[str, Any]) -> tuple[object, object]:
    """maxAgeDays and maxTokens as written, except that the proxy rounds a token count down."""
    section = _section(path, config, "sessions", "gc")
    tokens = section.get("maxTokens")
    number = jsontext.number_or_none(tokens)
    return section.get("maxAgeDays"), tokens if number is None else int(number)


def _configured(path: str, config: dict[str, Any], *keys: str) -> tuple[str, str | None]:
    source, value = f"{'.'.join(keys)} in {path}", (text_or_none(dig(config, *keys)) or "").strip()
    if not value.replace("\u3000", " ").isprintable():
        raise SettingsError(f"{source}: {value!r} is not a path; write each backslash twice")
    return source, value


def locate(sessions_folder: str | None = None) -> Roots:
    path, config = read_config()
    data, state = _xdg("data"), _xdg("state")
    sessions = first_root(
        NAME,
        "sessions",
        ("named", sessions_folder),
        variable(SESSIONS_VARIABLE),
        _configured(path, config, "sessions", "dir"),
        (data.source, os.path.join(data.path, "sessions")),
    )
    dumps = {
        "dumps": [variable("ACP_DUMP_DIR"), (state.source, os.path.join(state.path, "dumps"))],
        "raw": [
            variable("ACP_RAW_DUMP_DIR"),
            _configured(path, config, "diagnostics", "rawDumpDir"),
            (state.source, os.path.join(state.path, "raw")),
        ],
        "sse": [variable("ACP_DUMP_SSE"), _configured(path, config, "dumpSse")],
    }
    backends = (os.environ.get(BACKEND_VARIABLE), dig(config, "storage", "backend"))
    return Roots(
        config=_xdg("config"),
        data=data,
        sessions=sessions,
        cold=Root(NAME, "cold", f"{sessions.path}-cold", sessions.source),
        cache=_xdg("cache"),
        state=state,
        dumps=tuple(
            first_root(NAME, name, *places)
            for name, places in dumps.items()
            if any(place for _, place in places)
        ),
        config_file=path,
        named=sessions_folder or "",
        # Either is enough: the proxy's environment need not be ours.
        mysql=any(str(backend).strip().lower() == "mysql" for backend in backends),
    )
