"""Putting a link in a root's place, and removing the originals behind it."""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from sessionctl.actions.relocate.comparing import Comparison, contents_of
from sessionctl.actions.relocate.moves import Move, is_same
from sessionctl.engine.remove import carry_out
from sessionctl.engine.run import Run, running
from sessionctl.model import Outcome, Plan, Problem, Progress, Removal
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili.roots import NAME
from sessionctl.system import native
from sessionctl.system.files import is_link
from sessionctl.system.writing import discard, sync_folder


def _make_link(target: str, link: str) -> None:
    if is_link(link):
        discard(link)
    native.make_folder_link(target, link)


def can_link(move: Move, destination: str) -> bool:
    """Found out by trying, in the nearest folder that exists."""
    probe = move.new_link
    while not os.path.isdir(folder := os.path.dirname(probe)) and folder != os.path.dirname(folder):
        probe = os.path.join(os.path.dirname(folder), os.path.basename(probe))
    with suppress(OSError):
        _make_link(destination, probe)
        works = is_same(probe, destination)
        discard(probe)
        return works
    return False


def _put_link(move: Move) -> None:
    os.rename(move.new_link, move.source)
    sync_folder(os.path.dirname(move.source))


def finish_switches(moves: Iterable[Move]) -> None:
    """A run that was killed between its two renames has left a root without a name."""
    for move in moves:
        if move.is_switched and not os.path.lexists(move.source):
            _make_link(move.target, move.new_link)
            _put_link(move)
        elif move.is_switched and not is_same(move.source, move.target):
            raise SessionctlError(
                f"{move.source} was made anew after an interrupted move, and your data is in "
                f"{move.target}. Give the first another name, to keep it, then try again"
            )


def switch(move: Move) -> None:
    if move.is_switched:
        return
    os.makedirs(os.path.dirname(move.source), 0o700, exist_ok=True)
    _make_link(move.target, move.new_link)
    try:
        if os.path.lexists(move.source):
            os.rename(move.source, move.aside)
    except OSError:
        discard(move.new_link)
        raise
    _put_link(move)


def _remove_links(old: Move, copied: set[str]) -> None:
    """Those that were copied, and those of inner roots that have been switched since."""
    there = contents_of(old, ())
    for path in there.others:
        if path in copied or is_same(path, there.copy_of(path)):
            with suppress(OSError):
                discard(path)


def _remove_originals(found: Comparison, run: Run) -> Outcome:
    """Each goes only while it and its copy are as they were verified."""
    contents, move = found.contents, found.contents.move
    top = move.aside if move.is_switched else contents.top

    def now(path: str) -> str:
        return top + path[len(contents.top) :]

    if not move.is_switched and move.is_done:  # there was nothing where the link is now
        return Outcome()
    removals = [
        Removal(
            "relocated",
            files=(replace(file, path=now(file.path)),),
            relies_on=(found.verified[file.path],) if file.path in found.verified else (),
        )
        for file in contents.files
    ]
    _remove_links(Move(move.name, top, move.target), {*map(now, contents.others)})
    outcome = carry_out(Plan(NAME, removals, folders=[*map(now, contents.folders)]), run)
    if not outcome.interrupted:
        outcome.failed += _leftovers(move, top, {problem.path for problem in outcome.failed})
    return outcome


def _leftovers(move: Move, top: str, reported: set[str]) -> list[Problem]:
    left = contents_of(Move(move.name, top, move.target), ())
    paths = [*(file.path for file in left.files), *left.others]
    if not paths and is_link(top):  # the root had been moved once before
        with suppress(OSError):
            os.rmdir(os.path.realpath(top))
        discard(top)
    cause = "is in use, or changed after it was verified, so it stays; run this again"
    return [Problem(path, cause) for path in paths if path not in reported]


def switch_and_remove(found: Iterable[Comparison], linking: bool, progress: Progress) -> Outcome:
    """Root by root. One that is left unfinished stops the rest, since the next may hold it."""
    outcome = Outcome()
    with running(progress) as run:
        for each in found:
            if linking:
                switch(each.contents.move)
            outcome.add(_remove_originals(each, run))
            if outcome.failed or outcome.interrupted:
                break
    return outcome
