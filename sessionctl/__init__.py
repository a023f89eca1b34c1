"""Inspect, clean, export and archive the session storage of AI coding agents."""

import sys

__version__ = "0.2.0"

# Other libraries may count on what importing does, and are left as they are.
_LAZY_IN = frozenset(
    {"sessionctl", "typer", "msgspec", "platformdirs", "inspect", "pathlib", "shutil"}
)


def import_lazily() -> None:
    """In our own processes, load a module at its first use. Start-up is most of a repeat run."""
    if sys.version_info >= (3, 15):  # the tests under Wine have only an older Python
        sys.set_lazy_imports_filter(lambda importer, *_: str(importer).split(".")[0] in _LAZY_IN)
        sys.set_lazy_imports("all")
