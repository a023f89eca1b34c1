"""The facts in each session's rows."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from sessionctl.model import Reason
from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import names
from sessionctl.stores.bili.db.layout import EGRESS
from sessionctl.stores.bili.records import (
    ABSORBED,
    RULES,
    KernelState,
    Metadata,
    Stats,
    ever_compressed,
)
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import jsontext
from sessionctl.system.database import select
from sessionctl.system.jsontext import headline, number_or_none

T = TypeVar("T")

_PAGE = 500
_STATS = msgspec.json.Decoder(Stats)
_METADATA = msgspec.json.Decoder(Metadata)
_STATE = msgspec.json.Decoder(KernelState)
_ORPHANS = msgspec.json.Decoder(dict[str, msgspec.Raw] | None)
_EGRESS = Reason("egress", "its text is in the proxy's egress tables")
_ARCHIVED = Reason("archived", "the proxy has archived it")
_PINNED = Reason("pinned", "it has a pinned checkpoint")
_FILLED = "replace(value_json, ' ', '') NOT IN ('', 'null', '[]', '{}')"
#: What a client cannot send again, beyond kstate_json: table, column, condition, and why it keeps.
_IRREPLACEABLE = (
    ("state_fields", "field", f"field = 'rules' AND {_FILLED}", RULES),
    ("state_fields", "field", "field = 'nextRuleId' AND CAST(value_json AS INT) > 1", RULES),
    ("state_fields", "field", f"field = 'absorbed' AND {_FILLED}", ABSORBED),
    (
        "session_ext",
        "key",
        "key GLOB 'threads:mirror*'",
        Reason("threads", "it mirrors a thread, whose client sends only what is new"),
    ),
    (
        "checkpoints",
        "label",
        "label != ''",
        Reason("checkpoint", "it has a checkpoint that someone labelled"),
    ),
    (
        "messages",
        "retired_at",
        "retired_at NOT NULL",
        Reason("retired", "it has messages that its client no longer sends"),
    ),
)


class RowFacts(msgspec.Struct, frozen=True):
    id: str
    saved_at: float
    title: str | None
    label: str | None
    progress: tuple[float, float]
    tokens: float
    compressed: bool
    fork: bool
    parents: tuple[str, ...]  # keys
    stored_results: bool
    empty: bool
    pinned: Reason | None
    exempt: Reason | None
    error: str | None

    @property
    def archived(self) -> bool:
        return self.exempt == _ARCHIVED

    @property
    def egress(self) -> bool:
        return self.exempt == _EGRESS


def _query(schema: Schema, judging: bool) -> str:
    def any_row(*tables: str, condition: str = "1") -> str:
        tests = [
            f"EXISTS (SELECT 1 FROM {table} WHERE session_id = s.session_id AND {condition})"
            for table in tables
            if schema.table(table)
        ]
        return " OR ".join(tests) or "0"

    irreplaceable = [
        f"WHEN {any_row(table, condition=condition)} THEN {number}"
        for number, (table, column, condition, _) in enumerate(_IRREPLACEABLE)
        if judging and schema.has(table, column)
    ]
    orphans = "orphans_json" if schema.has("sessions", "orphans_json") else "NULL"
    bags = [f"CAST({c} AS BLOB)" for c in ("stats_json", "metadata_json", "kstate_json", orphans)]
    return f"""
        SELECT session_id, updated_at, status, host_title, title, label, parent_session_id,
            next_block_id, {any_row("blocks", "orphan_blocks")}, {any_row(*EGRESS)},
            {any_row("checkpoints", condition="pinned")}, {any_row("messages")},
            {any_row("ccr_entries")}, CASE WHEN 0 THEN 0 {" ".join(irreplaceable)} END,
            {", ".join(bags)}, rowid
        FROM sessions AS s"""


def _bag(data: bytes | None, decoder: "msgspec.json.Decoder[T]") -> T:
    return jsontext.decode(data or b"{}", decoder)


def _facts(row: tuple[Any, ...]) -> RowFacts:
    session_id, updated, status, host_title, title, label, parent, next_block, *rest = row
    has_blocks, has_egress, pinned, has_messages, has_stored, irreplaceable, *bags = rest
    stats_json, metadata_json, state_json, orphans, _ = bags
    updated_at = (number_or_none(updated) or 0) / 1000
    error = None
    try:
        stats, metadata = _bag(stats_json, _STATS), _bag(metadata_json, _METADATA)
        state, reaped = _bag(state_json, _STATE), _bag(orphans, _ORPHANS)
    except DamagedError as damage:
        stats, metadata, state, reaped, error = Stats(), Metadata(), KernelState(), {}, str(damage)
    if updated_at <= 0 or number_or_none(next_block) is None or not isinstance(session_id, str):
        next_block, error = 1, "its id, updated_at or next_block_id has the wrong type"
    exempt = state.irreplaceable if irreplaceable is None else _IRREPLACEABLE[irreplaceable][3]
    if status == "archived":
        exempt = _ARCHIVED
    elif has_egress or metadata.egress_authority:
        exempt = _EGRESS
    elif status != "active":
        exempt = Reason("unreadable", f"unknown status {status!r}")
    parents = {parent, metadata.derived_from_session_id}
    return RowFacts(
        id=str(session_id),
        saved_at=updated_at,
        title=headline(host_title) or headline(title),
        label=jsontext.text_or_none(label),
        progress=(stats.requests or 0, next_block),
        tokens=metadata.request_tokens(stats.context_tokens),
        compressed=bool(ever_compressed(state, metadata) or reaped or has_blocks or next_block > 1),
        fork=metadata.fork,
        parents=tuple(sorted(names.key_of(str(parent)) for parent in parents if parent)),
        stored_results=bool(has_stored),
        empty=not has_messages and not stats.requests,
        pinned=_PINNED if pinned else None,
        exempt=exempt,
        error=error,
    )


def read_all(schema: Schema, *, judging: bool) -> Iterator[RowFacts]:
    """A page at a time: a long read would keep the proxy from resetting its WAL.

    Only for `judging` are all of a session's rows searched for what cannot be rebuilt.
    """
    query = f"{_query(schema, judging)} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
    last, start = -(2**63), None
    while schema.has("sessions") and last != start:
        start = last
        for row in select(schema.db, query, (start,)):
            last = row[-1]
            yield _facts(row)


def read_one(schema: Schema, session_id: str, *, judging: bool = False) -> RowFacts | None:
    if not schema.has("sessions"):
        return None
    query = f"{_query(schema, judging)} WHERE session_id = ?"
    return next(iter([_facts(row) for row in select(schema.db, query, (session_id,))]), None)
