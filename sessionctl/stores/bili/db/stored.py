"""The content store in a session's rows."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any, Literal

import msgspec

from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import content
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import jsontext
from sessionctl.system.database import select
from sessionctl.system.jsontext import dig


def _slim_store(schema: Schema, session_id: str, envelope: dict[str, Any]) -> dict[str, Any]:
    """The slim form lists only refs. Each one's description and text are blobs."""
    by_hash, by_ref = dict(envelope.get("orphanByHash") or {}), {}
    if envelope.get("byRef") and schema.has("ccr_entries", "orig_hash"):
        blob = "(SELECT CAST(bytes AS BLOB) FROM content WHERE hash = {})".format
        for ref, description, text in select(
            schema.db,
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


def _ccr_json(schema: Schema, session_id: str) -> bytes:
    query = "SELECT CAST(ccr_json AS BLOB) FROM sessions WHERE session_id = ?"
    return schema.db.execute(query, (session_id,)).get or b"null"


def stored_refs(schema: Schema, session_id: str) -> list[str]:
    """The refs in the row's content store, without their texts. Raises DamagedError."""
    envelope = jsontext.decode(_ccr_json(schema, session_id), _ENVELOPE)
    return list(envelope.by_ref) if envelope else []


def read_store(schema: Schema, session_id: str) -> content.ContentStore | None:
    """The row's content store, in either form. Raises DamagedError."""
    envelope = jsontext.decode(_ccr_json(schema, session_id), jsontext.ANY)
    try:
        if dig(envelope, "ccrSlim") == 1:
            envelope = _slim_store(schema, session_id, envelope)
        return None if envelope is None else msgspec.convert(envelope, content.ContentStore)
    except (msgspec.ValidationError, TypeError, ValueError) as error:
        raise DamagedError(f"ccr_json: {error}") from None


def holders_of(schema: Schema, refs: Collection[str]) -> Iterator[tuple[str, str]]:
    """(ref, session id) wherever the ledger has one of these refs.

    Some builds have no content store and retrieve straight from the messages.
    """
    if refs and schema.has("refs"):
        wanted = msgspec.json.encode(list(refs)).decode()
        query = "SELECT ref, session_id FROM refs WHERE ref IN (SELECT value FROM json_each(?))"
        yield from select(schema.db, query, (wanted,))
