"""One session's messages and summaries, read from its rows."""

from collections.abc import Iterator, Mapping
from typing import Any

from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili.content import ContentStore
from sessionctl.stores.bili.db import stored
from sessionctl.stores.bili.history import BLOCK, MESSAGE, RAW_OBJECT, Block, Message, originals_in
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import jsontext
from sessionctl.system.database import select


def _text_in(data: bytes | None) -> str | None:
    return jsontext.text_or_none(jsontext.dig(jsontext.decode(data or b"{}", jsontext.ANY), "text"))


class RowHistory:
    def __init__(self, schema: Schema, session_id: str) -> None:
        self._schema, self._id = schema, session_id
        # Not messages.ref: it stays as first written, so after a renumbering it is wrong.
        self.refs: Mapping[str, str] = dict(self._rows("refs", "raw_id, ref"))

    def _rows(self, table: str, columns: str, order: str = "1") -> list[Any]:
        if not self._schema.has(table):
            return []
        query = f"SELECT {columns} FROM {table} WHERE session_id = ? ORDER BY {order}"
        return list(select(self._schema.db, query, (self._id,)))

    def _blob(self, digest: str) -> bytes:
        query = "SELECT CAST(bytes AS BLOB) FROM content WHERE hash = ?"
        data = self._schema.db.execute(query, (digest,)).get
        if data is None:
            raise DamagedError(f"blob {digest} is missing")
        return bytes(data)

    def store(self) -> ContentStore | None:
        return stored.read_store(self._schema, self._id)

    def messages(self, only_id: str | None = None) -> Iterator[Message]:
        retired = "retired_at" if self._schema.has("messages", "retired_at") else "NULL"
        listed = self._rows("messages", f"{retired} IS NULL, seq, msg_id, content_hash", "1, 2")
        # One id can have several rows. One not retired wins, then the latest.
        best = {message_id: (seq, digest) for _, seq, message_id, digest in listed}
        for message_id, (_, digest) in sorted(best.items(), key=lambda item: item[1]):
            if only_id in (None, message_id):
                message = jsontext.decode(self._blob(digest), MESSAGE)
                message.id = message_id
                yield message

    def blocks(self) -> Iterator[tuple[Block, str | None]]:
        columns = "ord, CAST(payload_json AS BLOB), summary_hash"
        for _, payload, digest in self._rows("blocks", columns):
            yield jsontext.decode(payload, BLOCK), _text_in(self._blob(digest))
        for block_id, full in self._rows("orphan_blocks", "block_id, CAST(full_json AS BLOB)"):
            yield Block(block_id), _text_in(full)
        if self._schema.has("sessions", "orphans_json"):
            for (orphans,) in self._rows("sessions", "CAST(orphans_json AS BLOB)"):
                for block_id, raw in (jsontext.decode(orphans or b"{}", RAW_OBJECT) or {}).items():
                    yield Block(block_id), originals_in(raw)
