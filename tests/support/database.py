"""Databases built to the proxy's documented schema, in each of its shapes."""

import hashlib
import sqlite3
import time
from collections import Counter
from contextlib import closing

from sessionctl.demo.builder import as_javascript, content_store

BLOB = "REFERENCES content(hash)"
_FIRST = f"""
CREATE TABLE sessions(session_id TEXT PRIMARY KEY, parent_session_id, fork_point_seq, protocol,
    label, title, host_title, status DEFAULT 'active', created_at, updated_at,
    next_block_id DEFAULT 1, next_run_id DEFAULT 1, meta_json DEFAULT '{{}}', stats_json,
    metadata_json, kstate_json DEFAULT '{{}}', tail_json DEFAULT '{{}}', ccr_json);
CREATE TABLE content(hash TEXT PRIMARY KEY, byte_len, refcount, algo DEFAULT 'sha256', bytes);
CREATE TABLE messages(session_id TEXT, seq, msg_id, ref, ref_num, role, kind,
    content_hash TEXT {BLOB}, PRIMARY KEY(session_id, seq),
    UNIQUE(session_id, msg_id, content_hash));
CREATE TABLE blocks(block_id, session_id TEXT, ord, start_seq, end_seq, start_ref, end_ref, tier,
    summary_hash TEXT {BLOB}, one_hash TEXT {BLOB}, supersedes_block_id, active, created_at,
    covered_hash, payload_json, PRIMARY KEY(session_id, block_id));
CREATE TABLE refs(session_id TEXT, ord, raw_id, ref, ref_num, PRIMARY KEY(session_id, ord));
CREATE TABLE dead_refs(session_id TEXT, ord, ref, ref_num, recorded_at,
    PRIMARY KEY(session_id, ord));
CREATE TABLE checkpoints(cp_id PRIMARY KEY, session_id TEXT, seq_at, block_set_hash, kind,
    created_at, pinned DEFAULT 0, label, state_hash TEXT {BLOB});
CREATE INDEX idx_checkpoints_session ON checkpoints(session_id, created_at);
CREATE TABLE ccr_entries(session_id TEXT, ord, ccr_key, content_hash TEXT {BLOB},
    PRIMARY KEY(session_id, ord));
"""
_NINTH = f"""
ALTER TABLE sessions ADD namespace; ALTER TABLE sessions ADD origin;
ALTER TABLE sessions ADD last_ingested_seq; ALTER TABLE sessions ADD orphans_json;
ALTER TABLE messages ADD identity; ALTER TABLE messages ADD retired_at;
CREATE TABLE conversations(namespace, conversation_id, session_id TEXT, claimed_at,
    PRIMARY KEY(namespace, conversation_id)) WITHOUT ROWID;
CREATE TABLE session_ext(session_id TEXT, key, value_json, updated_at,
    PRIMARY KEY(session_id, key)) WITHOUT ROWID;
CREATE TABLE kv_store(namespace, key, value_json, updated_at,
    PRIMARY KEY(namespace, key)) WITHOUT ROWID;
CREATE TABLE message_media(session_id TEXT, seq, media_hash TEXT {BLOB},
    PRIMARY KEY(session_id, seq, media_hash)) WITHOUT ROWID;
CREATE INDEX idx_content_refcount ON content(refcount);
"""
_TWELFTH = """
ALTER TABLE messages ADD ts;
CREATE INDEX idx_messages_content_hash ON messages(content_hash);
CREATE TABLE l1_world(sess_raw PRIMARY KEY, ledger_id TEXT, witness_probe, issued_at);
"""
EGRESS_TABLES = "".join(
    f"CREATE TABLE egress_{name}(session_id TEXT, op_seq, PRIMARY KEY(session_id, op_seq));"
    for name in ("flow", "state", "block_flow", "block_state", "usage")
)
_UNNUMBERED = f"""
ALTER TABLE ccr_entries ADD orig_hash TEXT {BLOB};
ALTER TABLE blocks ADD summary_bytes;
ALTER TABLE blocks ADD start_msgid;
ALTER TABLE blocks ADD end_msgid;
ALTER TABLE sessions ADD r3_latched_at; ALTER TABLE sessions ADD fork_egress_watermark;
CREATE TABLE orphan_blocks(session_id TEXT, block_id, one_json, full_json,
    PRIMARY KEY(session_id, block_id));
CREATE TABLE state_fields(session_id TEXT, field, value_json, PRIMARY KEY(session_id, field));
{EGRESS_TABLES}"""
_BRANCH = """
CREATE TABLE fold_journal(session_id TEXT, jseq, kind, block_id, start_seq, end_seq, input_hash,
    created_at);
CREATE TABLE egress_snapshot(session_id TEXT, snap_seq, watermark, input_hash, prefix_ref,
    last_stable_id, created_at, PRIMARY KEY(session_id, snap_seq));
"""
#: Each shape is those before it, and then its own statements.
SHAPES = {"1": _FIRST, "9": _NINTH, "12": _TWELFTH, "latest": _UNNUMBERED, "branch": _BRANCH}


