"""Sessions that the user has protected from removal."""

import os
from collections.abc import Collection, Iterable
from typing import Literal

import msgspec

from sessionctl.model.errors import DamagedError, SettingsError, cause_of
from sessionctl.state import folders, paths, volumes
from sessionctl.system import jsontext
from sessionctl.system.writing import save


class Pin(msgspec.Struct, frozen=True, order=True):
    store: str
    id: str


class _PinsFile(msgspec.Struct):
    version: Literal[1]
    pins: list[Pin]


def _read(path: str, stores: Collection[str]) -> frozenset[Pin]:
    """A file that cannot be read is an error: without it nothing is safe to remove."""
    if volumes.is_away(folder := os.path.dirname(path)):
        raise SettingsError(f"{path}: the pins cannot be read. {volumes.way_out(folder)}")
    try:
        os.lstat(path)
        pins = msgspec.convert(jsontext.read_settings(path), _PinsFile).pins
        # A mistyped name would protect nothing, and say nothing.
        if strange := [pin.store for pin in pins if pin.store not in stores]:
            raise DamagedError(f"{strange[0]!r} is not one of {', '.join(stores)}")
    except (OSError, DamagedError, msgspec.ValidationError) as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.lexists(path):
            return frozenset()
        raise SettingsError(
            f"{path}: the pins cannot be read ({cause_of(error)}). "
            "Repair the file, or delete it to drop every pin."
        ) from None
    return frozenset(pins)


def _write(path: str, pins: Iterable[Pin]) -> None:
    text = msgspec.json.format(msgspec.json.encode(_PinsFile(1, sorted(pins))))
    save(path, text, b"\n", durable=True)


def _files() -> list[str]:
    name = os.path.basename(paths.pins_file())
    return [os.path.join(folder, name) for folder in folders.data_dirs()]


def load(stores: Collection[str]) -> frozenset[Pin]:
    """`stores` are the names that a pin may have."""
    return frozenset(pin for path in _files() for pin in _read(path, stores))


def add(pins: Iterable[Pin], stores: Collection[str]) -> None:
    _write(paths.pins_file(), _read(paths.pins_file(), stores).union(pins))
    folders.data_dirs()  # the folder may be new, and a run without its variable must find it


def drop(pins: Collection[Pin], stores: Collection[str]) -> None:
    for path in _files():
        if not (there := _read(path, stores)).isdisjoint(pins):
            _write(path, there.difference(pins))
