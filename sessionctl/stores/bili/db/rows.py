"""The facts in each session's rows."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator
from typing import Any, Literal, TypeVar

import msgspec

from sessionctl.model import Reason
from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import content, names
from sessionctl.stores.bili.db.schema import EGRESS, Schema
from sessionctl.stores.bili.records import KernelState, Metadata, Stats, ever_compressed
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig, headline, number_or_none

T = TypeVar("T")

_PAGE = 500
_STATS = msgspec.json.Decoder(Stats)
_METADATA = msgspec.json.Decoder(Metadata)
_STATE = msgspec.json.Decoder(KernelState)
_ORPHANS = msgspec.json.Decoder(dict[str, msgspec.Raw] | None)
_EGRESS = Reason("egress", "its text is in the proxy's egress tables")
_ARCHIVED = Reason("archived", "the proxy has archived it")
_PINNED = Reason("pinned", "it has a pinned checkpoint")


class RowFacts(msgspec.Struct, frozen=True):
    id: str
    saved_at: float
    title: str | None = None
    label: str | None = None
    progress: tuple[float, float] = (0, 1)
    tokens: float = 0
    compressed: bool = False
    fork: bool = False
    parents: tuple[str, ...] = ()  # keys
    pinned: Reason | None = None
    exempt: Reason | None = None
    error: str | None = None

    @property
    def archived(self) -> bool:
        return self.exempt == _ARCHIVED

    @property
    def egress(self) -> bool:
        return self.exempt == _EGRESS


def _select(schema: Schema) -> str:
    def any_row(*tables: str, condition: str = "1") -> str:
        tests = [
            f"EXISTS (SELECT 1 FROM {table} WHERE session_id = s.session_id AND {condition})"
            for table in tables
            if table in schema.owners
        ]
        return " OR ".join(tests) or "0"

    orphans = "orphans_json" if schema.has("sessions", "orphans_json") else "NULL"
    bags = [f"CAST({c} AS BLOB)" for c in ("stats_json", "metadata_json", "kstate_json", orphans)]
    return f"""
        SELECT session_id, updated_at, status, host_title, title, label, parent_session_id,
            next_block_id, {any_row("blocks", "orphan_blocks")}, {any_row(*EGRESS)},
            {any_row("checkpoints", condition="pinned")}, {", ".join(bags)}, rowid
        FROM sessions AS s"""


def _bag(data: bytes | None, decoder: "msgspec.json.Decoder[T]") -> T:
    return jsontext.decode(data or b"{}", decoder)


def _facts(row: tuple[Any, ...]) -> RowFacts:
    session_id, updated, status, host_title, title, label, parent, next_block, *rest = row
    has_blocks, has_egress, pinned, stats_json, metadata_json, state_json, orphans, _ = rest
    updated_at = (number_or_none(updated) or 0) / 1000
    error = None
    try:
        stats, metadata = _bag(stats_json, _STATS), _bag(metadata_json, _METADATA)
        state, reaped = _bag(state_json, _STATE), _bag(orphans, _ORPHANS)
        compressed = ever_compressed(state, metadata) or bool(reaped)
    except DamagedError as damage:
        stats, metadata, compressed, error = Stats(), Metadata(), False, str(damage)
    if updated_at <= 0 or number_or_none(next_block) is None or not isinstance(session_id, str):
        next_block, error = 1, "its id, updated_at or next_block_id has the wrong type"
    exempt = None if status == "active" else Reason("unreadable", f"unknown status {status!r}")
    if has_egress or metadata.egress_authority:
        exempt = _EGRESS
    parents = {parent, metadata.derived_from_session_id}
    return RowFacts(
        id=str(session_id),
        saved_at=updated_at,
        title=headline(host_title) or headline(title),
        label=jsontext.text_or_none(label),
        progress=(stats.requests or 0, next_block),
        tokens=metadata.request_tokens(stats.context_tokens),
        compressed=bool(compressed or has_blocks or next_block > 1),
        fork=metadata.fork,
        parents=tuple(sorted(names.key_of(str(parent)) for parent in parents if parent)),
        pinned=_PINNED if pinned else None,
        exempt=_ARCHIVED if status == "archived" else exempt,
        error=error,
    )


def read_all(db: sqlite3.Connection, schema: Schema) -> Iterator[RowFacts]:
    """A page at a time: a long read would keep the proxy from resetting its WAL."""
    if not schema.has("sessions"):
        return
    query, last = f"{_select(schema)} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}", -(2**63)
    while True:
        start = last
        for row in db.execute(query, (start,)):
            last = row[-1]
            yield _facts(row)
        if last == start:
            return


def read_one(db: sqlite3.Connection, schema: Schema, session_id: str) -> RowFacts | None:
    if not schema.has("sessions"):
        return None
    row = db.execute(f"{_select(schema)} WHERE session_id = ?", (session_id,)).fetchone()
    return _facts(row) if row else None


def _slim_store(
    db: sqlite3.Connection, schema: Schema, session_id: str, envelope: dict[str, Any]
) -> dict[str, Any]:
    """The slim form lists only refs. Each one's description and text are blobs."""
    by_hash, by_ref = dict(envelope.get("orphanByHash") or {}), {}
    if envelope.get("byRef") and schema.has("ccr_entries", "orig_hash"):
        blob = "(SELECT CAST(bytes AS BLOB) FROM content WHERE hash = {})".format
        for ref, description, text in db.execute(
            f"SELECT ccr_key, {blob('content_hash')}, {blob('orig_hash')} "
            "FROM ccr_entries WHERE session_id = ?",
            (session_id,),
        ):
            by_ref[ref] = entry = jsontext.decode(description or b"{}", jsontext.ANY)
            if text is not None and hashlib.sha256(text).hexdigest() == dig(entry, "hash"):
                by_hash[entry["hash"]] = text.decode(errors="replace")
    for ref in envelope.get("byRef") or ():
        by_ref.setdefault(ref, {"hash": ""})  # listed, but its text is lost
    return {"version": 1, "byHash": by_hash, "byRef": by_ref}