def _json(value):
    return as_javascript(value).decode()


class Database:
    """Use it in a `with`, which commits and closes it."""

    def __init__(self, sessions_folder, shape="9", incremental=False):
        sessions_folder.mkdir(parents=True, exist_ok=True)
        self.path = sessions_folder / "index.db"
        with self:
            self.db.execute(f"PRAGMA auto_vacuum = {2 * incremental}")
            self.db.execute("PRAGMA journal_mode = WAL")
            names = list(SHAPES)
            self.db.executescript("".join(SHAPES[name] for name in names[: names.index(shape) + 1]))

    def __enter__(self):
        self.db = sqlite3.connect(self.path)
        self.db.execute("PRAGMA synchronous = OFF")
        return self

    def __exit__(self, *_):
        self.db.commit()
        self.db.close()

    def insert(self, table, **row):
        marks = ",".join("?" * len(row))
        self.db.execute(f"INSERT INTO {table}({','.join(row)}) VALUES ({marks})", [*row.values()])

    def blob(self, value):
        data = value.encode() if isinstance(value, str) else as_javascript(value)
        digest = hashlib.sha256(data).hexdigest()
        self.db.execute(
            "INSERT INTO content(hash, byte_len, refcount, bytes) VALUES (?, ?, 1, ?) "
            "ON CONFLICT DO UPDATE SET refcount = refcount + 1",
            (digest, len(data), data),
        )
        return digest

    def session(
        self,
        name,
        age=30,
        texts=("hello",),
        stored=None,
        slim=False,
        metadata=None,
        requests=1,
        **columns,
    ):
        for seq, text in enumerate(texts):
            raw, ref = f"r{seq + 1}", f"m{seq + 1:05d}"
            digest = self.blob({"id": raw, "role": "user", "contentType": "text", "text": text})
            self.insert(
                "messages", session_id=name, seq=seq, msg_id=raw, ref=ref, content_hash=digest
            )
            self.insert("refs", session_id=name, ord=seq, raw_id=raw, ref=ref)
        store = content_store(stored or {})
        for position, (ref, entry) in enumerate(store["byRef"].items()):
            hashes = {"content_hash": self.blob(entry)} | (
                {"orig_hash": self.blob(stored[ref])} if slim else {}
            )
            self.insert("ccr_entries", session_id=name, ord=position, ccr_key=ref, **hashes)
        if slim:
            store = {
                "version": 1,
                "ccrSlim": 1,
                "byRef": {ref: {"hash": "0" * 64} for ref in stored},
            }
        row = {
            "updated_at": int((time.time() - age * 86_400) * 1000),
            "stats_json": _json({"requests": requests, "contextTokens": 10}),
            "metadata_json": _json(metadata or {}),
            "ccr_json": _json(store) if stored else None,
        }
        self.insert("sessions", session_id=name, **(row | columns))

    def block(self, name, summary="In brief.", originals="At length."):
        payload = _json(
            {"blockId": "b1", "summary": summary, "active": True, "effectiveMessageIds": []}
        )
        digest = self.blob({"text": originals, "count": 1})
        self.insert(
            "blocks",
            session_id=name,
            block_id="b1",
            ord=0,
            summary_hash=digest,
            payload_json=payload,
        )

    def query(self, sql):
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    def ids(self):
        return {name for (name,) in self.query("SELECT session_id FROM sessions")}

    def assert_sound(self):
        """Every reference has its blob, and every refcount is the true count."""
        assert self.query("PRAGMA integrity_check") == [("ok",)]
        keys = 'SELECT name, "from" FROM sqlite_master, pragma_foreign_key_list(name)'
        pointers = self.query(keys)
        if self.query("SELECT 1 FROM sqlite_master WHERE name = 'egress_snapshot'"):
            pointers.append(("egress_snapshot", "prefix_ref"))
        uses = Counter(h for t, c in pointers for (h,) in self.query(f"SELECT {c} FROM {t}") if h)
        assert uses == dict(self.query("SELECT hash, refcount FROM content"))

    def rows(self, name):
        """A session's rows by table and column, each blob's bytes beside its hash."""
        found = []
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory, db.text_factory = sqlite3.Row, lambda data: ("text", data)
            blobs = dict(map(tuple, db.execute("SELECT hash, bytes FROM content")))
            owned = "SELECT m.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c"
            for (table,) in self.query(f"{owned} WHERE c.name = 'session_id' ORDER BY 1"):
                for row in db.execute(f"SELECT * FROM {table} WHERE session_id = ?", (name,)):
                    cells = {c: (v, blobs.get(v)) for c, v in dict(row).items() if v is not None}
                    found.append((table, cells))
        return found

    def assert_has(self, saves):
        stored = self.query("SELECT session_id, content_hash FROM messages")
        assert saves
        assert not Counter(map(tuple, saves)) - Counter(stored)
