"""The database's share of a scan."""

from contextlib import closing
from typing import TYPE_CHECKING

from sessionctl.model import Hold, Policy, Problem
from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import content, names, retrieve
from sessionctl.stores.bili.db import index, layout, ledger, rows, stored
from sessionctl.stores.bili.db.attachment import Lookout
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import database

if TYPE_CHECKING:
    from sessionctl.stores.bili.scan import Scan


class Index:
    """What the scan saw of index.db."""

    def __init__(self, path: str, schema: Schema, *, judging: bool) -> None:
        self.space = database.space(schema.db)
        self.wal = database.size_on_disk(path)[1]
        self.free_pages: int = schema.db.pragma("freelist_count")
        self.obstacles = layout.obstacles(schema)
        self.listed: list[rows.RowFacts] = []
        unread = rows.read_all(schema, judging=judging)
        self.ledger = ledger.read(path, schema, meanwhile=lambda: self.listed.extend(unread))
        self.rows = {row.id: row for row in self.listed}


def _add_rows(scan: "Scan", schema: Schema, seen: Index) -> None:
    unknown = schema.unknown_data() if scan.policy else {}
    for row in seen.listed:
        key = names.key_of(row.id)
        parts = scan.parts[key]
        if error := row.error or (parts.row and "two rows have ids that hash alike"):
            scan.blame(key, Problem(scan.roots.database, f"session {row.id}: {error}", "row"))
        parts.row, parts.row_bytes = row, seen.ledger.size(row.id)
        parts.parents += row.parents
    for session_id, why in unknown.items():
        if (key := names.key_of(session_id)) in scan.parts:
            scan.parts[key].unknown_data = why


def _add_stores(scan: "Scan", schema: Schema, policy: Policy) -> None:
    """Stores can be most of the database, so only those that can change a verdict are read."""
    folders = [group.name for group in scan.retrieve.groups]
    claims = retrieve.Claims(scan.ids() if folders else {}, folders)
    exporters = {key for name in folders for key in claims.claimants(name)}
    flat = {retrieve.ref_of(file) for file in scan.retrieve.flat}
    for ref, session_id in stored.holders_of(schema, flat):
        scan.holdings.by_ref[ref].append(names.key_of(str(session_id)))
    for key, parts in scan.parts.items():
        if not (row := parts.row):
            continue
        candidate = row.saved_at <= policy.cutoff and not row.compressed
        request = max([row.tokens, *(facts.tokens for _, facts in parts.copies)])
        # No text has more than one token in three bytes.
        near_ceiling = request + (parts.row_bytes or 0) / 3 > policy.max_tokens
        try:
            if key in exporters or (candidate and near_ceiling):
                store = stored.read_store(schema, row.id)
                parts.row_store = content.facts_of(store) if store else None
            elif candidate or flat:
                refs = tuple(stored.stored_refs(schema, row.id))
                parts.row_store = content.StoreFacts(0, refs, (), ())
        except DamagedError as error:
            problem = Problem(scan.roots.database, f"session {row.id}: {error}")
            scan.blame(key, problem, store_unknown=True)


def read(scan: "Scan") -> None:
    """Adds the rows to the scan's sessions, and its doubts to the scan's holds."""
    path = scan.roots.database
    if scan.policy:
        with closing(Lookout(path)) as lookout:
            scan.holds += filter(None, [lookout.hold(scan.proxies.pids)])
    try:
        with index.reading(path) as schema:
            seen = Index(path, schema, judging=scan.policy is not None)
            _add_rows(scan, schema, seen)
            if scan.policy:
                _add_stores(scan, schema, scan.policy)
    except DamagedError as error:
        scan.complete = False
        scan.problems.append(Problem(path, str(error), "database"))
        fix = "Start the proxy once, which checks it, or restore it from sessions/backups."
        scan.holds.append(Hold("database-unreadable", f"{path} cannot be read ({error})", fix))
        return
    scan.index = seen
    if seen.obstacles:
        scan.complete &= schema.has("sessions")
        message = (
            f"{path} has a shape that this version does not know ({', '.join(seen.obstacles)})"
        )
        fix = "Upgrade sessionctl. Or stop the proxy first, and use: bili sessions rm ID"
        scan.holds.append(Hold("database-unknown-schema", message, fix))
