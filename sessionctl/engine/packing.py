"""Decides which of the sessions asked for may be archived. Pure, like gc's plan."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct

from sessionctl.engine.collect import PINNED, is_pinned
from sessionctl.model import HOUR, File, Inventory, Kept, Reason, Session

ACTIVE = Reason("recent", "it was active in the last hour")
OPEN = Reason("open", "a process has one of its files open")


class Circumstances(Struct, frozen=True):
    now: float
    pinned: Collection[str]
    open_files: Collection[tuple[int, int]]
    copy: bool


class ArchivePlan(Struct, frozen=True):
    #: Sessions that need each other form a family, which goes as one, dependants first.
    families: Sequence[Sequence[Session]]
    refused: Sequence[Kept]


def any_open(files: Sequence[File], open_files: Collection[tuple[int, int]]) -> bool:
    return any((file.device, file.inode) in open_files for file in files)


def _refusal(session: Session, inventory: Inventory, at: Circumstances) -> Reason | None:
    """A copy takes nothing away, so only a session that is being written cannot be copied."""
    if session.in_use and (session.in_use.code == "live" or not at.copy):
        return session.in_use
    if is_pinned(session, at.pinned) and not at.copy:
        return PINNED
    if any_open(session.files, at.open_files):
        return OPEN
    if session.last_activity > at.now - HOUR:
        return ACTIVE
    holds = [hold for hold in inventory.holds if not hold.rows_only and not at.copy]
    return Reason(holds[0].code, holds[0].message) if holds else None


def _with_helpers(wanted: Sequence[Session], inventory: Inventory) -> dict[str, Session]:
    helpers = defaultdict(list)
    for session in inventory.sessions:
        helpers[session.helper_of].append(session)
    chosen, pending = {}, list(wanted)
    for session in pending:
        if session.key not in chosen:
            chosen[session.key] = session
            pending += helpers[session.key]
    return chosen


def _families(chosen: dict[str, Session]) -> list[list[Session]]:
    related = defaultdict(list)
    for session in chosen.values():
        for key in chosen.keys() & session.needs:
            related[key].append(session.key)
            related[session.key].append(key)
    families, placed = [], set()
    for first in chosen:
        family, pending = [], [first]
        for key in pending:
            if key not in placed:
                placed.add(key)
                family.append(chosen[key])
                pending += related[key]
        if family:
            families.append(_dependants_first(family))
    return families


def _dependants_first(family: list[Session]) -> list[Session]:
    from graphlib import CycleError, TopologicalSorter

    by_key = {session.key: session for session in family}
    # A sub-agent and its parent may need each other; the parent, which users resume, goes first.
    graph = {s.key: (by_key.keys() & s.needs) - {s.helper_of, s.key} for s in family}
    try:
        return [by_key[key] for key in TopologicalSorter(graph).static_order()][::-1]
    except CycleError:
        return family


def plan(
    inventory: Inventory,
    wanted: Sequence[Session],
    at: Circumstances,
    store_refusal: Callable[[Session], Reason | None],
) -> ArchivePlan:
    chosen, refused = _with_helpers(wanted, inventory), []
    for session in list(chosen.values()):
        if why := store_refusal(session) or _refusal(session, inventory, at):
            refused.append(Kept(chosen.pop(session.key), why))
    staying = [] if at.copy else [s for s in inventory.sessions if s.key not in chosen]
    for session in staying:
        for key in chosen.keys() & session.needs:
            why = Reason("needed", f"session {session.id} stays, and needs it")
            staying.append(chosen[key])
            refused.append(Kept(chosen.pop(key), why))
    return ArchivePlan(_families(chosen), refused)
