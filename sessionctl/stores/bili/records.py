"""Session records of every generation, reduced to the facts that decide their fate.

The structs name only the fields we need. msgspec checks the syntax of the rest and skips it.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from sessionctl.model import File, Reason
from sessionctl.model.errors import DamagedError
from sessionctl.stores.bili import codec, content, names
from sessionctl.system import jsontext
from sessionctl.system.jsontext import headline, number_or_none, text_or_none

RULES = Reason("rules", "rules were set in it, which its client cannot send again")
ABSORBED = Reason("absorbed", "it has summaries of tool results, which cannot be rebuilt")
_ABSENT, _NONE_YET = Raw(b"null"), Raw(b"[]")


class _Meta(Struct, rename="camel"):
    label: Any = None
    title: Any = None
    host_title: Any = None


class Stats(Struct, rename="camel"):
    requests: float | None = None
    context_tokens: float | None = None


class Metadata(Struct, rename="camel"):
    raw_input_tokens: float | bool | None = None
    derived_from_session_id: str | None = None
    public_snapshot_retained: Any = None
    public_fork_receipt: Raw = _ABSENT
    pre_compaction_archive: Raw = _ABSENT
    egress_authority: Any = None

    @property
    def fork(self) -> bool:
        return bool(self.public_snapshot_retained) or self.public_fork_receipt != _ABSENT

    def request_tokens(self, context_tokens: float | None) -> float:
        raw = number_or_none(self.raw_input_tokens)
        return raw if raw is not None and raw >= 0 else max(context_tokens or 0, 0)


class _KernelStats(Struct, rename="camel"):
    compression_count: float | None = None


class KernelState(Struct, rename="camel"):
    stats: _KernelStats | None = None
    blocks: list[Raw] | None = None
    next_block_id: float | None = None
    rules: Any = None
    next_rule_id: Any = None
    absorbed: Any = None

    @property
    def irreplaceable(self) -> Reason | None:
        """What a client cannot send again. A rule that was cleared leaves only its counter."""
        if self.rules or self.next_rule_id not in (None, 0, 1):
            return RULES
        return ABSORBED if self.absorbed else None


def ever_compressed(state: KernelState, metadata: Metadata) -> bool:
    """Blocks can be reaped or reset, so the counters they leave behind count too."""
    return bool(
        state.blocks
        or (state.next_block_id or 1) > 1
        or (state.stats and state.stats.compression_count)
        or metadata.pre_compaction_archive != _ABSENT
    )


class _Record(Struct, rename="camel"):
    id: str
    saved_at: float | None = None
    payload: "_Record | UnsetType" = UNSET
    meta: _Meta | None = None
    stats: Stats | None = None
    metadata: Metadata | None = None
    state: KernelState | None = None
    block_contents: dict[str, Raw] | None = None
    messages: Raw = _ABSENT
    plugin_snapshot: Raw = _ABSENT
    fork_content_store: content.ContentStore | None = None
    # The first generation has these at the top.
    label: Any = None
    requests: float | None = None
    context_tokens: float | None = None


class RecordFacts(Struct, frozen=True, array_like=True, tag=True, gc=False):
    id: str
    key: str
    saved_at: float
    title: str | None
    label: str | None
    progress: tuple[float, float]  # requests and next block id: which copy is further along
    tokens: float
    compressed: bool
    fork: bool
    parents: tuple[str, ...]  # keys
    inline_store: content.StoreFacts | None
    exempt: Reason | None
    empty: bool


_DECODER = msgspec.json.Decoder(_Record)
_NO_META, _NO_STATS, _NO_METADATA = _Meta(), Stats(), Metadata()


def read_facts(path: str, key: bytes | None) -> RecordFacts:
    outer = jsontext.decode(codec.read_json(path, key), _DECODER)
    record = outer if outer.payload is UNSET else outer.payload
    state = record.state
    if state is None or state.blocks is None:
        raise DamagedError("not a session record: it has no state.blocks")
    if record.id != outer.id:
        raise DamagedError("the envelope and its payload have different ids")
    if not outer.saved_at or outer.saved_at < 0:
        raise DamagedError("savedAt is not a positive number")
    meta, metadata = record.meta or _NO_META, record.metadata or _NO_METADATA
    stats = record.stats or _NO_STATS
    inline, parent = record.fork_content_store, metadata.derived_from_session_id
    requests = stats.requests or record.requests or 0
    return RecordFacts(
        id=record.id,
        key=names.key_of(record.id),
        saved_at=max(outer.saved_at, record.saved_at or 0) / 1000,
        title=headline(meta.host_title) or headline(meta.title),
        label=text_or_none(meta.label or record.label),
        progress=(requests, state.next_block_id or 1),
        tokens=metadata.request_tokens(stats.context_tokens or record.context_tokens),
        compressed=bool(record.block_contents) or ever_compressed(state, metadata),
        fork=metadata.fork or inline is not None or record.plugin_snapshot != _ABSENT,
        parents=(names.key_of(parent),) if parent else (),
        inline_store=content.facts_of(inline) if inline else None,
        exempt=state.irreplaceable,
        empty=not requests and record.messages in (_ABSENT, _NONE_YET),
    )


def stem_of(path: str) -> str:
    """What a record, its fallback and their companion have in common."""
    for suffix in (names.FALLBACK_SUFFIX, names.COMPANION_SUFFIX):
        if path.endswith(suffix):
            return path.removesuffix(suffix)
    return path.removesuffix(".json")


def winner_last(copies: Sequence[tuple[File, RecordFacts]]) -> list[tuple[File, RecordFacts]]:
    """Copies of one session, the one that the proxy would resume from last."""
    latest: dict[str, float] = {}
    for file, facts in copies:
        stem = stem_of(file.path)
        latest[stem] = max(latest.get(stem, 0), facts.saved_at)

    def rank(copy: tuple[File, RecordFacts]) -> tuple[bool, tuple[float, float], float]:
        file, facts = copy
        return facts.saved_at == latest[stem_of(file.path)], facts.progress, facts.saved_at

    return sorted(copies, key=rank)
