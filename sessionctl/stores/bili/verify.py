"""`doctor --verify`: every stored text, blob and export against its hash."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from sessionctl.model import Finding, Inventory, LooseFile, Progress
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.model.units import counted, ranges
from sessionctl.stores.bili import content, retrieve
from sessionctl.stores.bili.db import index, stored
from sessionctl.stores.bili.reader import reading
from sessionctl.stores.bili.scan import Scan
from sessionctl.system.database import select
from sessionctl.system.files import digest_of
from sessionctl.system.shell import operand


def _damage(message: str) -> Finding:
    """No command can mend it."""
    return Finding("hash-mismatch", "error", f"{message}; only a backup can put that right", "")


def _altered(where: str, store: content.ContentStore | None) -> Iterator[Finding]:
    if store and (refs := content.facts_of(store).altered):
        message = f"{where}: the stored text of {ranges(refs)} does not match its hash"
        yield _damage(message)


def _files(scan: Scan, progress: Progress) -> Iterator[Finding]:
    """Read afresh: the cache cannot know of damage that left a file's times alone."""
    for done, (_, file) in enumerate(scan.tree.companions):
        progress("Verifying stores", done, len(scan.tree.companions))
        with suppress(OSError, DamagedError):  # the scan has reported it
            yield from _altered(file.path, content.read(file.path, scan.key))
    for parts in scan.parts.values():
        for file, facts in parts.copies:
            if facts.inline_store and facts.inline_store.altered:
                message = f"{file.path}: a text in its inline store does not match its hash"
                yield _damage(message)


def _database(scan: Scan, path: str, progress: Progress) -> Iterator[Finding]:
    with index.reading(path) as schema:
        for row in filter(None, (parts.row for parts in scan.parts.values())):
            store = stored.read_store(schema, row.id)
            yield from _altered(f"{path}, session {row.id}", store)
        if not schema.has("content"):
            return
        following = "SELECT rowid, hash, CAST(bytes AS BLOB) FROM content WHERE rowid > ? LIMIT 1"
        last = schema.db.execute("SELECT max(rowid) FROM content").get
        rowid, wrong = 0, 0
        while found := list(select(schema.db, following, (rowid,))):
            rowid, digest, data = found[0]
            wrong += hashlib.sha256(data or b"").hexdigest() != digest
            progress("Verifying blobs", rowid, last)
    if wrong:
        message = f"{path}: the bytes of {counted(wrong, 'blob')} do not match their hash"
        yield _damage(message)


def _exports(scan: Scan, inventory: Inventory) -> Iterator[Finding]:
    sessions = {session.key: session for session in inventory.sessions}
    by_owner: dict[str, list[LooseFile]] = {}
    for loose in inventory.loose_files:
        if loose.file.kind == "export" and loose.owner and len(loose.claimed_by) == 1:
            by_owner.setdefault(loose.owner, []).append(loose)
    for key, loose_files in by_owner.items():
        with (
            suppress(SessionctlError),
            reading(sessions[key], scan.roots.database, scan.key) as read,
        ):
            for loose in loose_files:
                path, ref = loose.file.path, retrieve.ref_of(loose.file)
                try:
                    if hashlib.sha256(read.ref_text(ref).data).hexdigest() != digest_of(path):
                        fix = f"sessionctl export {operand(sessions[key].id)} {ref}"
                        message = f"{path} differs from the stored text; the fix sets it aside"
                        yield Finding("export-mismatch", "error", message, fix)
                except SessionctlError:
                    message = f"{path} is in no store, so gc keeps it for as long as its session"
                    yield Finding("export-only-copy", "info", message, "")


def check_hashes(scan: Scan, inventory: Inventory, progress: Progress) -> Iterator[Finding]:
    yield from _files(scan, progress)
    if scan.index:
        try:
            yield from _database(scan, scan.roots.database, progress)
        except DamagedError as error:
            message = f"{scan.roots.database}: {error}"
            yield _damage(message)
    yield from _exports(scan, inventory)
