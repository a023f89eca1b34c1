"""Where a session's text may outlive the session."""

import os
import re
from collections.abc import Iterator, Sequence

from sessionctl.model import File, Inventory, Session
from sessionctl.stores.bili import places, usage
from sessionctl.stores.bili.scan import Scan
from sessionctl.stores.optional import Trace

# Of files that do not say whose text they hold, a folder's worth makes one trace.
_ANONYMOUS = {
    "backup": "the proxy's own backups and archives",
    "flat-export": "old exports, which do not say whose they are",
    "log": "the proxy's log, which can name sessions",
}
_UNSAFE = re.compile(r"[^A-Za-z0-9._-]")


def _in_dump_names(session_id: str) -> set[str]:
    """Builds differ in what they replace, which is each UTF-16 unit."""
    safe = _UNSAFE.sub(lambda unsafe: "__" if unsafe[0] > "\uffff" else "_", session_id)
    return {f"-{spelling}" for spelling in (session_id, safe, safe.replace(".", "_"))}


def _in_files(files: Sequence[File], sessions: Sequence[Session]) -> Iterator[Trace]:
    spellings = {name for session in sessions for name in _in_dump_names(session.id)}
    dumped = re.compile(f"(?:{'|'.join(map(re.escape, spellings))})[-.]")
    keyed = re.compile("|".join(session.key for session in sessions))
    for file in files:
        folder, name = os.path.split(file.path)
        if file.kind in ("dump", "error-dump") and dumped.search(name):
            yield Trace(file.path, "a dump of one of its requests or replies")
        elif file.kind == "dump" and name.endswith("-INCOMING.txt"):
            yield Trace(folder, "dumps of requests, which do not say whose they are")
        elif file.kind == "quarantined" and name.startswith("index.db"):
            yield Trace(file.path, "a database that the proxy set aside")
        elif file.kind in ("quarantined", "temporary") and keyed.search(name):
            yield Trace(file.path, "a copy of its record that the proxy set aside or left behind")
        elif file.kind in _ANONYMOUS:
            yield Trace(file.path if file.kind == "log" else folder, _ANONYMOUS[file.kind])


def _in_database(scan: Scan, sessions: Sequence[Session]) -> Iterator[Trace]:
    path, ids = scan.roots.database, {s.id for s in sessions if s.row_bytes is not None}
    left_earlier = any(session.archive for session in sessions)
    if scan.index and (ids or (left_earlier and scan.index.space.free)):
        yield Trace(path, "its free pages; stop the proxy, then: sessionctl gc --vacuum")
    if scan.index and ids and scan.index.ledger.shares_blobs(ids):
        yield Trace(path, "messages that other sessions have too")
    if scan.roots.mysql:
        yield Trace(scan.roots.config_file, "the MySQL server that the proxy keeps sessions in")


def _all(scan: Scan, inventory: Inventory, sessions: Sequence[Session]) -> Iterator[Trace]:
    keys = {session.key for session in sessions}
    by_root = usage.files_by_root(scan.roots, [])
    yield from _in_files([file for files in by_root.values() for file in files], sessions)
    yield from _in_database(scan, sessions)
    for loose in inventory.loose_files:
        if keys.intersection(loose.claimed_by) and not keys.issuperset(loose.claimed_by):
            yield Trace(loose.file.path, "an export or image that may be another session's too")
    for child in inventory.sessions:
        if child.key not in keys and keys.intersection(child.needs):
            path = child.files[0].path if child.files else scan.roots.database
            yield Trace(path, f"session {child.id}, which descends from it and may have copies")
    for folder in places.neighbours(scan.roots):
        if keys & places.keys_in(folder):
            yield Trace(folder, "a copy of it in another sessions folder")


def find(scan: Scan, inventory: Inventory, sessions: Sequence[Session]) -> list[Trace]:
    return list(dict.fromkeys(_all(scan, inventory, sessions))) if sessions else []
