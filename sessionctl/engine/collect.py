"""gc's plan: what can be rebuilt, and why the rest stays. It changes nothing."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sessionctl.engine import order
from sessionctl.engine.protect import OPEN, Protection, is_pinned
from sessionctl.engine.unlink import item_for
from sessionctl.model import (
    HOUR,
    ROWS,
    Inventory,
    Item,
    Kept,
    LooseFile,
    Plan,
    Policy,
    Reason,
    Removal,
    Session,
)

RECENT = Reason("recent", "active within the maximum age")
COMPRESSED = Reason("compressed", "it was compressed, and summaries cannot be rebuilt")
TOO_LARGE = Reason("too-large", "over the token ceiling")
FORK = Reason("fork", "it is one end of a fork")
STORED_RESULTS = Reason("stored-results", "its stored tool results cannot be rebuilt")
ANCESTOR = order.NEEDED[True]


def _own_reason(session: Session, policy: Policy, protection: Protection) -> Reason | None:
    """The first rule that the session fails by itself."""
    if why := protection.claim(session) or session.exempt:
        return why
    if protection.last_active(session) > policy.cutoff:
        return RECENT
    if session.problem:
        return Reason("unreadable", str(session.problem))
    if session.compressed:
        return COMPRESSED
    if session.tokens > policy.max_tokens and not session.orphan:
        return TOO_LARGE
    if session.fork:
        return FORK
    if policy.tidying and session.stored_results:
        return STORED_RESULTS
    return OPEN if protection.open_files.any_of(session.files) else None


def _plan_sessions(
    inventory: Inventory, policy: Policy, protection: Protection
) -> tuple[list[Removal], list[Kept]]:
    kept, candidates = [], []
    for session in inventory.sessions:
        if why := _own_reason(session, policy, protection):
            kept.append(Kept(session, why))
        else:
            candidates.append((session,))
    ordered, blocked = order.dependants_first(candidates, inventory.sessions, protection.needed)
    removals, gone = [], set[str]()
    why = protection.hold
    # Holds come last, so that the sessions they keep are exactly those that would go otherwise.
    for (session,), children in ordered:
        if why or not gone.issuperset(children):
            kept.append(Kept(session, why or ANCESTOR))
        else:
            gone.add(session.key)
            reason = "orphan" if session.orphan else "expired"
            removals.append(Removal(reason, (session,), after=children))
    return removals, kept + [Kept(session, ANCESTOR) for (session,) in blocked]


class _LooseRules:
    """The rules for files outside sessions, once it is known which sessions go."""

    def __init__(
        self,
        inventory: Inventory,
        protection: Protection,
        unfinished: Mapping[str, int],
        gone: set[str],
    ) -> None:
        self._folders, self._pinned = inventory.folders, protection.pinned
        self._unfinished, self._gone = unfinished, gone
        self._sessions = {session.key: session for session in inventory.sessions}

    def _removal(
        self, loose: LooseFile, reason: str, after: Sequence[str] = (), source: str = ""
    ) -> Removal:
        owner, witness = self._sessions.get(loose.owner or ""), self._sessions.get(source)
        relies_on = witness.files if witness else ()
        return Removal(
            reason, (), (loose.file,), owner.id if owner else None, tuple(after), relies_on
        )

    def pinned(self, loose: LooseFile) -> bool:
        # A pin outlives its session, whose id is then all that there is to go by.
        return any(
            key in self._pinned
            or (key in self._sessions and is_pinned(self._sessions[key], self._pinned))
            for key in loose.claimed_by
        )

    def at_any_age(self, loose: LooseFile) -> Removal | None:
        if not self._gone.issuperset(loose.claimed_by):
            return None
        # An interrupted sweep may have taken the session and not yet its exports.
        resumed = self._unfinished.get(loose.file.path) == loose.file.mtime_ns
        if loose.owner in self._gone or (resumed and self._gone.issuperset(loose.needed_by)):
            return self._removal(
                loose, "with-session" if loose.owner else "resumed", loose.claimed_by
            )
        return None

    def last_touched(self, loose: LooseFile) -> float:
        folder = self._folders.get(loose.folder or "")
        # Our own unlinks refresh a folder's mtime, so after an interrupted sweep it tells nothing.
        if not folder or loose.folder in self._unfinished:
            return loose.newest
        return max(loose.newest, folder.mtime)

    def once_old(self, loose: LooseFile) -> Removal | None:
        if self._gone.issuperset(loose.needed_by):
            return self._removal(loose, "old-log" if loose.log else "unused", loose.needed_by)
        return self.rebuildable(loose, "rebuildable")

    def rebuildable(self, loose: LooseFile, reason: str) -> Removal | None:
        source = next((key for key in loose.copies_in if key not in self._gone), None)
        # In a folder that several share, it may be the only copy that another has.
        others = [key for key in loose.claimed_by if key not in loose.copies_in]
        if source and self._gone.issuperset(others):
            return self._removal(loose, reason, others, source)
        return None

    def under_pressure(self, loose: LooseFile) -> Removal | None:
        return (
            self._removal(loose, "over-size") if loose.log else self.rebuildable(loose, "over-size")
        )


def _folders_to_prune(
    inventory: Inventory, removals: Iterable[Removal], also: Iterable[str]
) -> list[str]:
    touched = set(also)
    for removal in removals if inventory.folders else ():
        files = removal.sessions[0].files if removal.sessions else removal.files
        touched.update([file.path.rpartition(os.sep)[0] for file in files])
    # Emptying a folder may empty those above it too.
    pending = list(inventory.folders.keys() & touched)
    for folder in pending:
        if (parent := os.path.dirname(folder)) in inventory.folders and parent not in touched:
            touched.add(parent)
            pending.append(parent)
    return sorted(pending)


def plan(
    inventory: Inventory, policy: Policy, protection: Protection, unfinished: Mapping[str, int] = {}
) -> Plan:
    """`unfinished` is what an earlier sweep set out to remove."""
    removals, kept = _plan_sessions(inventory, policy, protection)
    evictable = []
    if inventory.loose_files:
        gone = {removal.sessions[0].key for removal in removals}
        rules = _LooseRules(inventory, protection, unfinished, gone)
        is_open = protection.open_files.any_of
        for loose in inventory.loose_files:
            if (loose.log and not policy.logs) or rules.pinned(loose):
                continue
            old = rules.last_touched(loose) <= policy.cutoff
            if removal := rules.at_any_age(loose) or (rules.once_old(loose) if old else None):
                removals += [] if is_open([loose.file]) else [removal]
            elif policy.max_size is not None and loose.newest <= policy.now - HOUR:
                removal = rules.under_pressure(loose)
                evictable += [removal] if removal and not is_open([loose.file]) else []
    idle = [
        path
        for path, folder in inventory.folders.items()
        if folder.empty and (folder.mtime <= policy.cutoff or path in unfinished)
    ]
    folders = _folders_to_prune(inventory, removals, idle)
    return Plan(inventory.store, removals, kept, folders, protection.holds, evictable)


def items(plan: Plan) -> Iterator[Item]:
    """The plan line by line. A file with hard links frees its bytes only when the last goes."""
    links_gone: Counter[tuple[int, int]] = Counter()
    for removal in plan.removals:
        for session in removal.sessions or (None,):
            owner = session.id if session else removal.owner
            for file in session.files if session else removal.files:
                last_link = file.links <= 1
                if not last_link:
                    links_gone[file.device, file.inode] += 1
                    last_link = links_gone[file.device, file.inode] == file.links
                yield item_for(file, plan.store, owner, removal.reason, last_link)
            if session and session.row_bytes is not None and plan.compactions:
                yield Item(plan.store, ROWS, owner, plan.compactions[0].path, 0, removal.reason)
    yield from (each.as_item(plan.store) for each in plan.compactions if each.shrunk)


def evict(plans: Sequence[Plan], inventories: Sequence[Inventory], excess: int) -> list[Plan]:
    """Add evictable files, oldest first across all stores, until `excess` more bytes go."""
    offers = [(removal, index) for index, plan in enumerate(plans) for removal in plan.evictable]
    chosen: list[list[Removal]] = [[] for _ in plans]
    for removal, index in sorted(offers, key=lambda offer: offer[0].files[0].mtime_ns):
        if excess > 0 and removal.files[0].links == 1:
            chosen[index].append(removal)
            excess -= removal.files[0].size
    return [
        replace(
            plan,
            removals=[*plan.removals, *more],
            folders=_folders_to_prune(inventory, more, plan.folders),
        )
        for plan, inventory, more in zip(plans, inventories, chosen, strict=True)
    ]
