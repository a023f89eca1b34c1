"""File names that every system can hold."""

import re

from sessionctl.system import native

_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|\Z)", re.I)
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|[. ]\Z')


def portable_name(text: str) -> str:
    """The text itself, unless Windows would refuse it or take it for a device, such as `NUL`.

    Two texts can give one name, so add something unique.
    """
    name = _FORBIDDEN.sub("_", text)
    return f"_{name}" if not name or _DEVICE.match(name) else name


def is_usable_name(name: str) -> bool:
    """Whether this system can give a file or folder that very name."""
    if native.NAME == "windows":
        return portable_name(name) == name
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name
