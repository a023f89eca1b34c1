"""Sessions that the user has protected from gc and archive."""

import os
from collections.abc import Iterable
from typing import Literal

import msgspec

from sessionctl.model.errors import DamagedError, SettingsError, cause_of
from sessionctl.state import paths
from sessionctl.stores import REGISTRY
from sessionctl.system import jsontext
from sessionctl.system.writing import save


class Pin(msgspec.Struct, frozen=True, order=True):
    store: str
    id: str

    def __post_init__(self) -> None:
        # A mistyped name would protect nothing, and say nothing.
        if self.store not in REGISTRY:
            raise ValueError(f"{self.store!r} is not one of {', '.join(REGISTRY)}")


class _PinsFile(msgspec.Struct):
    version: Literal[1]
    pins: list[Pin]


def load() -> frozenset[Pin]:
    """All pins. A file that cannot be read is an error: without it nothing is safe to remove."""
    path = paths.pins_file()
    if not os.path.lexists(path) and not _hidden(path):
        return frozenset()
    try:
        return frozenset(msgspec.convert(jsontext.read_settings(path), _PinsFile).pins)
    except (OSError, DamagedError, msgspec.ValidationError) as error:
        raise SettingsError(
            f"{path}: the pins cannot be read ({cause_of(error)}). "
            "Repair the file, or delete it to drop every pin."
        ) from None


def _hidden(path: str) -> bool:
    """Whether a folder on the way denies access, or is a link to a volume that is away."""
    try:
        os.lstat(path)
    except PermissionError:
        return True
    except OSError:
        folder = os.path.dirname(path)
        return os.path.islink(folder) and not os.path.exists(folder)
    return False


def store(pins: Iterable[Pin]) -> None:
    text = msgspec.json.format(msgspec.json.encode(_PinsFile(1, sorted(pins))))
    save(paths.pins_file(), text, b"\n", durable=True)


def ids_in(pins: Iterable[Pin], store_name: str) -> frozenset[str]:
    return frozenset(pin.id for pin in pins if pin.store == store_name)
