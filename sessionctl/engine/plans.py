"""The plans of gc, archive, rm, compress and a backup, for one scanned home."""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from sessionctl.engine import collect, order
from sessionctl.engine.order import Family
from sessionctl.engine.protect import Protection
from sessionctl.engine.workspace import Scanned
from sessionctl.model import Done, Kept, Plan, Policy, Progress, Reason, Removal, Session
from sessionctl.state import unfinished
from sessionctl.stores.optional import CompressingSnapshot, DatabaseSnapshot
from sessionctl.system.files import volume_of
from sessionctl.vault.stamps import Stamps


def _with_forecast(plan: Plan, scanned: Scanned, policy: Policy, *, collecting: bool) -> Plan:
    snapshot, plan = scanned.snapshot, replace(plan, home=scanned.store.home)
    if (collecting or plan.removals) and isinstance(snapshot, DatabaseSnapshot):
        forecast = snapshot.forecast(plan.sessions, policy, collecting=collecting)
        return replace(plan, compactions=forecast)
    return plan


def collecting(scanned: Scanned, policy: Policy) -> Plan:
    inventory = scanned.inventory
    takes_sessions = any(not session.exempt for session in inventory.sessions)
    protection = scanned.protection(policy.now, for_good=() if takes_sessions else None)
    begun = unfinished.load(inventory.store) if inventory.folders else {}
    plan = collect.plan(inventory, policy, protection, begun)
    return _with_forecast(plan, scanned, policy, collecting=True)


def _allowed(
    families: Iterable[Family], objection: Callable[[Session], Reason | None]
) -> tuple[list[Family], list[Kept]]:
    """A sub-agent that has to stay keeps its whole family."""
    allowed, kept = [], []
    for family in families:
        objections = ((session, objection(session)) for session in family)
        if found := next(((session, why) for session, why in objections if why), None):
            session, why = found
            whose = "" if session is family[0] else f"its sub-agent {session.id}: "
            kept.append(Kept(family[0], Reason(why.code, whose + why.detail)))
        else:
            allowed.append(family)
    return allowed, kept


def _by_size(families: Iterable[Family], folder: str) -> list[Family]:
    """The largest first keeps every core busy. On a tight disk the small ones make the room."""
    sized = [(sum(session.size for session in family), family) for family in families]
    roomy = bool(sized) and sum(size for size, _ in sized) < volume_of(folder)[2]
    return [family for _, family in sorted(sized, key=lambda pair: pair[0], reverse=roomy)]


def _with_related(
    removals: Sequence[Removal], scanned: Scanned, progress: Progress, collected: Plan | None
) -> list[Removal]:
    sessions = [session for removal in removals for session in removal.sessions]
    related = dict(scanned.snapshot.related_files(sessions, progress)) if sessions else {}
    if collected and (going := {file for each in collected.removals for file in each.files}):
        for key, found in related.items():
            related[key] = replace(found, files=tuple(f for f in found.files if f not in going))
    return [replace(r, related=tuple(related[s.key] for s in r.sessions)) for r in removals]


def leaving(
    scanned: Scanned,
    wanted: Iterable[Session],
    reason: str,
    policy: Policy,
    destination: str,
    progress: Progress,
    *,
    collected: Plan | None = None,
) -> Plan:
    """For an archive. `collected` is gc's plan, if that is carried out first."""
    protection, everyone = scanned.protection(policy.now), scanned.inventory.sessions
    families = _by_size(order.families(wanted, everyone), destination)
    before = [(session,) for session in collected.sessions] if collected else []
    ordered, kept = may_leave(families, everyone, protection, before)
    removals = [Removal(reason, family, after=after) for family, after in ordered]
    return plan_of(removals, kept, scanned, policy, progress, collected)


def may_leave(
    families: Iterable[Family],
    everyone: Sequence[Session],
    protection: Protection,
    before: Sequence[Family] = (),
) -> tuple[list[tuple[Family, tuple[str, ...]]], list[Kept]]:
    """Those that may, each with the keys that must go first. `before` go in an earlier plan."""
    allowed, kept = _allowed(families, lambda s: s.unarchivable or protection.against_moving(s))
    ordered, blocked = order.dependants_first([*before, *allowed], everyone, protection.needed)
    earlier = {family[0].key for family in before}
    kept += order.kept_as_needed((f for f in blocked if f[0].key not in earlier), everyone)
    return [pair for pair in ordered if pair[0][0].key not in earlier], kept


