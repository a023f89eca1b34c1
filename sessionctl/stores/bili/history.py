"""One session's messages and summaries, whether they come from a record or from rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import codec
from sessionctl.stores.bili.content import STUB, ContentStore
from sessionctl.stores.transcripts.long_text import pieces_of
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig


class Message(Struct, rename="camel"):
    id: str = ""
    role: str = "unknown"
    content_type: str = "text"
    text: Raw = Raw(b"null")  # decoded only in pieces, since it can be very long
    tool_name: str | None = None

    @property
    def has_text(self) -> bool:
        return memoryview(self.text)[0] == ord('"')

    def pieces(self) -> Iterator[str]:
        return filter(None, pieces_of(self.text) if self.has_text else ())

    @property
    def stub(self) -> str | None:
        """Its text, if that only stands for a stored one."""
        start = next(self.pieces(), "")
        return start if start.startswith(STUB) else None


class Block(Struct, rename="camel"):
    block_id: str = ""
    topic: str | None = None
    summary: str | None = None
    active: Any = True
    effective_message_ids: list[str] = []


class History(Protocol):
    refs: Mapping[str, str]  # message id -> its ref now

    def store(self) -> ContentStore | None:
        """The content store that it carries itself."""

    def messages(self, only_id: str | None = None) -> Iterable[Message]: ...

    def blocks(self) -> Iterable[tuple[Block, str | None]]:
        """Each summary with the originals that it replaced."""


class _Refs(Struct, rename="camel"):
    by_raw: dict[str, str] = {}
    by_ref: dict[str, str] = {}


class _State(Struct, rename="camel"):
    blocks: Raw
    message_refs: _Refs | None = None


class _Record(Struct, rename="camel"):
    """The large fields stay undecoded until they are asked for."""

    id: str
    payload: "_Record | UnsetType" = UNSET
    state: _State | None = None
    messages: Raw = Raw(b"null")
    plugin_snapshot: Raw = Raw(b"null")
    block_contents: Raw = Raw(b"null")
    fork_content_store: ContentStore | None = None


_RECORD = msgspec.json.Decoder(_Record)
_RAW_LIST = msgspec.json.Decoder(list[Raw] | None)
RAW_OBJECT = msgspec.json.Decoder(dict[str, Raw] | None)
MESSAGE = msgspec.json.Decoder(Message)
BLOCK = msgspec.json.Decoder(Block)


def originals_in(contents: Raw | None) -> str | None:
    value = jsontext.decode(contents, jsontext.ANY) if contents else None
    return jsontext.text_or_none(dig(value, "full", "text"))


class RecordHistory:
    def __init__(self, path: str, key: bytes | None) -> None:
        outer = jsontext.decode(codec.read_json(path, key), _RECORD)
        self._record = outer if outer.payload is UNSET else outer.payload
        if self._record.state is None:
            raise DamagedError("not a session record: it has no state")
        self._state = self._record.state
        refs = self._state.message_refs or _Refs()
        self.id = self._record.id
        self.refs: Mapping[str, str] = {raw: ref for ref, raw in refs.by_ref.items()} | refs.by_raw

    def store(self) -> ContentStore | None:
        return self._record.fork_content_store

    def messages(self, only_id: str | None = None) -> Iterator[Message]:
        # A fork's snapshot is the raw history, of which `messages` may be only the folded tail.
        snapshot = self._record.plugin_snapshot
        seen = set()
        for source in (snapshot, self._record.messages):
            listed = (
                jsontext.decode(source, _RAW_LIST) if memoryview(source)[0] == ord("[") else None
            )
            for raw in listed or ():
                message = jsontext.decode(raw, MESSAGE)
                if only_id in (None, message.id) and message.id not in seen:
                    yield message
                if source is snapshot:
                    seen.add(message.id)

    def blocks(self) -> Iterator[tuple[Block, str | None]]:
        contents = jsontext.decode(self._record.block_contents, RAW_OBJECT) or {}
        for raw in jsontext.decode(self._state.blocks, _RAW_LIST) or ():
            block = jsontext.decode(raw, BLOCK)
            yield block, originals_in(contents.pop(block.block_id, None))
        for block_id, reaped in contents.items():
            yield Block(block_id), originals_in(reaped)
