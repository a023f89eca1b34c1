"""What each removal of a plan would free, once the copy written for it is taken off."""

import os
from collections.abc import Sequence
from contextlib import suppress

from sessionctl.engine.plans import current_copies
from sessionctl.engine.workspace import Scanned
from sessionctl.model import File, Plan, Removal, Session
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.optional import RowSnapshot
from sessionctl.system.files import look
from sessionctl.vault.estimate import packed_share
from sessionctl.vault.unpack import scratch_folder

# A manifest, packed: its facts, and a name and a hash for each file.
_PER_ARCHIVE, _PER_FILE = 400, 100
_ROW_SAMPLES, _ROW_SAMPLE_BYTES = 3, 4 << 20


def _files(removal: Removal) -> list[File]:
    files = [file for session in removal.sessions for file in session.files]
    related = [file for each in removal.related for file in each.files]
    return list(dict.fromkeys([*related, *files])) if related else files


def _share_of_rows(scanned: Scanned, sessions: Sequence[Session]) -> float:
    """Rows cannot be sampled where they lie, so those of a few sessions are copied out."""
    if not isinstance(snapshot := scanned.snapshot, RowSnapshot):
        return 1.0
    by_size = sorted((s for s in sessions if s.row_bytes), key=lambda s: s.row_bytes or 0)
    small = [s for s in by_size if (s.row_bytes or 0) <= _ROW_SAMPLE_BYTES] or by_size[:1]
    packed, plain = 0.0, 0
    for session in small[-_ROW_SAMPLES:]:
        with suppress(OSError, SessionctlError), scratch_folder(session.size) as folder:
            snapshot.copy_rows(session, folder)
            files = [
                file for name in os.listdir(folder) if (file := look(f"{folder}{os.sep}{name}"))
            ]
            packed += packed_share([files]) * sum(file.size for file in files)
            plain += session.row_bytes or 0
    return packed / plain if plain else 1.0


def gains(plan: Plan, scanned: Scanned, action: str) -> list[int]:
    """One figure for each removal. `action` is archive, compress or backup, which only costs."""
    files = [_files(removal) for removal in plan.removals]
    folder = os.path.join(scanned.vault.configured, scanned.store.name, "")
    copied = current_copies(scanned, (removal.sessions for removal in plan.removals), folder)[0]
    reused = {done.removal.sessions[0].key for done in copied if action == "archive"}
    fresh = [
        f for f, r in zip(files, plan.removals, strict=True) if r.sessions[0].key not in reused
    ]
    share, row_share = packed_share(fresh), _share_of_rows(scanned, plan.sessions)
    all_rows = sum(session.row_bytes or 0 for session in plan.sessions)
    shrunk = sum(min(each.shrunk, each.freed_inside) for each in plan.compactions)
    found = []
    for removal, own in zip(plan.removals, files, strict=True):
        key, size = removal.sessions[0].key, sum(file.size for file in own)
        rows = sum(session.row_bytes or 0 for session in removal.sessions)
        on_disk = sum(min(file.size, file.allocated) for file in own if file.links == 1)
        gain = 0.0 if action == "backup" else on_disk + shrunk * rows / max(all_rows, 1)
        if action == "compress":
            gain -= size * share
        elif key not in reused:
            gain -= size * share + rows * row_share + _PER_ARCHIVE + _PER_FILE * len(own)
            earlier = [a for a in scanned.copies.get(key, ()) if a.path.startswith(folder)][-1:]
            gain += sum(a.file.size for a in earlier if a.file and a.head.purpose != "trash")
        found.append(round(gain))
    return found
