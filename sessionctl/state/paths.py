"""Where sessionctl keeps its own files."""

import os

from platformdirs import PlatformDirs


def _dirs() -> PlatformDirs:
    return PlatformDirs("sessionctl", appauthor=False)


def config_dir() -> str:
    return _dirs().user_config_dir


def data_dir() -> str:
    return _dirs().user_data_dir


def cache_dir() -> str:
    return _dirs().user_cache_dir


def log_dir() -> str:
    return _dirs().user_log_dir


def config_file() -> str:
    return os.path.join(config_dir(), "config.toml")


def pins_file() -> str:
    return os.path.join(data_dir(), "pins.json")


def archives_dir() -> str:
    return os.path.join(data_dir(), "archives")


def usual_dirs() -> tuple[str, str, str]:
    """The config, data and state folders as they are when no XDG variable is set."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("XDG_")}
    try:
        return config_dir(), data_dir(), _dirs().user_state_dir
    finally:
        os.environ.update(hidden)


def portable(path: str) -> str:
    """With ~ for the user's folder, so that it names the same place on their next machine."""
    home = os.path.expanduser("~").rstrip(os.sep) + os.sep
    return f"~/{path[len(home) :]}".replace(os.sep, "/") if path.startswith(home) else path
