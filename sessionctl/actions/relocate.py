"""Copying the proxy's roots to another volume, and later removing the verified originals."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from sessionctl.engine.unlink import CHANGED, Unlinker, prune
from sessionctl.model import File, Problem, Progress
from sessionctl.model.errors import SessionctlError, SettingsError, cause_of
from sessionctl.model.units import counted, size_text
from sessionctl.state import paths
from sessionctl.stores.bili import relocation
from sessionctl.system.files import CHUNK, digest_of, if_unchanged, is_within, look, volume_of, walk
from sessionctl.system.writing import (
    PARTIAL,
    create_private,
    discard,
    flush_to_disk,
    publish,
    save,
    sync_folder,
)

_RECORD = ".sessionctl-relocate.json"
_CHANGED_SINCE = "changed since it was verified"


class Move(Struct, frozen=True):
    name: str
    source: str
    target: str


class Contents(Struct, frozen=True):
    """Everything under the sources, each with its path at the new place."""

    files: list[tuple[File, str]] = []
    folders: list[tuple[str, str]] = []
    links: list[tuple[str, str]] = []


def plan(destination: str) -> list[Move]:
    sources = relocation.current()
    targets = relocation.targets(sources, destination)
    moves = [Move(name, sources[name], targets[name]) for name in sources]
    if os.name != "nt":
        # The XDG variables move our own files too. Without its pins, gc would take pinned sessions.
        for name, source in (("config", paths.config_dir()), ("data", paths.data_dir())):
            moves.append(
                Move(f"sessionctl-{name}", source, os.path.join(destination, name, "sessionctl"))
            )
    real = os.path.realpath
    moves = [move for move in moves if real(move.source) != real(move.target)]
    if not moves:
        raise SessionctlError(f"the roots are already in {destination}; --remove-old ends the move")
    for move in moves:
        for other in moves:
            if is_within(real(move.target), real(other.source)) or is_within(
                real(other.source), real(move.target)
            ):
                raise SettingsError(f"{destination} overlaps {other.source}; choose another folder")
    return moves


def contents_of(moves: Sequence[Move]) -> Contents:
    found, unreadable = Contents(), list[Problem]()
    sources = {move.source for move in moves}
    for move in moves:
        for listing in walk(move.source, unreadable, skip={*map(os.path.realpath, sources)}):
            folder = move.target + listing.path[len(move.source) :]
            found.folders.append((listing.path, folder))
            for name, status in listing.files:
                found.files.append(
                    (listing.file(name, status, move.name), os.path.join(folder, name))
                )
            paths = [
                (os.path.join(listing.path, n), os.path.join(folder, n)) for n in listing.others
            ]
            found.links.extend(p for p in paths if os.path.islink(p[0]) and p[0] not in sources)
    if unreadable:
        raise SessionctlError(f"{unreadable[0]}; make it readable, then try again")
    return found


def check(destination: str, contents: Contents) -> int:
    """Raise unless a copy can start. Returns the bytes still to copy."""
    relocation.require_idle(relocation.current())
    needed = sum(file.size for file, target in contents.files if not os.path.lexists(target))
    free = volume_of(destination)[2]
    if needed > free:
        raise SessionctlError(
            f"{destination} has {size_text(free)} free; {size_text(needed)} is needed"
        )
    return needed


def _difference(file: File, target: str) -> str | None:
    if relocation.is_scratch(file.path, file.size):
        return None
    if not look(target):
        return f"has no copy at {target}"
    return None if digest_of(file.path) == digest_of(target) else f"differs from {target}"


def _copy_file(file: File, target: str) -> str | None:
    partial = os.path.join(os.path.dirname(target), PARTIAL)
    try:
        with open(file.path, "rb") as source, create_private(partial) as copy:
            shutil.copyfileobj(source, copy, CHUNK)
            copy.flush()
            shutil.copystat(file.path, partial)
            flush_to_disk(copy)
        if _difference(file, partial) or not if_unchanged(file):
            return "changed while it was copied, or did not read back the same"
        publish(partial, target)
    finally:
        discard(partial)
    return None


def _each_file(
    contents: Contents, label: str, work: Callable[[File, str], str | None], progress: Progress
) -> Iterator[Problem]:
    done, total = 0, sum(file.size for file, _ in contents.files)
    for file, target in contents.files:
        progress(label, done, total)
        done += file.size
        try:
            if trouble := work(file, target):
                yield Problem(file.path, trouble)
        except OSError as error:
            yield Problem(file.path, cause_of(error))


def _link_problems(contents: Contents) -> Iterator[Problem]:
    for source, target in contents.links:
        if not os.path.islink(target) or os.path.realpath(target) not in _link_ends(source, target):
            yield Problem(source, f"is a link with no equal at {target}")


def _link_ends(source: str, target: str) -> tuple[str, str]:
    """Where a copied link may lead: to the same file as before, or to that file's own copy."""
    moved = os.path.join(os.path.dirname(target), os.readlink(source))
    return os.path.realpath(source), os.path.realpath(moved)


