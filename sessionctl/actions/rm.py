"""rm: put sessions aside for a while, or erase every copy that we have."""

import os
from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.archive import pack
from sessionctl.actions.report import Confirm, alone, dry_outcome, failing_alone, skipped, unasked
from sessionctl.actions.search import index
from sessionctl.engine import order, plans
from sessionctl.engine.order import Family
from sessionctl.engine.pack import Repacker
from sessionctl.engine.remove import carry_out
from sessionctl.engine.run import Run, running
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Outcome, Plan, Policy, Problem, Progress, Removal, Session, no_progress
from sessionctl.state import cache, paths, restores
from sessionctl.stores.optional import Trace, TracingSnapshot
from sessionctl.system.files import look
from sessionctl.vault import unpack, writing
from sessionctl.vault.catalog import Archive


class RmReport(Struct, frozen=True):
    removed: Sequence[Session]  # of a dry run, those that would be
    survives: Sequence[Trace]
    outcome: Outcome
    keep_removed: float  # for how long it can be undone, at the least


class _Part(Struct, frozen=True):
    """One home's share."""

    scanned: Scanned
    families: Sequence[Family]  # those that may go, in place or archived
    plan: Plan  # for those in place

    def copies(self, families: Sequence[Family]) -> list[Archive]:
        found = (a for f in families for s in f for a in self.scanned.copies.get(s.key, ()))
        return list({archive.path: archive for archive in found}.values())


def _part(
    scanned: Scanned, chosen: Sequence[Listed], policy: Policy, recent_too: bool, progress: Progress
) -> _Part:
    wanted = [each.session for each in chosen if each.store is scanned.store]
    if not wanted:
        return _Part(scanned, [], Plan(scanned.store.name))
    in_place = scanned.in_place
    aside = {each.session.key for each in scanned.listed if each.removed}
    # A sub-agent that was put aside goes with its parent, but it keeps nothing.
    everyone = {e.session.key: e.session for e in scanned.listed} | in_place
    families = order.families((everyone[s.key] for s in wanted), list(everyone.values()))
    going = {session.key for family in families for session in family}
    present = [s for key, s in everyone.items() if key in going or key not in aside]
    protection = scanned.protection(policy.now, for_good=scanned.copies)
    protection = replace(protection, patience=-inf) if recent_too else protection
    ordered, kept = plans.may_leave(families, present, protection)
    removals = [
        Removal("removed", there, after=tuple(in_place.keys() & after))
        for family, after in ordered
        if (there := tuple(session for session in family if not session.archive))
    ]
    plan = plans.plan_of(removals, kept, scanned, policy, progress)
    return _Part(scanned, [family for family, _ in ordered], plan)


def _survivors(part: _Part, families: Sequence[Family], purge: bool) -> Iterator[Trace]:
    snapshot, sessions = part.scanned.snapshot, [s for family in families for s in family]
    if sessions and isinstance(snapshot, TracingSnapshot):
        yield from snapshot.traces(sessions)
    put_aside = {archive.path for archive in _latest(part, families)}
    for archive in part.copies(families):
        if not archive.file:
            yield Trace(archive.path, "an archive whose volume is not connected")
        elif not purge and archive.head.purpose != "trash" and archive.path not in put_aside:
            yield Trace(archive.path, f"an earlier {archive.head.purpose}, which --purge erases")


def _latest(part: _Part, families: Sequence[Family]) -> list[Archive]:
    """The archives that are all there is of their sessions."""
    alone = {session.archive for family in families for session in family}
    return [archive for archive in part.copies(families) if archive.path in alone]


def _gone(part: _Part, run: Run) -> list[Family]:
    gone = run.gone[part.scanned.store.home]
    return [f for f in part.families if all(s.archive or s.key in gone for s in f)]


def _on_archives(part: _Part, archives: Sequence[Archive], reason: str, outcome: Outcome) -> Plan:
    removals = [Removal(reason, files=a.files, owner=a.head.session.id) for a in archives if a.file]
    outcome.failed += [
        Problem(a.path, "its volume is not connected") for a in archives if not a.file
    ]
    return Plan(part.scanned.store.name, removals)


