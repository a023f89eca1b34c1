"""Whose bytes are in the database. For reports only: no deletion rests on these numbers."""

import sqlite3
from array import array
from collections.abc import Collection

import msgspec

from sessionctl.stores.bili.db.schema import Schema

_INTEGERS = msgspec.json.Decoder(list[int])
_INLINE = ("_json", "bytes", "payload")


def _blob_query(schema: Schema) -> str:
    references = " UNION ALL ".join(
        f"SELECT {column} AS hash FROM {table} WHERE session_id = ?1"
        for table, column in schema.pointers
    )
    # Two JSON arrays a session cost far less than one Python row a blob.
    return f"""
        SELECT json_group_array(c.rowid), json_group_array(CAST(c.byte_len AS INTEGER))
        FROM ({references}) AS r CROSS JOIN content AS c ON c.hash = r.hash"""


def _inline_query(schema: Schema) -> str:
    sums = ["0"]
    for table, owner in schema.owners.items():
        columns = [c for c in schema.columns[table] if c.endswith(_INLINE) and c.isidentifier()]
        if lengths := [f'total(length(CAST("{column}" AS BLOB)))' for column in columns]:
            sums.append(f"(SELECT {' + '.join(lengths)} FROM {table} WHERE {owner} = ?1)")
    return f"SELECT {' + '.join(sums)} WHERE ?1 IS ?1"


class Ledger:
    """Each session's blobs, as compact arrays. Read with one short query per session."""

    def __init__(self, db: sqlite3.Connection, schema: Schema) -> None:
        self._blobs: dict[str, tuple[array[int], array[int]]] = {}
        self._inline: dict[str, int] = {}
        # A pinned checkpoint outlives its session, so `sessions` alone does not name every owner.
        owners = {
            owner
            for table in {"sessions", *(table for table, _ in schema.pointers)} & {*schema.owners}
            for (owner,) in db.execute(f"SELECT DISTINCT session_id FROM {table}")
        }
        blob_query, inline_query = _blob_query(schema), _inline_query(schema)
        for owner in sorted(owners, key=str):
            self._inline[owner] = int(db.execute(inline_query, (owner,)).fetchone()[0])
            if schema.pointers:
                rowids, lengths = map(_INTEGERS.decode, db.execute(blob_query, (owner,)).fetchone())
                distinct = dict(zip(rowids, lengths, strict=True))
                self._blobs[owner] = array("q", distinct), array("q", distinct.values())

    def size(self, session_id: str) -> int:
        """Its inline bytes and every blob it refers to, shared or not."""
        lengths = self._blobs[session_id][1] if session_id in self._blobs else ()
        return self._inline.get(session_id, 0) + sum(lengths)

    def exclusive(self, session_ids: Collection[str]) -> int:
        """What removing all of these together frees, which is more than the sum of the parts."""
        ours: set[int] = set()
        for session_id in self._blobs.keys() & session_ids:
            ours.update(self._blobs[session_id][0])
        for session_id in self._blobs.keys() - session_ids:
            ours.difference_update(self._blobs[session_id][0])
        total = sum(self._inline.get(session_id, 0) for session_id in session_ids)
        for session_id in self._blobs.keys() & session_ids:
            rowids, lengths = self._blobs[session_id]
            total += sum([n for rowid, n in zip(rowids, lengths, strict=True) if rowid in ours])
            ours.difference_update(rowids)
        return total

    def unreferenced(self, db: sqlite3.Connection) -> tuple[int, int]:
        """Count and bytes of the blobs that no row refers to, whatever their refcount says."""
        # Ordering by hash reads the small index instead of the table.
        query = "SELECT json_group_array(rowid) FROM (SELECT rowid FROM content ORDER BY hash)"
        loose = set(_INTEGERS.decode(db.execute(query).fetchone()[0]))
        for rowids, _ in self._blobs.values():
            loose.difference_update(rowids)
        query = (
            "SELECT total(byte_len) FROM content WHERE rowid IN (SELECT value FROM json_each(?))"
        )
        (size,) = db.execute(query, (msgspec.json.encode(loose).decode(),)).fetchone()
        return len(loose), int(size)
