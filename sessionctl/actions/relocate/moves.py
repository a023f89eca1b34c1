"""Which roots move where, and the record of that at the destination."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from sessionctl.model.errors import SessionctlError, SettingsError, cause_of
from sessionctl.state import paths, volumes
from sessionctl.stores.bili import relocation
from sessionctl.system.files import is_link, is_within, lies_in
from sessionctl.system.writing import PARTIAL, discard, save

_RECORD = ".sessionctl-relocate.json"


def is_same(one: str, other: str) -> bool:
    """By identity, since a bind mount gives one folder two real paths."""
    with suppress(OSError):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


class Move(Struct, frozen=True):
    name: str
    source: str
    target: str

    @property
    def aside(self) -> str:
        """Where the originals wait between the switch and their removal."""
        return f"{self.source}.sessionctl-old"

    @property
    def new_link(self) -> str:
        """The link, until it takes the source's name."""
        return f"{self.source}.sessionctl-link"

    @property
    def is_switched(self) -> bool:
        return os.path.lexists(self.aside)

    @property
    def originals(self) -> str:
        return self.aside if self.is_switched else self.source

    @property
    def is_done(self) -> bool:
        return not self.is_switched and is_same(self.source, self.target)

    @property
    def is_ours(self) -> bool:
        """sessionctl's own config or data. A move made with XDG variables took those along."""
        return self.name.startswith("sessionctl-")

    def is_in_use(self, roots: Mapping[str, str]) -> bool:
        """Whether the proxy already works at the target, through a link or a variable."""
        return self.name in roots and is_same(roots[self.name], self.target)


class Stay(Struct, frozen=True):
    name: str
    path: str
    reason: str


def current() -> dict[str, str]:
    """Root name -> path, as this environment has them."""
    ours = {"sessionctl-config": paths.config_dir(), "sessionctl-data": paths.data_dir()}
    return relocation.current() | ours


def wanted(destination: str) -> list[Move]:
    sources = relocation.current()
    placed = relocation.targets(sources, destination)
    return [Move(name, sources[name], target) for name, target in placed.items()]


def _below_home(path: str) -> list[str]:
    """The path and the folders above it, short of the home folder."""
    home, start = os.path.expanduser("~"), Path(path)
    return [each for each in map(str, (start, *start.parents)) if not lies_in(home, [each])]


def _is_checkout(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def _reason_to_stay(move: Move) -> str | None:
    home, source = os.path.expanduser("~"), move.source
    if move.is_switched or move.is_done:
        return None
    if os.path.ismount(source) and not is_link(source):
        return "it is a volume of its own"
    if any(lies_in(folder, [source]) for folder in (home, paths.usual_dirs()[2])):
        return "it holds other files too"
    real = os.path.realpath(source)
    moved_before = is_link(source) and (Path(real).parent.parent / _RECORD).exists()
    is_linked = not moved_before and any(map(is_link, _below_home(source)))
    is_tracked = any(map(_is_checkout, _below_home(real)))
    if not move.name.endswith("config"):
        return "it is a link into a git checkout" if is_linked and is_tracked else None
    if is_linked or is_tracked or _is_checkout(home):
        return "it may be part of your dotfiles"
    return None if os.path.isdir(source) else "it does not exist"


def sort_out(moves: Iterable[Move]) -> tuple[list[Move], list[Stay]]:
    reasons = {move: _reason_to_stay(move) for move in moves}
    stays = [Stay(move.name, move.source, why) for move, why in reasons.items() if why]
    moving = [move for move, why in reasons.items() if not why]
    return moving, [stay for stay in stays if os.path.lexists(stay.path)]


def to_carry_out(moves: Iterable[Move]) -> list[Move]:
    """Those that are neither done nor carried along by another, inner ones first."""
    real = {move: os.path.realpath(move.source) for move in moves}
    kept: list[Move] = []

    def carries(outer: Move, inner: Move) -> bool:
        together = real[outer] == real[inner] or is_within(inner.target, outer.target)
        return together and is_within(real[inner], real[outer]) and not inner.is_switched

    for move in sorted(real, key=lambda move: (len(real[move]), is_link(move.source))):
        if not move.is_done and not any(carries(outer, move) for outer in kept):
            kept.append(move)
    return sorted(kept, key=lambda move: -len(move.source))


def require_apart(destination: str, moves: Sequence[Move]) -> None:
    for move in moves:
        if volumes.is_away(move.source):
            raise SessionctlError(f"{move.source} cannot be seen. {volumes.way_out(move.source)}")
        for other in moves:
            if lies_in(move.target, [other.originals]) or lies_in(other.originals, [move.target]):
                raise SettingsError(f"{destination} overlaps {other.source}; choose another folder")


def recorded(destination: str) -> list[Move]:
    """The moves of an earlier copy, if there was one."""
    path = os.path.join(destination, _RECORD)
    try:
        with open(path, "rb") as file:
            return msgspec.convert(json.load(file), list[Move])
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError) as error:
        raise SessionctlError(f"{path}: {cause_of(error)}") from None


def record(destination: str, moves: Sequence[Move]) -> None:
    for left_by_a_kill in Path(destination).glob(f".*{PARTIAL}"):
        discard(str(left_by_a_kill))
    text = json.dumps(msgspec.to_builtins(moves))
    save(os.path.join(destination, _RECORD), text.encode(), durable=True)