def _put_aside(part: _Part, run: Run, keep: float) -> Outcome:
    outcome = pack(part.scanned, part.plan, run, paths.archives_dir(), "trash", keep)
    archives = [a for a in _latest(part, _gone(part, run)) if a.head.purpose != "trash"]
    plan = _on_archives(part, archives, "removed", outcome)
    if plan.removals:
        repacker = Repacker(plan.store, os.path.dirname(archives[0].path), "trash", keep)
        outcome.add(carry_out(plan, run, None, repacker))
    return outcome


def _unreadable_copies(workspace: Workspace, part: _Part, gone: Sequence[Family]) -> list[Removal]:
    """A damaged archive still holds text. Its name says whose, unless another id fits it too."""
    ids = {session.id for family in gone for session in family}
    others = {
        writing.name_start(e.session.id) for e in part.scanned.listed if e.session.id not in ids
    }
    starts = tuple({*map(writing.name_start, ids)} - others)
    found = (problem.path for problem in workspace.vault.unreadable(part.scanned.store.name))
    files = (look(path, "archive") for path in found if os.path.basename(path).startswith(starts))
    return [Removal("purged", files=(file,)) for file in files if file]


def _purge(workspace: Workspace, part: _Part, run: Run) -> Outcome:
    name, guard = part.plan.store, part.scanned.snapshot.guard(part.plan.sessions, collecting=False)
    outcome = carry_out(part.plan, run, guard)
    gone = _gone(part, run)
    copies = _on_archives(part, part.copies(gone), "purged", outcome).removals
    outcome.add(carry_out(Plan(name, [*copies, *_unreadable_copies(workspace, part, gone)]), run))
    restores.forget(name, (session for family in gone for session in family))
    for folder in (os.path.join(folder, name) for folder in workspace.vault.folders):
        if os.path.isdir(folder):
            writing.prepare_folder(folder)
    unpack.clear_leftovers()
    cache.erase()
    index.erase(session for family in gone for session in family)
    return outcome


def rm(
    workspace: Workspace,
    selection: Selection,
    *,
    purge: bool = False,
    recent_too: bool = False,
    dry_run: bool = False,
    confirm: Confirm = unasked,
    progress: Progress = no_progress,
) -> RmReport:
    """`recent_too` is the user's word that no agent is in the middle of these sessions."""
    selection.require_condition()
    policy = workspace.policy()
    with alone(dry_run):
        scanned = workspace.scan(policy, progress)
        listed = workspace.listed(scanned, removed=None if purge else False)
        listed += [each for home in scanned for each in home.leftovers if selection.names]
        chosen = selection.apply(listed)
        parts = [_part(home, chosen, policy, recent_too, progress) for home in scanned]
        keeps = [workspace.tidy_rules(part.scanned.store).keep_removed for part in parts]
        shortest = min(
            (keep for keep, p in zip(keeps, parts, strict=True) if p.families), default=0
        )
        outcome = dry_outcome(
            [p.plan for p in parts if dry_run or not p.families],
            skipped(workspace, selection.names),
        )
        removed = [session for part in parts for family in part.families for session in family]
        if dry_run or not removed:
            survives = [trace for p in parts for trace in _survivors(p, p.families, purge)]
            return RmReport(removed, list(dict.fromkeys(survives)), outcome, shortest)
        confirm(removed)
        removed, survives = [], []
        with running(progress) as run:
            for part, keep in zip(parts, keeps, strict=True):
                with failing_alone(outcome, part.scanned.store.home):
                    if part.families:
                        outcome.add(
                            _purge(workspace, part, run) if purge else _put_aside(part, run, keep)
                        )
                gone = _gone(part, run)
                removed += [
                    s for f in gone for s in f if not s.archive or _is_dealt_with(s, part, purge)
                ]
                survives += _survivors(part, gone, purge)
    return RmReport(removed, list(dict.fromkeys(survives)), outcome, shortest)


def _is_dealt_with(session: Session, part: _Part, purge: bool) -> bool:
    latest = part.scanned.copies[session.key][-1]
    was_aside = latest.head.purpose == "trash" and not purge
    return was_aside or bool(latest.file and not os.path.lexists(latest.path))