def plan_of(
    removals: Sequence[Removal],
    kept: Sequence[Kept],
    scanned: Scanned,
    policy: Policy,
    progress: Progress,
    collected: Plan | None = None,
) -> Plan:
    """With the files and rows that go with these sessions."""
    removals = _with_related(removals, scanned, progress, collected)
    plan = Plan(scanned.store.name, removals, kept, holds=scanned.inventory.holds)
    return _with_forecast(plan, scanned, policy, collecting=False)


def current_copies(
    scanned: Scanned, families: Iterable[Family], folder: str | None = None
) -> tuple[list[Done], list[Family]]:
    """The families whose latest copy, in this folder, is up to date; and the others."""
    stamps, current, changed = Stamps(scanned.store.name), [], []
    for family in families:
        copies = scanned.copies.get(family[0].key, ())
        there = [a for a in copies if a.file and (not folder or a.path.startswith(folder))]
        if there and stamps.is_current(there[-1], family):
            current.append(Done(Removal("backup", family), path=there[-1].path))
        else:
            changed.append(family)
    return current, changed


def backing_up(
    scanned: Scanned,
    families: Iterable[Family],
    now: float,
    destination: str,
    progress: Progress,
    *,
    even_live: bool,
    collected: Plan | None = None,
) -> Plan:
    """A copy takes nothing away, so pins, needs and holds do not stand in its way."""
    protection = scanned.protection(now)
    allowed, kept = _allowed(
        families, lambda s: s.unarchivable or (None if even_live else protection.activity(s))
    )
    removals = [Removal("backup", family) for family in _by_size(allowed, destination)]
    removals = _with_related(removals, scanned, progress, collected)
    return Plan(scanned.store.name, removals, kept, home=scanned.store.home)


def copying_archives(scanned: Scanned, wanted: Iterable[Session], folder: str) -> Plan:
    """For sessions that are in archives alone, and whose latest is not in this folder yet."""
    removals, kept = [], []
    archived = (scanned.copies[session.key][-1] for session in wanted if session.archive)
    for latest in {archive.path: archive for archive in archived}.values():
        family = tuple(map(latest.session, latest.head.sessions))
        there = (a for a in scanned.copies[family[0].key] if a.file and a.path.startswith(folder))
        if any(archive.version >= latest.version for archive in there):
            continue
        if latest.file:
            removals.append(Removal("backup", family))
        else:
            kept.append(Kept(family[0], Reason("away", f"{latest.path} is out of reach")))
    return Plan(scanned.store.name, removals, kept, home=scanned.store.home)


def in_place(
    scanned: Scanned, sessions: Iterable[Session], reason: str, now: float, *, pins: bool = True
) -> Plan:
    """For sessions that stay while these files of theirs change form."""
    protection = scanned.protection(now)
    objection = protection.against_moving if pins else protection.activity
    allowed, kept = _allowed(((replace(s, row_bytes=None),) for s in sessions), objection)
    removals = [Removal(reason, family) for family in _by_size(allowed, scanned.store.home)]
    return Plan(scanned.store.name, removals, kept, home=scanned.store.home)


def compressing(
    scanned: Scanned, wanted: Iterable[Session], now: float, leaving: Collection[str] = ()
) -> Plan:
    """A session that is compressed already is in neither the removals nor the kept."""
    snapshot, plain, kept = scanned.snapshot, [], []
    cannot = Reason("unsupported", f"{scanned.store.title} cannot read compressed sessions")
    can = snapshot if isinstance(snapshot, CompressingSnapshot) else None
    for session in (session for session in wanted if session.key not in leaving):
        files = can.compressible(session) if can else cannot
        if isinstance(files, Reason):
            kept.append(Kept(session, files))
        elif files:
            plain.append(replace(session, files=tuple(files)))
    plan = in_place(scanned, plain, "compressed", now)
    return replace(plan, kept=[*kept, *plan.kept])