def copy(
    destination: str, moves: Sequence[Move], contents: Contents, progress: Progress
) -> list[Problem]:
    """A file that is already there is compared and never replaced, so a run can be repeated."""

    def place(file: File, target: str) -> str | None:
        return (_difference if os.path.lexists(target) else _copy_file)(file, target)

    record = json.dumps(msgspec.to_builtins(moves)).encode()
    save(os.path.join(destination, _RECORD), record, durable=True)
    for _, target in contents.folders:
        os.makedirs(target, 0o700, exist_ok=True)
        discard(os.path.join(target, PARTIAL))
    problems = list(_each_file(contents, "Copying", place, progress))
    for source, target in contents.links:
        # A relative link to something that does not move has to become absolute.
        moves_too = any(
            is_within(os.path.realpath(source), os.path.realpath(m.source)) for m in moves
        )
        with suppress(FileExistsError):
            os.symlink(os.readlink(source) if moves_too else os.path.realpath(source), target)
    for source, target in reversed(contents.folders):
        shutil.copystat(source, target)
        sync_folder(target)
    return [*problems, *_link_problems(contents)]


def recorded(destination: str) -> list[Move]:
    """The moves of the earlier copy, once the environment points at their targets."""
    path = os.path.join(destination, _RECORD)
    try:
        with open(path, "rb") as file:
            moves = msgspec.convert(json.load(file), list[Move])
    except (OSError, ValueError) as error:
        raise SessionctlError(
            f"{path}: {cause_of(error)}; run relocate without --remove-old first"
        ) from None
    advice = "set the variables that relocate printed, then try again"
    now = relocation.current()
    now |= {"sessionctl-config": paths.config_dir(), "sessionctl-data": paths.data_dir()}
    for move in moves:
        if os.path.realpath(now.get(move.name, "")) != os.path.realpath(move.target):
            raise SessionctlError(
                f"the {move.name} root is {now.get(move.name)}, not {move.target}; {advice}"
            )
    config = relocation.named_config()
    if config and any(is_within(config, move.source) for move in moves):
        raise SessionctlError(f"the proxy would still read {config}; {advice}")
    _require_idle_at_both_places(moves)
    return moves


def _require_idle_at_both_places(moves: Sequence[Move]) -> None:
    now = relocation.current()
    relocation.require_idle(now)
    relocation.require_idle(now | {move.name: move.source for move in moves})


def verify(moves: Sequence[Move], contents: Contents, progress: Progress) -> None:
    """All or nothing: half of a session, or a database without its WAL, would be worse than all."""

    def compare(file: File, target: str) -> str | None:
        if os.path.realpath(file.path) == os.path.realpath(target):
            return f"is the very file that {target} leads to"
        return _difference(file, target)

    problems = [*_each_file(contents, "Verifying", compare, progress), *_link_problems(contents)]
    if problems:
        lines = [f"{counted(len(problems), 'original')} did not verify, so nothing was removed:"]
        lines += [f"  {problem.path} {problem.error}" for problem in problems[:10]]
        lines.append("If the proxy has since worked at the new place, delete these and try again.")
        raise SessionctlError("\n".join(lines))
    # Hashing can take many minutes, and an agent may start the proxy meanwhile.
    _require_idle_at_both_places(moves)
    if changed := set(contents_of(moves).files) ^ set(contents.files):
        path = min(file.path for file, _ in changed)
        raise SessionctlError(
            f"{path} changed during the check, so nothing was removed; "
            "stop what is writing there, then try again"
        )


def remove_old(
    contents: Contents, remover: Unlinker, failed: list[Problem], stopped: Callable[[], bool]
) -> None:
    for file in {file.path: file for file, _ in contents.files}.values():
        if stopped():
            return
        if remover.unlink(file, None, "relocated") == CHANGED:
            failed.append(Problem(file.path, _CHANGED_SINCE))
    for source, _ in contents.links:
        try:
            if look(source):  # an editor saves by putting a file in the link's place
                failed.append(Problem(source, _CHANGED_SINCE))
            else:
                discard(source)
        except OSError as error:
            failed.append(Problem(source, cause_of(error)))
    prune(source for source, _ in contents.folders)
