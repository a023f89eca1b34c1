"""Whose bytes are in the database. For reports only: no deletion rests on these numbers.

Joining references to blobs in SQL costs four times one pass over the blobs, so the two sides
are read at once, each in its stored order, and matched here by a 64-bit hash of each key.
"""

from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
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


class Ledger(msgspec.Struct, frozen=True):
    own: dict[str, int]  # session id -> its inline bytes, and those of blobs that are its alone
    shares: dict[str, "array[int]"]  # session id -> the blobs that others refer to as well
    shared_sizes: dict[int, int]
    #: Blobs that no row refers to, whatever their refcount says.
    unreferenced_blobs: int
    unreferenced_bytes: int

    def size(self, session_id: str) -> int:
        """Its inline bytes and every blob it refers to, shared or not."""
        shared = map(self.shared_sizes.__getitem__, self.shares.get(session_id, ()))
        return self.own.get(session_id, 0) + sum(shared)

    def _shared_by(self, session_ids: Iterable[str]) -> set[int]:
        return set().union(*(self.shares.get(session_id, ()) for session_id in session_ids))

    def exclusive(self, session_ids: Collection[str]) -> int:
        """What removing all of these together frees, which is more than the sum of the parts."""
        among = self._shared_by(session_ids) - self._shared_by(self.own.keys() - session_ids)
        own = sum(self.own.get(session_id, 0) for session_id in session_ids)
        return own + sum(map(self.shared_sizes.__getitem__, among))

    def shares_blobs(self, session_ids: Collection[str]) -> bool:
        """Whether any blob of theirs would stay for another session."""
        others = self._shared_by(self.own.keys() - session_ids)
        return not others.isdisjoint(self._shared_by(session_ids))


def _references(schema: Schema) -> Iterator[tuple[str, int, set[int]]]:
    """Each session's id, inline bytes and blobs."""
    # A pinned checkpoint outlives its session, so `sessions` alone does not name every owner.
    db, pointing = schema.db, {"sessions", *(table for table, _ in schema.pointers)}
    tables = [table for table in schema.tables if table.name in pointing]
    listed = (select(db, f"SELECT DISTINCT {t.owner} FROM {t.name}") for t in tables)
    query = _session_query(schema)
    for owner in sorted({owner for rows in listed for (owner,) in rows}, key=str):
        ((inline, *hashes),) = select(db, query, (owner,))
        yield owner, int(inline), {*_keys(",".join(filter(None, hashes)))}


def _tally(schema: Schema) -> tuple[dict[str, tuple[int, "array[int]"]], set[int]]:
    """The same by id, and the blobs that several sessions refer to."""
    sessions, seen, shared = {}, set[int](), set[int]()
    for owner, inline, keys in _references(schema):
        sessions[owner] = inline, array("q", keys)
        shared |= keys & seen
        seen |= keys
    return sessions, shared


def read(path: str, schema: Schema, meanwhile: Callable[[], None]) -> Ledger:
    """`meanwhile` is other work for this thread, while a second one goes through the blobs."""
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_blob_sizes, path) if schema.has("content") else None
        sessions, shared = _tally(schema)
        shares = {
            owner: array("q", shared.intersection(keys)) for owner, (_, keys) in sessions.items()
        }
        meanwhile()
        sizes = reading.result() if reading else {}
    shared_sizes = {key: sizes.pop(key, 0) for key in shared}
    own = {
        owner: inline + sum(map(sizes.pop, keys, repeat(0)))
        for owner, (inline, keys) in sessions.items()
    }
    if schema.additions:  # they may refer to any blob
        sizes.clear()
    return Ledger(own, shares, shared_sizes, len(sizes), sum(sizes.values()))
