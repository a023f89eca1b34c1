"""show: one session, with its files, all its copies, and why gc keeps it."""

from typing import Any

from sessionctl.actions.list import summary_of
from sessionctl.engine import plans
from sessionctl.engine.protect import is_pinned
from sessionctl.engine.sessions import needed_by, readable, resolve
from sessionctl.engine.workspace import Workspace
from sessionctl.model import PRIMARY_KINDS, ROWS, Progress, Reason, no_progress
from sessionctl.model.units import iso
from sessionctl.stores.optional import DetailedSnapshot
from sessionctl.vault.catalog import Archive

_ARCHIVED = Reason("archived", "it is in an archive; sessionctl restore brings it back")


def _copy(archive: Archive) -> dict[str, Any]:
    head = archive.head
    return {
        "path": archive.path,
        "purpose": head.purpose,
        "bytes": archive.file.size if archive.file else None,
        "created": iso(head.created_at),
        "expires": head.expires_at and iso(head.expires_at),
        "home": head.home,
    }


def show(workspace: Workspace, name: str, progress: Progress = no_progress) -> dict[str, Any]:
    """As `--json` prints it."""
    policy = workspace.policy()
    scanned = workspace.scan(policy, progress)
    listed = workspace.listed(scanned, removed=None)
    chosen = resolve(name, listed)
    home, session = next(each for each in scanned if each.store is chosen.store), chosen.session
    kept = (k.why for k in plans.collecting(home, policy).kept if k.session.key == session.key)
    why = _ARCHIVED if session.archive else next(kept, None)
    files = [
        *session.files,
        *(f.file for f in home.inventory.loose_files if f.owner == session.key),
    ]
    sizes = [(file.path, file.kind, file.size) for file in files]
    if session.archive:
        packed = chosen.archives[-1].manifest().files_of(session.key)
        sizes = [(each.member, each.kind, each.size) for each in packed]
    details = {}
    if isinstance(home.snapshot, DetailedSnapshot) and not (
        session.archive and not chosen.archives[-1].file
    ):
        with readable(session, {*PRIMARY_KINDS, "companion", ROWS}) as opened:
            details = dict(home.snapshot.details(opened))
    return summary_of(session) | {
        "label": session.label,
        "home": chosen.store.home,
        "pinned": is_pinned(session, home.protection(policy.now).pinned),
        "inPlace": not session.archive,
        "removed": chosen.removed,
        "kept": why and {"reason": why.code, "detail": why.detail},
        "files": [{"path": path, "kind": kind, "bytes": size} for path, kind, size in sizes],
        "needs": [needed.session.id for needed in needed_by(chosen, listed)],
        "archives": [archive.path for archive in chosen.archives],
        "copies": list(map(_copy, chosen.archives)),
        **details,
    }
