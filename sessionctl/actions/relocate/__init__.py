"""Moving the proxy's roots to another volume, in two runs.

The first copies, and changes nothing that the proxy uses. The second brings the copy up to date,
puts a link at each old root and removes the originals. Where no link can be made, the proxy's own
variables take its place, for the roots that have one.
"""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.relocate import copying, guards, moves, switching
from sessionctl.actions.relocate.comparing import Comparison, compare, contents_of, without_original
from sessionctl.actions.relocate.journal import Journal
from sessionctl.actions.relocate.moves import Move, Stay
from sessionctl.actions.report import alone
from sessionctl.model import Outcome, Problem, Progress, no_progress
from sessionctl.model.errors import SessionctlError
from sessionctl.model.units import counted, size_text
from sessionctl.state import volumes
from sessionctl.stores.bili import relocation
from sessionctl.system.files import volume_of
from sessionctl.system.shell import quote

_BY_VARIABLE = (*relocation.VARIABLES, "cold")
_NO_LINK = "no link can be made, and the proxy has no variable for it alone"
KEEP_BOTH = "To keep both, move the one that you do not want used to a folder of your own."


class Relocation(Struct, frozen=True):
    roots: Sequence[Move]
    stays: Sequence[Stay]
    files: int
    bytes: int
    failed: Sequence[Problem]
    environment: Mapping[str, str] = {}  # to be set, where no link can be made
    links: Sequence[str] = ()
    superseded: str | None = None  # the folder that outdated copies were put in
    without_original: Sequence[str] = ()
    outcome: Outcome | None = None


def _meter(label: str, total: int, progress: Progress) -> Callable[[int], None]:
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        progress(label, done := done + size, total)

    return advance


def _compare(destination: str, listed: Sequence[Move], progress: Progress) -> list[Comparison]:
    pending, roots, journal = moves.to_carry_out(listed), moves.current(), Journal(destination)
    moves.require_apart(destination, pending)
    guards.require_idle(listed)
    listings = [contents_of(move, pending) for move in pending]
    advance = _meter("Verifying", sum(f.size for each in listings for f in each.files), progress)
    found = [compare(c, None if c.move.is_in_use(roots) else journal, advance) for c in listings]
    needed, free = sum(f.size for each in found for f in each.missing), volume_of(destination)[2]
    if needed > free:
        raise SessionctlError(
            f"{destination} has {size_text(free)} free; {size_text(needed)} is needed"
        )
    return found


def _complete(destination: str, found: Sequence[Comparison], progress: Progress) -> list[Problem]:
    advance = _meter("Copying", sum(f.size for each in found for f in each.missing), progress)
    journal = Journal(destination)
    failed = [p for each in found for p in copying.complete(each, destination, journal, advance)]
    volumes.note([destination])
    return failed


def _result(
    destination: str, listed: Sequence[Move], stays: Sequence[Stay], found: Sequence[Comparison]
) -> Relocation:
    sizes = [file.size for each in found for file in each.contents.files]
    conflicts = [problem for each in found for problem in each.conflicts]
    aside = os.path.join(destination, copying.SUPERSEDED)
    superseded = aside if any(each.outdated for each in found) and not conflicts else None
    return Relocation(listed, stays, len(sizes), sum(sizes), conflicts, superseded=superseded)


def _can_link(destination: str, listed: Sequence[Move]) -> bool:
    return all(switching.can_link(move, destination) for move in moves.to_carry_out(listed))


