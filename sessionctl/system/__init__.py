"""Files, processes, locks and SQLite, with no knowledge of any store.

`native` is the module of the running operating system; interface.py says what it offers.
"""

import sys
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from sessionctl.system.interface import OperatingSystem

if sys.platform == "win32":
    from sessionctl.system import windows as _running
elif sys.platform == "darwin":
    from sessionctl.system import macos as _running
else:
    from sessionctl.system import linux as _running

native: "OperatingSystem" = _running

T = TypeVar("T")


def by_os[T](*, linux: T, macos: T, windows: T) -> T:
    """For a fact about another program, such as where it keeps a file."""
    return {"linux": linux, "macos": macos, "windows": windows}[native.NAME]