class _Envelope(msgspec.Struct, rename="camel"):
    version: Literal[1]
    by_ref: dict[str, msgspec.Raw]


_ENVELOPE = msgspec.json.Decoder(_Envelope | None)


def _ccr_json(db: sqlite3.Connection, session_id: str) -> bytes:
    query = "SELECT CAST(ccr_json AS BLOB) FROM sessions WHERE session_id = ?"
    (data,) = db.execute(query, (session_id,)).fetchone() or (None,)
    return data or b"null"


def stored_refs(db: sqlite3.Connection, session_id: str) -> list[str]:
    """The refs in the row's content store, without their texts. Raises DamagedError."""
    envelope = jsontext.decode(_ccr_json(db, session_id), _ENVELOPE)
    return list(envelope.by_ref) if envelope else []


def read_store(
    db: sqlite3.Connection, schema: Schema, session_id: str
) -> content.ContentStore | None:
    """The row's content store, in either form. Raises DamagedError."""
    envelope = jsontext.decode(_ccr_json(db, session_id), jsontext.ANY)
    try:
        if dig(envelope, "ccrSlim") == 1:
            envelope = _slim_store(db, schema, session_id, envelope)
        return None if envelope is None else msgspec.convert(envelope, content.ContentStore)
    except (msgspec.ValidationError, TypeError, ValueError) as error:
        raise DamagedError(f"ccr_json: {error}") from None


def holders_of(
    db: sqlite3.Connection, schema: Schema, refs: Collection[str]
) -> Iterator[tuple[str, str]]:
    """(ref, session id) wherever the ledger has one of these refs.

    Some builds have no content store and retrieve straight from the messages.
    """
    if refs and schema.has("refs"):
        wanted = msgspec.json.encode(list(refs)).decode()
        query = "SELECT ref, session_id FROM refs WHERE ref IN (SELECT value FROM json_each(?))"
        yield from db.execute(query, (wanted,))
