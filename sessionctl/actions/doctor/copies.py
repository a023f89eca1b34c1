"""Findings about archives and backups."""

import os
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from sessionctl.actions.tidy.planning import is_at_risk
from sessionctl.engine import order, plans
from sessionctl.engine.order import Family
from sessionctl.engine.workspace import Scanned
from sessionctl.model import DAY, Finding, Policy, Problem, Progress
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.model.units import counted, iso, size_text
from sessionctl.system.shell import in_turn, operand, quote
from sessionctl.vault import container
from sessionctl.vault.catalog import Archive

#: How far ahead doctor warns of an agent's own sweep.
NOTICE = 7 * DAY
_NAMED = 5


def unprotected(scanned: Scanned, policy: Policy) -> list[Family]:
    """Those that their program deletes by itself, and that no copy holds as they are now."""
    sessions = [s for s in scanned.inventory.sessions if is_at_risk(scanned, s, policy)]
    return plans.current_copies(scanned, order.families(sessions, sessions))[1] if sessions else []


def deletions(
    scanned: Scanned, exposed: Sequence[Family], expiring: Mapping[str, float], now: float
) -> Iterator[Finding]:
    """The fix is a backup, since a project's or a managed setting can turn a sweep back on."""
    if not exposed:
        return
    store, protection = scanned.store, scanned.protection(now)
    copy = f"sessionctl archive --store {store.name} --older-than 1h --copy --yes"
    whole = [family for family in exposed if not any(s.unarchivable for s in family)]
    idle = {s.key for family in whole if not any(map(protection.activity, family)) for s in family}
    due = {s.key: expiring.get(s.key, inf) for family in whole for s in family}
    if soon := {key: when for key, when in due.items() if when <= now + NOTICE}:
        # Only tidy backs up a session that is in use.
        even_live = f"sessionctl tidy --store {store.name} --archive-after never --backup at-risk"
        message = f"{store.title} will itself delete {_forecast([*soon.values()], now)}"
        fix = copy if idle.issuperset(soon) else even_live
        yield Finding("agent-will-delete", "warning", message, fix)
    if idle:
        message = (
            f"{store.title} deletes old sessions by itself, and there is no current backup of "
            f"{counted(len(idle), 'session')}"
        )
        yield Finding("unprotected", "info", message, copy)


def _forecast(times: Sequence[float], now: float) -> str:
    sessions, overdue = counted(len(times), "session"), sum(when <= now for when in times)
    if overdue == len(times):
        return f"{sessions} at its next start"
    first = f"{overdue:,} at its next start" if overdue else f"from {iso(min(times))[:10]} on"
    return f"{sessions} within 7 days, {first}"


def shrunken(scanned: Scanned) -> Iterator[Finding]:
    """An agent that finds a transcript gone or damaged starts it again with only the tail."""
    found = []
    for session in scanned.inventory.sessions:
        copies = [
            a for a in scanned.copies.get(session.key, ()) if a.file and a.head.purpose != "trash"
        ]
        files = [file for file in session.files if file.kind == "transcript"] if copies else []
        if files and not any(file.path.endswith(".zst") for file in files):
            fullest = max(copies, key=lambda archive: archive.transcript_sizes.get(session.key, 0))
            size, was = (
                sum(file.size for file in files),
                fullest.transcript_sizes.get(session.key, 0),
            )
            moved = scanned.restores.get(session.key)
            if size < was and not (moved and moved.project):
                found.append((session, size, was, fullest))
    for session, size, was, fullest in found[:_NAMED]:
        message = (
            f"the transcript of session {session.id} has {size_text(size)}, and its backup "
            f"{size_text(was)}. Once it has been idle for an hour, the fix archives the short one "
            "and brings the long one back"
        )
        fix = in_turn(
            f"sessionctl archive {operand(session.id)}", f"sessionctl restore {quote(fullest.path)}"
        )
        yield Finding("shorter-than-backup", "warning", message, fix)


def archives(found: Sequence[Archive], verify: bool, progress: Progress) -> Iterator[Finding]:
    missing = [archive for archive in found if not archive.file]
    for folder in dict.fromkeys(os.path.dirname(archive.path) for archive in missing):
        there = [archive for archive in missing if os.path.dirname(archive.path) == folder]
        message = f"the archive of session {there[0].head.session.id} is not at {there[0].path}"
        message += f", and {len(there) - 1:,} more are missing there" * (len(there) > 1)
        pointers = os.path.dirname(there[0].files[0].path)
        fix = f"Connect its volume. If it is gone for good, remove its .pointer file in {pointers}."
        yield Finding("archive-missing", "warning", message, fix)
    for done, archive in enumerate(found if verify else ()):
        progress("Verifying archives", done, len(found))
        try:
            if archive.file:
                container.verify(archive.path)
        except (OSError, DamagedError) as error:
            yield from damaged([Problem(archive.path, cause_of(error))])


def damaged(problems: Sequence[Problem]) -> Iterator[Finding]:
    for problem in problems:
        fix = "Put it back from a backup, or move it to a folder of your own."
        yield Finding("archive-damaged", "error", str(problem), fix)
