"""tidy's plan, and what each of its steps is expected to free."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.compress import idle
from sessionctl.actions.report import in_home
from sessionctl.engine import collect, order, plans
from sessionctl.engine.estimate import gains
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import (
    Item,
    Kept,
    Plan,
    Policy,
    Progress,
    Removal,
    Session,
)
from sessionctl.state.settings import TidyRules
from sessionctl.stores.optional import CompressingSnapshot

ACTIONS = ("collect", "archive", "compress", "backup", "expire")


class Change(Struct, frozen=True, gc=False):
    """What one step does to one session, or with no session to a store's other files."""

    store: str
    session: str | None
    action: str
    bytes: int  # freed; below zero for a backup


class Step(Struct, frozen=True):
    action: str
    scanned: Scanned
    plan: Plan


def total(changes: Sequence[Change]) -> int:
    return max(sum(change.bytes for change in changes), 0)


def policy_of(plain: Policy) -> Policy:
    return replace(plain, logs=True, vacuum=True, tidying=True)


def is_at_risk(scanned: Scanned, session: Session, policy: Policy) -> bool:
    """Its program deletes old sessions by itself, or would if a project's settings said so."""
    has_transcript = any(file.kind == "transcript" for file in session.files)
    return has_transcript and bool(scanned.store.retention(session, "transcript", policy))


class Planner:
    """For one home. Each step plans on what those before it leave."""

    def __init__(
        self,
        workspace: Workspace,
        scanned: Scanned,
        rules: TidyRules,
        policy: Policy,
        progress: Progress,
    ) -> None:
        self._scanned, self._rules, self._policy, self._progress = scanned, rules, policy, progress
        self._destination = workspace.settings.archive_to.value

    def archive(self, collected: Plan) -> Plan:
        scanned, now, age = self._scanned, self._policy.now, self._rules.archive_after
        going = {session.key for session in collected.sessions}
        wanted = in_home(scanned, idle(scanned, age, now))
        wanted += [
            s for s in scanned.inventory.sessions if s.orphan and s.last_activity <= now - age
        ]
        if age < inf:
            wanted += [
                kept.session for kept in collected.kept if kept.why == collect.STORED_RESULTS
            ]
        # A sub-agent waits for its parent.
        wanted = [s for s in wanted if s.key not in going and s.helper_of not in scanned.in_place]
        return plans.leaving(
            scanned,
            wanted,
            "archived",
            self._policy,
            self._destination,
            self._progress,
            collected=collected,
        )

    def compress(self, leaving: set[str]) -> Plan:
        scanned, now = self._scanned, self._policy.now
        able = isinstance(scanned.snapshot, CompressingSnapshot)
        wanted = in_home(scanned, idle(scanned, self._rules.compress_after, now)) if able else []
        return plans.compressing(scanned, wanted, now, leaving)

    def backup(self, leaving: set[str], collected: Plan | None) -> Plan:
        scanned, which = self._scanned, self._rules.backup
        staying = [s for s in scanned.inventory.sessions if s.key not in leaving and not s.orphan]
        if which != "all":
            staying = [
                s for s in staying if which != "none" and is_at_risk(scanned, s, self._policy)
            ]
        changed = (
            plans.current_copies(scanned, order.families(staying, staying))[1] if staying else []
        )
        return plans.backing_up(
            scanned,
            changed,
            self._policy.now,
            self._destination,
            self._progress,
            even_live=True,
            collected=collected,
        )

    def expire(self) -> Plan:
        scanned, cutoff = self._scanned, self._policy.now - self._rules.keep_removed
        archives = {a.path: a for copies in scanned.copies.values() for a in copies}.values()
        due = [a for a in archives if a.head.purpose == "trash" and a.head.created_at <= cutoff]
        removals, kept = [], []
        if due := [archive for archive in due if archive.file]:
            protection = scanned.protection(self._policy.now)
            needed = {key for e in scanned.listed if not e.removed for key in e.session.needs}
            needed -= {each.session.key for each in scanned.listed if not each.removed}
        for archive in due:
            sessions = [archive.session(about) for about in archive.head.sessions]
            why = next(filter(None, map(protection.claim, sessions)), None)
            if why or not needed.isdisjoint(session.key for session in sessions):
                kept.append(Kept(sessions[0], why or order.NEEDED[False]))
            else:
                removals.append(Removal("expired-trash", files=archive.files, owner=sessions[0].id))
        return Plan(scanned.store.name, removals, kept)

    def steps(self) -> list[Step]:
        collected = plans.collecting(self._scanned, self._policy)
        archived = self.archive(collected)
        leaving = {session.key for plan in (collected, archived) for session in plan.sessions}
        found = (
            collected,
            archived,
            self.compress(leaving),
            self.backup(leaving, collected),
            self.expire(),
        )
        return [Step(action, self._scanned, p) for action, p in zip(ACTIONS, found, strict=True)]


def plan(
    workspace: Workspace,
    scanned: Sequence[Scanned],
    policy: Policy,
    flags: Mapping[str, str | None],
    progress: Progress,
) -> list[Step]:
    """Every store's collecting comes first, then the smallest archive: a full disk needs that."""
    _ = workspace.pins  # a fault in them is every store's, and is said once
    steps: list[Step] = []
    for home in scanned:
        rules = workspace.tidy_rules(home.store, flags)
        planner = Planner(workspace, home, rules, policy, progress)
        steps += workspace.trying(home.store.name, planner.steps) or ()

    def turn(step: Step) -> tuple[int, int]:
        smallest = (
            step.plan.removals[0].size if step.action == "archive" and step.plan.removals else 0
        )
        return ACTIONS.index(step.action), smallest

    return sorted(steps, key=turn)


def by_owner(step: Step, items: Sequence[Item]) -> list[Change]:
    freed = Counter[str | None]()
    for item in items:
        freed[item.session] += item.bytes
    return [Change(step.plan.store, owner, step.action, size) for owner, size in freed.items()]


def expected(step: Step) -> list[Change]:
    if step.action in ("collect", "expire") or not step.plan.removals:
        return by_owner(step, list(collect.items(step.plan)))
    pairs = zip(step.plan.removals, gains(step.plan, step.scanned, step.action), strict=True)
    return [Change(step.plan.store, r.sessions[0].id, step.action, size) for r, size in pairs]
