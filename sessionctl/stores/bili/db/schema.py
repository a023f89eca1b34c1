"""The shapes of index.db that we know, told apart by tables and columns and never by version."""

import sqlite3

from msgspec import Struct

# "*" marks a column that holds a blob's hash, "?" one that some versions lack.
_TABLES = {
    "sessions": "session_id parent_session_id fork_point_seq protocol label title host_title "
    "namespace? origin? status created_at updated_at next_block_id next_run_id meta_json "
    "stats_json metadata_json kstate_json tail_json ccr_json last_ingested_seq? orphans_json? "
    "r3_latched_at? fork_egress_watermark?",
    "content": "hash byte_len refcount algo bytes",
    "messages": "session_id seq msg_id ref ref_num role kind content_hash* identity? retired_at? "
    "ts?",
    "message_media": "session_id seq media_hash*",
    "blocks": "session_id block_id ord start_seq end_seq start_ref end_ref tier summary_hash* "
    "one_hash* supersedes_block_id active created_at covered_hash payload_json summary_bytes? "
    "start_msgid? end_msgid?",
    "refs": "session_id ord raw_id ref ref_num",
    "dead_refs": "session_id ord ref ref_num recorded_at",
    "ccr_entries": "session_id ord ccr_key content_hash* orig_hash*?",
    "checkpoints": "cp_id session_id seq_at block_set_hash kind created_at pinned label "
    "state_hash*",
    "conversations": "namespace conversation_id session_id claimed_at",
    "session_ext": "session_id key value_json updated_at",
    "kv_store": "namespace key value_json updated_at",
    "orphan_blocks": "session_id block_id one_json full_json",
    "state_fields": "session_id field value_json",
    "fold_journal": "session_id jseq kind block_id start_seq end_seq input_hash created_at "
    "covered_ids?",
    "egress_snapshot": "session_id snap_seq watermark input_hash prefix_ref* last_stable_id "
    "created_at ids_json?",
}
EGRESS = ("egress_flow", "egress_state", "egress_block_flow", "egress_block_state", "egress_usage")
# These keep their data inline and change columns from build to build. All we rely on is the
# column that names the session, and that no column points at a blob.
_INLINE_TABLES = {"l1_world": "ledger_id"} | dict.fromkeys(EGRESS, "session_id")


class Schema(Struct, frozen=True):
    columns: dict[str, list[str]]
    owners: dict[str, str]  # table -> the column that names its session
    pointers: list[tuple[str, str]]  # (table, column) of everything that refers to a blob
    unknown: list[str]  # anything that forbids writing, described for people

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self.columns and (column is None or column in self.columns[table])


def _inspect_table(schema: Schema, table: str, foreign_keys: list[tuple[str, str]]) -> None:
    columns = schema.columns[table]
    marked = {word.rstrip("*?"): word for word in _TABLES.get(table, "").split()}
    owner = _INLINE_TABLES.get(table, "session_id")
    if table in _INLINE_TABLES:
        strange = [column for column in columns if column.endswith("_hash")]
        missing = [] if owner in columns else [owner]
    else:
        strange = [column for column in columns if column not in marked]
        missing = [name for name, word in marked.items() if name not in columns and "?" not in word]
    pointers = [column for column in columns if "*" in marked.get(column, "")]
    strange += [c for c, target in foreign_keys if c not in pointers or target != "content"]
    schema.unknown.extend(f"unknown column {table}.{column}" for column in dict.fromkeys(strange))
    schema.unknown.extend(f"missing column {table}.{column}" for column in missing)
    if owner in columns:
        schema.owners[table] = owner
        schema.pointers.extend((table, column) for column in pointers)


def inspect(db: sqlite3.Connection) -> Schema:
    schema = Schema({}, {}, [], [])
    objects = db.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'").fetchall()
    for kind, name in objects:
        if name.startswith("sqlite_"):
            continue
        if kind != "table" or name not in _TABLES | _INLINE_TABLES:
            schema.unknown.append(f"unknown {kind} {name}")
            continue
        schema.columns[name] = [row[1] for row in db.execute(f"PRAGMA table_xinfo({name})")]
        keys = [(row[3], row[2]) for row in db.execute(f"PRAGMA foreign_key_list({name})")]
        _inspect_table(schema, name, keys)
    if not schema.has("content"):  # a database created in egress mode
        schema.pointers.clear()
    return schema
