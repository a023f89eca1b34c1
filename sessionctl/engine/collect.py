"""Decides what goes and why the rest stays. Pure: the same inputs give the same plan."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.model import (
    HOUR,
    Hold,
    Inventory,
    Item,
    Kept,
    LooseFile,
    Plan,
    Policy,
    Reason,
    Session,
    Step,
)

PINNED = Reason("pinned", "pinned with sessionctl pin")
RECENT = Reason("recent", "active within the maximum age")
COMPRESSED = Reason("compressed", "it was compressed, and summaries cannot be rebuilt")
TOO_LARGE = Reason("too-large", "over the token ceiling")
FORK = Reason("fork", "it is one end of a fork")
ANCESTOR = Reason("ancestor", "a session that stays descends from it")


class Context(Struct, frozen=True):
    """What is known outside the store."""

    pinned: Collection[str] = ()  # ids
    needed: Collection[str] = ()  # keys that archived sessions descend from
    open_files: Collection[tuple[int, int]] = ()  # (device, inode)
    unfinished: Mapping[str, int] = {}  # what an earlier sweep set out to remove: path -> mtime_ns


def is_pinned(session: Session, pinned: Collection[str]) -> bool:
    # A session that could not be read when it was pinned went by its key.
    return session.id in pinned or session.key in pinned


def _own_reason(session: Session, policy: Policy, pinned: Collection[str]) -> Reason | None:
    """The first rule that the session fails by itself."""
    if pinned and is_pinned(session, pinned):
        return PINNED
    if session.in_use or session.exempt:
        return session.in_use or session.exempt
    if session.last_activity > policy.cutoff:
        return RECENT
    if session.problem:
        return Reason("unreadable", str(session.problem))
    if session.compressed:
        return COMPRESSED
    if session.tokens > policy.max_tokens and not session.orphan:
        return TOO_LARGE
    return FORK if session.fork else None


def _hold_on(session: Session, holds: Sequence[Hold]) -> Reason | None:
    for hold in holds:
        if not hold.rows_only or session.row_bytes is not None:
            return Reason(hold.code, hold.message)
    return None


def _descendants_first(
    candidates: Mapping[str, Session], sessions: Iterable[Session], needed: Collection[str]
) -> list[tuple[Session, tuple[str, ...]]]:
    """The candidates whose every descendant goes before them, each with its children's keys.

    That leaves out the ancestors of whatever stays, and any loop.
    """
    children: dict[str, set[str]] = {key: {""} for key in needed}
    for session in sessions:
        for parent in session.needs:
            if parent != session.key:
                children.setdefault(parent, set()).add(session.key)
    waiting = {key: len(keys) for key, keys in children.items()}
    order = [session for key, session in candidates.items() if key not in waiting]
    for session in order:
        for parent in {*session.needs} - {session.key} if session.needs else ():
            waiting[parent] -= 1
            if not waiting[parent] and parent in candidates:
                order.append(candidates[parent])
    return [(session, tuple(children.get(session.key, ()))) for session in order]


def _plan_sessions(
    inventory: Inventory, policy: Policy, context: Context
) -> tuple[list[Step], list[Kept]]:
    kept, candidates = [], {}
    for session in inventory.sessions:
        if why := _own_reason(session, policy, context.pinned):
            kept.append(Kept(session, why))
        else:
            candidates[session.key] = session
    steps, gone = [], set[str]()
    # Holds come last, so that the sessions they keep are exactly those that would go otherwise.
    for session, children in _descendants_first(candidates, inventory.sessions, context.needed):
        del candidates[session.key]
        why = _hold_on(session, inventory.holds)
        if why or not gone.issuperset(children):
            kept.append(Kept(session, why or ANCESTOR))
        else:
            gone.add(session.key)
            reason = "orphan" if session.orphan else "expired"
            steps.append(Step(session.files, reason, session, session.id, children))
    return steps, kept + [Kept(session, ANCESTOR) for session in candidates.values()]


class _ExtraRules:
    """The rules for files outside sessions, once it is known which sessions go."""

    def __init__(self, inventory: Inventory, context: Context, gone: set[str]) -> None:
        self._folders, self._context, self._gone = inventory.folders, context, gone
        self._sessions = {session.key: session for session in inventory.sessions}

    def _step(
        self, loose: LooseFile, reason: str, after: Sequence[str] = (), source: str = ""
    ) -> Step:
        owner, witness = self._sessions.get(loose.owner or ""), self._sessions.get(source)
        relies_on = witness.files if witness else ()
        return Step(
            (loose.file,), reason, None, owner.id if owner else None, tuple(after), relies_on
        )

    def protected(self, loose: LooseFile) -> bool:
        claimants = (self._sessions[key] for key in loose.claimed_by if key in self._sessions)
        return (loose.file.device, loose.file.inode) in self._context.open_files or any(
            is_pinned(session, self._context.pinned) for session in claimants
        )

    def at_any_age(self, loose: LooseFile) -> Step | None:
        if not self._gone.issuperset(loose.claimed_by):
            return None
        # An interrupted sweep may have taken the session and not yet its exports.
        resumed = self._context.unfinished.get(loose.file.path) == loose.file.mtime_ns
        if loose.owner in self._gone or (resumed and self._gone.issuperset(loose.needed_by)):
            return self._step(loose, "with-session" if loose.owner else "resumed", loose.claimed_by)
        return None

    def last_touched(self, loose: LooseFile) -> float:
        folder = self._folders.get(loose.folder or "")
        # Our own unlinks refresh a folder's mtime, so after an interrupted sweep it tells nothing.
        if not folder or loose.folder in self._context.unfinished:
            return loose.newest
        return max(loose.newest, folder.mtime)

    def once_old(self, loose: LooseFile) -> Step | None:
        if self._gone.issuperset(loose.needed_by):
            return self._step(loose, "old-log" if loose.log else "unused", loose.needed_by)
        return self.rebuildable(loose, "rebuildable")

    def rebuildable(self, loose: LooseFile, reason: str) -> Step | None:
        source = next((key for key in loose.copies_in if key not in self._gone), None)
        return self._step(loose, reason, source=source) if source else None

    def under_pressure(self, loose: LooseFile) -> Step | None:
        return self._step(loose, "over-size") if loose.log else self.rebuildable(loose, "over-size")


def _folders_to_prune(
    inventory: Inventory, steps: Iterable[Step], also: Iterable[str]
) -> list[str]:
    touched = {file.path.rpartition(os.sep)[0] for step in steps for file in step.files}
    return sorted(inventory.folders.keys() & {*touched, *also})


def plan(inventory: Inventory, policy: Policy, context: Context) -> Plan:
    steps, kept = _plan_sessions(inventory, policy, context)
    evictable = []
    if inventory.loose_files:
        rules = _ExtraRules(inventory, context, {s.session.key for s in steps if s.session})
        for loose in inventory.loose_files:
            if rules.protected(loose) or (loose.log and not policy.logs):
                continue
            old = rules.last_touched(loose) <= policy.cutoff
            if step := rules.at_any_age(loose) or (rules.once_old(loose) if old else None):
                steps.append(step)
            elif loose.file.mtime <= policy.now - HOUR and (step := rules.under_pressure(loose)):
                evictable.append(step)
    idle = [
        path
        for path, folder in inventory.folders.items()
        if folder.empty and (folder.mtime <= policy.cutoff or path in context.unfinished)
    ]
    folders = _folders_to_prune(inventory, steps, idle)
    return Plan(inventory.store, steps, kept, folders, inventory.holds, evictable)


def items(plan: Plan) -> Iterator[Item]:
    """The plan line by line. A file with hard links frees its bytes only when the last goes."""
    links_gone: Counter[tuple[int, int]] = Counter()
    for step in plan.steps:
        for file in step.files:
            size = file.size
            if file.links > 1:
                links_gone[file.device, file.inode] += 1
                size *= links_gone[file.device, file.inode] == file.links
            yield Item(plan.store, file.kind, step.owner, file.path, size, step.reason)
        if step.session and step.session.row_bytes is not None and plan.compaction:
            yield Item(plan.store, "rows", step.owner, plan.compaction.path, 0, step.reason)
    if plan.compaction and plan.compaction.shrunk:
        yield plan.compaction.as_item(plan.store)


def evict(plans: Sequence[Plan], inventories: Sequence[Inventory], excess: int) -> list[Plan]:
    """Add evictable files, oldest first across all stores, until `excess` more bytes go."""
    offers = [(step, plan.store) for plan in plans for step in plan.evictable]
    chosen: dict[str, list[Step]] = {plan.store: [] for plan in plans}
    for step, store in sorted(offers, key=lambda offer: offer[0].files[0].mtime_ns):
        if excess > 0 and step.files[0].links == 1:
            chosen[store].append(step)
            excess -= step.files[0].size
    return [
        replace(
            plan,
            steps=[*plan.steps, *chosen[plan.store]],
            folders=_folders_to_prune(inventory, chosen[plan.store], plan.folders),
        )
        for plan, inventory in zip(plans, inventories, strict=True)
    ]
