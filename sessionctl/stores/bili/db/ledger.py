"""Whose bytes are in the database. For reports only: no deletion rests on these numbers.

Joining references to blobs in SQL costs four times one pass over the blobs, so the two sides
are read at once, each in its stored order, and matched here by a 64-bit hash of each key.
"""

from array import array
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import msgspec

from sessionctl.stores.rows.schema import Schema
from sessionctl.system import database
from sessionctl.system.database import quoted, select

_INTEGERS = msgspec.json.Decoder(list[int])
_INLINE = ("_json", "bytes", "payload")
_PAGE = 10_000  # blobs a query; a long read would keep the proxy from resetting its WAL


def _keys(joined: str | None) -> Iterator[int]:
    return map(hash, joined.split(",") if joined else ())


def _discard(sizes: dict[int, int], keys: Iterable[int]) -> None:
    deque(map(sizes.pop, keys, repeat(0)), maxlen=0)


def _blob_sizes(path: str) -> dict[int, int]:
    # Paging by the rowids themselves spares SQLite a subquery for every row.
    following = "SELECT min(rowid) FROM content WHERE rowid >= ?"
    query = """
        SELECT group_concat(hash), json_group_array(ifnull(CAST(byte_len AS INT), 0))
        FROM content WHERE rowid >= ? AND rowid < ? AND +hash IS NOT NULL"""
    sizes: dict[int, int] = {}
    shared: dict[int, int] = {}  # one object for each size, instead of one for each blob
    with database.reading(path) as db:
        end = 0
        while (start := db.execute(following, (end,)).get) is not None:
            end = start + _PAGE
            hashes, listed = db.execute(query, (start, end)).get
            page = _INTEGERS.decode(listed)
            sizes.update(zip(_keys(hashes), map(shared.setdefault, page, page), strict=False))
    return sizes


def _session_query(schema: Schema) -> str:
    """One session's inline bytes, and the hashes that it refers to."""
    sums = ["0"]
    for table, owner in [(table.name, table.owner) for table in schema.tables]:
        columns = [c for c in schema.columns[table] if c.endswith(_INLINE) and c.isidentifier()]
        if lengths := [f'total(length(CAST("{column}" AS BLOB)))' for column in columns]:
            sums.append(f"(SELECT {' + '.join(lengths)} FROM {table} WHERE {owner} = ?1)")
    hashes = [
        f"(SELECT group_concat({quoted(column)}) FROM {name} WHERE {owned.owner} = ?1)"
        for name, column in schema.pointers
        if (owned := schema.table(name))
    ]
    return f"SELECT {', '.join([' + '.join(sums), *hashes])} WHERE ?1 IS ?1"


class Ledger:
    def __init__(self, path: str, schema: Schema) -> None:
        self._inline: dict[str, int] = {}
        self._blobs: dict[str, array[int]] = {}
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(_blob_sizes, path) if schema.has("content") else None
            self._read_sessions(schema)
            sizes = reading.result() if reading else {}
        self._sizes = {
            owner: array("q", map(sizes.get, keys, repeat(0)))
            for owner, keys in self._blobs.items()
        }
        for keys in self._blobs.values():
            _discard(sizes, keys)
        if schema.additions:  # they may refer to any blob
            sizes.clear()
        #: Blobs that no row refers to, whatever their refcount says.
        self.unreferenced_blobs, self.unreferenced_bytes = len(sizes), sum(sizes.values())

    def _read_sessions(self, schema: Schema) -> None:
        # A pinned checkpoint outlives its session, so `sessions` alone does not name every owner.
        db, pointing = schema.db, {"sessions", *(table for table, _ in schema.pointers)}
        tables = [table for table in schema.tables if table.name in pointing]
        listed = (select(db, f"SELECT DISTINCT {t.owner} FROM {t.name}") for t in tables)
        query = _session_query(schema)
        for owner in sorted({owner for rows in listed for (owner,) in rows}, key=str):
            inline, *hashes = next(select(db, query, (owner,)))
            self._inline[owner] = int(inline)
            self._blobs[owner] = array("q", {*_keys(",".join(filter(None, hashes)))})

    def size(self, session_id: str) -> int:
        """Its inline bytes and every blob it refers to, shared or not."""
        return self._inline.get(session_id, 0) + sum(self._sizes.get(session_id, ()))

    def exclusive(self, session_ids: Collection[str]) -> int:
        """What removing all of these together frees, which is more than the sum of the parts."""
        chosen = self._blobs.keys() & session_ids
        ours: dict[int, int] = {}
        for session_id in chosen:
            ours.update(zip(self._blobs[session_id], self._sizes[session_id], strict=True))
        for session_id in self._blobs.keys() - chosen if ours else ():
            _discard(ours, self._blobs[session_id])
        return sum(ours.values()) + sum(self._inline[session_id] for session_id in chosen)

    def shares_blobs(self, session_ids: Collection[str]) -> bool:
        """Whether any blob of theirs would stay for another session."""
        ours = {key for owner in self._blobs.keys() & session_ids for key in self._blobs[owner]}
        others = self._blobs.keys() - session_ids
        return not all(ours.isdisjoint(self._blobs[owner]) for owner in others)
