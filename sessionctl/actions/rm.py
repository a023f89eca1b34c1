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
from sessionctl.engine.protect import Protection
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


class _Part:
    """One home's share: the sessions that may go, in place or archived, and their copies."""

    def __init__(self, workspace: Workspace, scanned: Scanned, purge: bool) -> None:
        self._workspace, self._scanned, self._purge = workspace, scanned, purge
        self._name, self.home = scanned.store.name, scanned.store.home
        self._folders = [os.path.join(folder, self._name) for folder in scanned.vault.folders]
        self.keep = workspace.tidy_rules(scanned.store).keep_removed
        self._ordered: list[tuple[Family, tuple[str, ...]]] = []
        self.plan = Plan(self._name)  # for those in place

    @property
    def sessions(self) -> list[Session]:
        return [session for family, _ in self._ordered for session in family]

    def _copies(self, sessions: Sequence[Session]) -> list[Archive]:
        found = (a for session in sessions for a in self._scanned.copies.get(session.key, ()))
        return list({archive.path: archive for archive in found}.values())

    def _damaged(self, sessions: Sequence[Session]) -> list[str]:
        """Copies that cannot be read. A name says whose, unless another id fits it too."""
        ids = {session.id for session in sessions}
        others = (each.session.id for each in self._scanned.listed if each.session.id not in ids)
        starts = tuple({*map(writing.name_start, ids)} - {*map(writing.name_start, others)})
        found = (problem.path for problem in self._scanned.vault.unreadable(self._name))
        return [path for path in found if os.path.basename(path).startswith(starts)]

    def _protection(self, going: Sequence[Session], now: float) -> Protection:
        scanned, keys = self._scanned, {session.key for session in going}
        protection = scanned.protection(now, for_good=scanned.copies)
        if len(self._damaged(going)) == len(scanned.vault.unreadable(self._name)):
            protection = replace(protection, holds=scanned.inventory.holds)
        # An archive goes as a whole, so a sub-agent cannot leave its parent's.
        shared = (a for a in self._copies(going) if a.head.session.key not in keys)
        bound = [key for archive in shared for key in archive.sizes]
        return replace(protection, needed={*protection.needed, *bound})

    def choose(
        self, chosen: Sequence[Listed], policy: Policy, recent_too: bool, progress: Progress
    ) -> None:
        scanned = self._scanned
        if not (wanted := [each.session.key for each in chosen if each.store is scanned.store]):
            return
        everyone = {each.session.key: each.session for each in scanned.listed} | scanned.in_place
        families = order.families(map(everyone.__getitem__, wanted), list(everyone.values()))
        going = [session for family in families for session in family]
        # What was put aside earlier goes with its parent, but it keeps nothing.
        aside = {e.session.key for e in scanned.listed if e.removed} - {s.key for s in going}
        present = [session for key, session in everyone.items() if key not in aside]
        protection = self._protection(going, policy.now)
        protection = replace(protection, patience=-inf) if recent_too else protection
        self._ordered, kept = plans.may_leave(families, present, protection)
        removals = [
            Removal("removed", there, after=tuple(scanned.in_place.keys() & after))
            for family, after in self._ordered
            if (there := tuple(session for session in family if not session.archive))
        ]
        self.plan = plans.plan_of(removals, kept, scanned, policy, progress)

    def _cleared(self, run: Run) -> list[Session]:
        """Those of which nothing is in place any more, nor of any session that needs them."""
        gone, found = set(run.gone[self.home]), list[Session]()
        for family, after in self._ordered:
            if gone.issuperset(after) and all(s.archive or s.key in gone for s in family):
                gone.update(session.key for session in family)
                found += family
        return found

    def _standing_in(self, sessions: Sequence[Session]) -> list[Archive]:
        """The archives that are these sessions now. Of equal ones, ours before the user's own."""
        keys, found = {session.key for session in sessions}, list[Archive]()
        for each in self._scanned.listed:
            if each.session.key in keys and each.session.archive and not each.removed:
                latest = each.archives[-1]
                equal = (a for a in each.archives if a.file and a.version == latest.version)
                found += [a for a in equal if os.path.dirname(a.path) in self._folders] or [latest]
        return list({archive.path: archive for archive in found}.values())

    def _removals(self, archives: Sequence[Archive], outcome: Outcome) -> list[Removal]:
        away = (archive.path for archive in archives if not archive.file)
        outcome.failed += [Problem(path, "its volume is not connected") for path in away]
        reason = "purged" if self._purge else "removed"
        return [Removal(reason, files=a.files, owner=a.head.session.id) for a in archives if a.file]

    def _put_aside(self, run: Run, outcome: Outcome) -> None:
        folder = self._workspace.destination(paths.archives_dir())
        outcome.add(pack(self._scanned, self.plan, run, folder, "trash", self.keep))
        if removals := self._removals(self._standing_in(self._cleared(run)), outcome):
            repacker = Repacker(self._name, os.path.join(folder, self._name), "trash", self.keep)
            outcome.add(carry_out(Plan(self._name, removals), run, None, repacker))

    def _erase(self, run: Run, outcome: Outcome) -> None:
        guard = self._scanned.snapshot.guard(self.plan.sessions, collecting=False)
        outcome.add(carry_out(self.plan, run, guard))
        cleared = self._cleared(run)
        damaged = filter(None, (look(path, "archive") for path in self._damaged(cleared)))
        removals = self._removals(self._copies(cleared), outcome)
        removals += [Removal("purged", files=(file,)) for file in damaged]
        outcome.add(carry_out(Plan(self._name, removals), run))
        restores.forget(self._name, cleared)
        for folder in filter(os.path.isdir, self._folders):
            writing.prepare_folder(folder)
        unpack.clear_leftovers()
        cache.erase()
        index.erase(cleared)

    def carry_out(self, run: Run, outcome: Outcome) -> tuple[list[Session], list[Trace]]:
        """The sessions that went, and where their text may survive."""
        own = Outcome()
        with failing_alone(own, self.home):
            (self._erase if self._purge else self._put_aside)(run, own)
        outcome.add(own)
        cleared, went = self._cleared(run), {item.path for item in own.items}
        stuck = (archive for archive in self._standing_in(cleared) if archive.path not in went)
        staying = {key for archive in stuck for key in archive.sizes}
        left = (path for done in own.done for path in done.left if os.path.lexists(path))
        traces = self._traces(cleared, [a for a in self._copies(cleared) if a.path not in went])
        shared = [Trace(path, "a file that another session uses too") for path in left]
        return [s for s in cleared if s.key not in staying], [*traces, *shared]

    def forecast(self) -> Iterator[Trace]:
        """Whether one of our own copies holds more than the session is not known before packing."""
        taken = {archive.path for archive in self._standing_in(self.sessions)}

        def goes(path: str) -> bool:
            return self._purge or path in taken or os.path.dirname(path) in self._folders

        copies = [a for a in self._copies(self.sessions) if not (a.file and goes(a.path))]
        return self._traces(self.sessions, copies)

    def _traces(self, sessions: Sequence[Session], copies: Sequence[Archive]) -> Iterator[Trace]:
        if sessions and isinstance(snapshot := self._scanned.snapshot, TracingSnapshot):
            yield from snapshot.traces(sessions)
        for archive in copies:
            if not archive.file:
                yield Trace(archive.path, "an archive whose volume is not connected")
            elif self._purge:
                yield Trace(archive.path, "an archive that could not be erased")
            elif archive.head.purpose != "trash":
                yield Trace(archive.path, f"another {archive.head.purpose}, which --purge erases")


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
        chosen, parts = selection.apply(listed), [_Part(workspace, s, purge) for s in scanned]
        for part in parts:
            part.choose(chosen, policy, recent_too, progress)
        busy = [part for part in parts if part.sessions]
        idle = [part.plan for part in parts if dry_run or part not in busy]
        outcome = dry_outcome(idle, skipped(workspace, selection.names))
        removed = [session for part in busy for session in part.sessions]
        if dry_run or not removed:
            survives = [trace for part in busy for trace in part.forecast()]
        else:
            confirm(removed)
            with running(progress) as run:
                results = [part.carry_out(run, outcome) for part in busy]
            removed = [session for sessions, _ in results for session in sessions]
            survives = [trace for _, traces in results for trace in traces]
    shortest = min((part.keep for part in busy), default=0)
    return RmReport(removed, list(dict.fromkeys(survives)), outcome, shortest)
