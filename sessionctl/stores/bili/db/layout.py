"""The shapes of index.db that we know, told apart by tables and columns and never by version."""

from sessionctl.stores.rows.layout import Database, Layout, Shared, Table
from sessionctl.stores.rows.schema import Schema

FILE_NAME = "index.db"
EGRESS = ("egress_flow", "egress_state", "egress_block_flow", "egress_block_state", "egress_usage")
# These keep their data inline, and change columns from build to build.
_INLINE = [Table("l1_world", "ledger_id"), *(Table(name, "session_id") for name in EGRESS)]


def _table(name: str, columns: str, relied_on: str = "") -> Table:
    return Table(name, "session_id", columns, relied_on)


LAYOUT = Layout(
    tables=[
        Table(
            "sessions",
            "session_id",
            "fork_point_seq protocol namespace origin created_at next_run_id meta_json tail_json "
            "last_ingested_seq orphans_json r3_latched_at fork_egress_watermark",
            relied_on="parent_session_id label title host_title status updated_at next_block_id "
            "stats_json metadata_json kstate_json ccr_json",
            required=True,
            volatile="last_ingested_seq",  # a proxy blanks it as it starts
        ),
        _table(
            "messages", "seq msg_id ref ref_num role kind identity retired_at ts", "content_hash"
        ),
        _table("message_media", "seq", "media_hash"),
        _table(
            "blocks",
            "block_id ord start_seq end_seq start_ref end_ref tier supersedes_block_id active "
            "created_at covered_hash payload_json summary_bytes start_msgid end_msgid",
            "summary_hash one_hash",
        ),
        _table("refs", "ord ref_num", "raw_id ref"),
        _table("dead_refs", "ord ref ref_num recorded_at"),
        _table("ccr_entries", "ord ccr_key orig_hash", "content_hash"),
        _table(
            "checkpoints", "cp_id seq_at block_set_hash kind created_at", "pinned label state_hash"
        ),
        _table("conversations", "namespace conversation_id claimed_at"),
        _table("session_ext", "value_json updated_at", "key"),
        _table("orphan_blocks", "block_id one_json full_json"),
        _table("state_fields", "", "field value_json"),
        _table(
            "fold_journal", "jseq kind block_id start_seq end_seq input_hash created_at covered_ids"
        ),
        _table(
            "egress_snapshot",
            "snap_seq watermark input_hash last_stable_id created_at ids_json",
            "prefix_ref",
        ),
        *_INLINE,
    ],
    shared=Shared(
        "content",
        "hash",
        "messages.content_hash message_media.media_hash blocks.summary_hash blocks.one_hash "
        "ccr_entries.content_hash ccr_entries.orig_hash checkpoints.state_hash "
        "egress_snapshot.prefix_ref",
        count="refcount",
        columns="byte_len algo bytes",
    ),
    others="kv_store",
    session_columns="session_id ledger_id parent_session_id",
)
# A database created in egress mode has none of these; any other has them all.
_TOGETHER = ("content", "messages", "blocks", "refs", "checkpoints")


def at(path: str) -> Database:
    return Database(path, LAYOUT, FILE_NAME)


def obstacles(schema: Schema) -> list[str]:
    """Why the database must not be written. One with no tables at all has nothing to hide."""
    whole = schema.has("content") or schema.has("messages")
    missing = [f"missing table {name}" for name in _TOGETHER if whole and not schema.has(name)]
    return [*schema.obstacles, *missing] if schema.columns else []


def suspect_columns(schema: Schema) -> list[str]:
    """Those that may point at blobs undeclared, in the tables where any column is allowed."""
    return [
        f"{table.name}.{column}"
        for table in _INLINE
        for column in schema.columns.get(table.name, ())
        if column.endswith(("_hash", "_ref")) and (table.name, column) not in schema.pointers
    ]