def _copy(destination: str, dry_run: bool, progress: Progress) -> Relocation:
    """If anything at the destination is in the way, nothing is copied."""
    earlier = moves.recorded(destination)
    if not dry_run:
        switching.finish_switches(earlier)
    roots = moves.current()
    begun = {move.name: move for move in earlier if move.is_in_use(roots)}
    listed, stays = moves.sort_out(m for m in moves.wanted(destination) if m.name not in begun)
    moves.require_apart(destination, moves.to_carry_out(listed))
    environment: dict[str, str] = {}
    if not dry_run:
        guards.require_idle(listed)
        os.makedirs(destination, 0o700, exist_ok=True)
        if not _can_link(destination, listed):
            left = [m for m in listed if m.name not in _BY_VARIABLE and os.path.isdir(m.source)]
            stays += [Stay(move.name, move.source, _NO_LINK) for move in left]
            listed = [move for move in listed if move.name in _BY_VARIABLE]
            named = [move for move in listed if move.name in relocation.VARIABLES]
            environment = {relocation.VARIABLES[move.name]: move.target for move in named}
    if not moves.to_carry_out(listed):
        why = [f"{stay.path} stays: {stay.reason}" for stay in stays]
        done = f"nothing is left to copy to {destination}; --remove-old ends a move that has begun"
        raise SessionctlError("\n".join([done, *why]))
    found = _compare(destination, listed, progress)
    result = _result(destination, listed, stays, found)
    if dry_run or result.failed:
        return result
    moves.record(destination, [*begun.values(), *listed])
    return replace(result, failed=_complete(destination, found, progress), environment=environment)


def _recorded(destination: str, dry_run: bool) -> list[Move]:
    """The earlier copy's moves, each either in use already or still what this run would plan."""
    if not (earlier := moves.recorded(destination)):
        raise SessionctlError(f"{destination} has no copy; run relocate without --remove-old first")
    if not dry_run:
        switching.finish_switches(earlier)
    roots, wanted = moves.current(), {move.name: move for move in moves.wanted(destination)}
    earlier = [move for move in earlier if move.is_in_use(roots) or not move.is_ours]
    for move in earlier:
        now = wanted.get(move.name)
        same = now and now.source == move.source and moves.is_same(now.target, move.target)
        if not same and not move.is_in_use(roots):
            raise SessionctlError(
                f"the {move.name} root is {roots.get(move.name)}, but {move.source} was copied to "
                f"{move.target}; run relocate without --remove-old again"
            )
    return earlier


def _refusal(problems: Sequence[Problem], advice: str) -> SessionctlError:
    lines = [f"{counted(len(problems), 'original')} did not verify, so nothing was removed:"]
    lines += [f"  {quote(problem.path)} {problem.error}" for problem in problems[:10]]
    return SessionctlError("\n".join([*lines, advice]))


def _remove_old(destination: str, dry_run: bool, progress: Progress) -> Relocation:
    """All or nothing: half of a session, or a database without its log, is worse than neither."""
    listed, stays = moves.sort_out(_recorded(destination, dry_run))
    # A dry run may not try, and goes by what the copy found.
    could_link = any(move.name not in _BY_VARIABLE for move in listed)
    linking = could_link if dry_run else _can_link(destination, listed)
    if not linking:
        guards.require_variables(listed)
    found = _compare(destination, listed, progress)
    # Pins and archives are read from every folder that has held them, so both can stay.
    for each in [each for each in found if each.conflicts and each.contents.move.is_ours]:
        move = each.contents.move
        stays.append(Stay(move.name, move.source, f"it differs from {move.target}; both are read"))
        found.remove(each)
    result = _result(destination, listed, stays, found)
    if result.failed:
        raise _refusal(result.failed, f"{KEEP_BOTH} Then try again.")
    if dry_run:
        return result
    roots = moves.current()
    if failed := _complete(destination, found, progress):
        raise _refusal(failed, "Put that right, then try again.")
    unused = [each.contents for each in found if not each.contents.move.is_in_use(roots)]
    extra = [path for contents in unused for path in without_original(contents)]
    guards.require_still(listed, found)
    outcome = switching.switch_and_remove(found, linking, progress)
    if not outcome.failed and not outcome.interrupted:
        Journal(destination).drop()
    links = [each.contents.move.source for each in found if each.contents.move.is_done]
    return replace(
        result, failed=outcome.failed, links=links, without_original=extra, outcome=outcome
    )


def relocate(
    destination: str,
    *,
    remove_old: bool = False,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> Relocation:
    """`destination` is an absolute path."""
    with alone(dry_run):
        volumes.require_mounted(destination)
        return (_remove_old if remove_old else _copy)(destination, dry_run, progress)
