"""Sessions in index.db."""

import shutil

import pytest

from sessionctl.demo.builder import write
from sessionctl.system import database_writer
from tests.stores.bili.conftest import untouched
from tests.support.database import EGRESS_TABLES, SHAPES, Database
from tests.support.marks import WINDOWS, needs_symlinks
from tests.support.running import KILL, KILLED, after_the_scan, spawn, tree

STUB = "📦 [acp-stored #m00002 · shell output]"


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_read_and_collected(proxy, ctl, shape):
    with Database(proxy.sessions, shape) as built:
        for name, age in (("old", 30), ("fresh", 1)):
            built.session(
                name,
                age,
                ["shared", STUB, name],
                {"m00002": f"{name} text"},
                slim=shape in ("latest", "branch"),
            )
            built.insert(
                "checkpoints", cp_id=name, session_id=name, state_hash=built.blob(name * 9)
            )
            if shape not in ("1", "9"):
                built.insert("l1_world", sess_raw=f"raw {name}", ledger_id=name)
        if shape == "branch":
            built.insert(
                "egress_snapshot", session_id="fresh", snap_seq=0, prefix_ref=built.blob("old" * 9)
            )
    assert ctl("export", "old", "m2", "-o", "-").out == "old text"
    assert ctl.reasons() == {"fresh": "recent"}
    built.assert_sound()
    assert built.ids() == {"fresh"}
    assert shape in ("1", "9") or built.query("SELECT ledger_id FROM l1_world") == [("fresh",)]
    assert [
        text for text in ("shared", "fresh text") if text not in ctl("export", "fresh").out
    ] == []


def test_a_database_created_in_egress_mode(proxy, ctl):
    with Database(proxy.sessions, "1") as built:
        tables = ("messages", "blocks", "checkpoints", "ccr_entries", "content")
        built.db.executescript("".join(f"DROP TABLE {name};" for name in tables) + EGRESS_TABLES)
        built.session("s", texts=[], metadata={"egressAuthority": True})
    assert ctl.reasons("--vacuum") == {"s": "egress"}
    assert "bili export" in ctl("export", "s", status=1).err
    assert ctl.json("doctor")["stores"][0]["sessions"] == 1


def field(database, name, value):
    database.session("s")
    database.insert("state_fields", session_id="s", field=name, value_json=value)


KEEPS = {
    "recent": lambda d: d.session("s", 1),
    "compressed by a block": lambda d: (d.session("s"), d.block("s")),
    "compressed by its counter": lambda d: d.session("s", next_block_id=2),
    "compressed by its stats": lambda d: d.session(
        "s", kstate_json='{"stats":{"compressionCount":1}}'
    ),
    "compressed by orphans_json": lambda d: d.session("s", orphans_json='{"b1":{}}'),
    "compressed by orphan_blocks": lambda d: (
        d.session("s"),
        d.insert("orphan_blocks", session_id="s"),
    ),
    "too-large by its request": lambda d: d.session("s", metadata={"rawInputTokens": 1_000_001}),
    "too-large by its store": lambda d: d.session("s", stored={"m00002": "你" * 999_991}),
    "too-large by a slim store": lambda d: d.session(
        "s", stored={"m00002": "你" * 999_991}, slim=True
    ),
    "archived": lambda d: d.session("s", status="archived"),
    "pinned": lambda d: (d.session("s"), d.insert("checkpoints", session_id="s", pinned=1)),
    "egress by a flag": lambda d: d.session("s", metadata={"egressAuthority": True}),
    "egress by rows": lambda d: (d.session("s"), d.insert("egress_usage", session_id="s")),
    "rules in the state": lambda d: d.session("s", kstate_json='{"rules":[{"id":"rule1"}]}'),
    "rules that were cleared": lambda d: d.session("s", kstate_json='{"nextRuleId":2}'),
    "rules in a field": lambda d: field(d, "rules", '[{"id":"rule1"}]'),
    "rules counted in a field": lambda d: field(d, "nextRuleId", "2"),
    "absorbed in the state": lambda d: d.session("s", kstate_json='{"absorbed":[{}]}'),
    "absorbed in a field": lambda d: field(d, "absorbed", "[{}]"),
    "threads without a summary": lambda d: (
        d.session("s"),
        d.insert("session_ext", session_id="s", key="threads:mirror:meta", value_json="{}"),
    ),
    "checkpoint": lambda d: (d.session("s"), d.insert("checkpoints", session_id="s", label="x")),
    "retired": lambda d: (
        d.session("s"),
        d.insert("messages", session_id="s", seq=9, retired_at=1),
    ),
    "fork": lambda d: d.session("s", metadata={"publicSnapshotRetained": True}),
    "ancestor": lambda d: (d.session("s"), d.session("child", 1, parent_session_id="s")),
    "unreadable metadata": lambda d: d.session("s", metadata_json="{"),
    "unreadable store": lambda d: d.session("s", ccr_json="{"),
    "unreadable time": lambda d: d.session("s", updated_at="yesterday"),
    "unreadable status": lambda d: d.session("s", status="frozen"),
}


@pytest.mark.parametrize("rule", KEEPS)
def test_each_keep_rule_on_its_own(database, ctl, rule):
    with database:
        KEEPS[rule](database)
    assert ctl.reasons()["s"] == rule.split()[0]
    assert {"s", "old"} & database.ids() == {"s"}


@pytest.mark.parametrize(("name", "value"), [("rules", "[ ]"), ("nextRuleId", "1"), ("x", "[1]")])
def test_a_field_that_holds_nothing_of_value_keeps_nothing(database, ctl, name, value):
    with database:
        field(database, name, value)
    assert ctl.reasons() == {"fresh": "recent"}


def test_text_that_is_not_utf8_is_no_obstacle(database, ctl):
    with database:
        database.db.execute("UPDATE sessions SET title = CAST(x'61eda0bd' AS TEXT)")
    assert ctl.reasons() == {"fresh": "recent"}


def test_both_copies_go_or_neither(database, proxy, ctl):
    with database:
        database.session("file is fresh"), database.session("file is compressed")
    files = [proxy.session("old"), proxy.companion("old", {"m00009": "x"}), proxy.session("fresh")]
    proxy.session("file is fresh", 1), proxy.session("file is compressed", summary="x")
    assert ctl.reasons() == {
        "fresh": "recent",
        "file is fresh": "recent",
        "file is compressed": "compressed",
    }
    assert ([path.exists() for path in files], len(database.ids())) == ([False, False, True], 3)


def test_rows_protect_companions_and_exports(database, proxy, ctl):
    with database:
        database.session("s", 1, stored={"m00007": "text"}, slim=True)
    flat = [write(proxy.retrieve / f"m0000{n}.txt", b"x", 30) for n in (1, 7, 9)]
    exports = [proxy.export("s", "m00007", "text"), proxy.export("s", "m00008", "only copy")]
    companion = proxy.companion("fresh", {"m00005": "x"})
    ctl("gc")
    assert [p.exists() for p in (*flat, *exports, companion)] == [
        True,
        True,
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("refcount", [0, 1, 99])
def test_stored_refcounts_are_not_trusted(database, ctl, refcount):
    with database:
        database.db.execute("UPDATE content SET refcount = ?", (refcount,))
    ctl("gc")
    database.assert_sound()
    assert ctl("export", "fresh", "1", "-o", "-").out == "shared"


def test_a_blob_shared_across_batches_goes_with_its_last_user(proxy, ctl):
    with Database(proxy.sessions) as built:
        for number in range(600):
            built.session(f"s{number}", texts=["shared"])
    assert len(ctl.json("gc")["items"]) == 600
    assert built.query("SELECT count(*) FROM content") == [(0,)]


@pytest.mark.parametrize(
    ("incremental", "flags", "shrinks"),
    [(False, [], False), (True, [], True), (False, ["--vacuum"], True)],
)
def test_bytes_freed_is_only_what_the_file_shrank(proxy, ctl, incremental, flags, shrinks):
    with Database(proxy.sessions, incremental=incremental) as built:
        built.session("old", texts=["x" * 500_000])
    size = built.path.stat().st_size
    assert bool(ctl.json("gc", "-n", *flags)["bytesReclaimable"]) == shrinks
    done = ctl.json("gc", *flags)
    assert done["bytesFreed"] == size - built.path.stat().st_size
    assert (done["bytesFreed"] > 490_000, done["bytesFreedInDatabase"] > 490_000) == (shrinks, True)


def test_vacuum_drops_unreferenced_blobs_and_checks_for_room(database, ctl):
    with database:
        database.blob("nobody's")
    facts = ctl.json("doctor")["stores"][0]["database"]
    assert (facts["unreferencedBlobs"], facts["unreferencedBytes"], facts["storageMode"]) == (
        1,
        8,
        "sqlite",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database_writer, "volume_of", lambda _: (0, 0, 1000))
        assert "vacuum needs" in ctl("gc", "--vacuum", status=1).err
    database.assert_sound()


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE checkpoints DROP label",
        "ALTER TABLE content RENAME refcount TO uses; DROP INDEX idx_content_refcount",
        "DROP TABLE blocks",
        "CREATE TABLE notes(session_id REFERENCES sessions ON DELETE CASCADE)",
        "CREATE TRIGGER t AFTER DELETE ON refs BEGIN SELECT 1; END",
    ],
)
def test_a_shape_that_is_not_safe_to_write_is_still_read(database, proxy, ctl, home, change):
    with database:
        database.db.executescript(change)
    assert untouched(ctl, proxy, home) == "database-unknown-schema"
    assert ctl("export", "old", "1", "-o", "-").out == "shared"


@pytest.mark.parametrize(
    "change",
    [
        "PRAGMA user_version = 99",
        "CREATE VIEW titles AS SELECT title FROM sessions",
        "CREATE TABLE prices(model, cents); INSERT INTO prices VALUES ('small', 3)",
        "CREATE TABLE notes(session_id, note); INSERT INTO notes VALUES ('fresh', 'x')",
        "ALTER TABLE messages ADD flags INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE l1_world ADD world REFERENCES content(hash)",
    ],
)
def test_a_harmless_addition_holds_nothing(database, ctl, change):
    with database:
        database.db.executescript(change)
    ctl("gc", "--vacuum")
    assert database.ids() == {"fresh"}
    database.assert_sound()


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE notes(session_id, note); INSERT INTO notes VALUES ('s', 'x')",
        "ALTER TABLE refs ADD starred DEFAULT 0; UPDATE refs SET starred = session_id = 's'",
    ],
)
def test_unknown_data_keeps_only_its_own_session(database, ctl, change):
    with database:
        database.session("s")
        database.db.executescript(change)
    assert ctl.reasons() == {"s": "unknown-data", "fresh": "recent"}
    assert database.ids() == {"s", "fresh"}


@pytest.mark.parametrize(
    "change", ["CREATE TABLE drafts(body)", "ALTER TABLE egress_flow ADD body_hash"]
)
def test_a_blob_stays_while_its_count_tells_of_a_pointer_that_we_do_not_know(proxy, ctl, change):
    with Database(proxy.sessions, "latest") as built:
        built.session("old", texts=[])
        built.insert("checkpoints", session_id="old", state_hash=built.blob("wanted"))
        built.blob("wanted")
        built.db.execute(change)
    ctl("gc", "--vacuum")
    assert built.ids() == set()
    assert built.query("SELECT refcount, bytes FROM content") == [(1, b"wanted")]


def test_an_unreadable_database_keeps_everything(proxy, ctl, home):
    write(proxy.sessions / "index.db", b"not a database" * 100, 30)
    proxy.export("maybe a row's", "m00001", "only copy")
    assert untouched(ctl, proxy, home) == "database-unreadable"


@pytest.mark.parametrize("where", ["environment", "config"])
def test_mysql_keeps_everything(proxy, ctl, home, monkeypatch, where):
    if where == "config":
        write(
            home / ".config/billion-context/billion-context.json",
            b'{"storage":{"backend":"mysql"}}',
            0,
        )
    else:
        monkeypatch.setenv("BILI_STORAGE_BACKEND", "mysql")
    assert untouched(ctl, proxy, home) == "database-mysql"


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE sessions SET updated_at = updated_at + 1",
        "INSERT INTO checkpoints(session_id, pinned) VALUES ('old', 1)",
        "UPDATE sessions SET parent_session_id = 'old' WHERE session_id = 'fresh'",
        "UPDATE messages SET retired_at = 1",
        "INSERT INTO sessions(session_id, parent_session_id) VALUES ('new', 'old')",
        "CREATE TABLE notes AS SELECT 'old' AS session_id",
        "CREATE TRIGGER t AFTER DELETE ON refs BEGIN SELECT 1; END",
    ],
)
def test_eligibility_is_checked_again_inside_the_transaction(
    database, proxy, ctl, monkeypatch, change
):
    def alter():
        with database:
            database.db.execute(change)

    path = proxy.session("old")
    after_the_scan(monkeypatch, alter)
    ctl("gc")
    assert ("old" in database.ids(), path.exists()) == (True, True)


def test_a_row_that_appears_after_the_scan_saves_the_file(database, proxy, ctl, monkeypatch):
    def import_it():
        with database:
            database.session("s", 0)

    ctl("gc"), proxy.session("s")
    after_the_scan(monkeypatch, import_it)
    assert ctl.reasons()["s"] == "changed"


def in_mid_transaction(action):
    return f"""
import os, signal, apsw
from sessionctl.stores.rows import deleting
real = deleting.delete
def delete(*arguments):
    real(*arguments)
    {action}
deleting.delete = delete
"""


@pytest.mark.parametrize(
    ("action", "status"), [(KILL, KILLED), ("raise apsw.FullError('disk is full')", 1)]
)
def test_a_kill_or_failure_in_mid_transaction_leaves_the_session_whole(
    database, proxy, ctl, action, status
):
    companion = proxy.companion("old", {"m00009": "stored"})
    assert spawn("gc", prelude=in_mid_transaction(action)).status == status
    database.assert_sound()
    assert [ctl("export", "old", ref, "-o", "-").out for ref in ("1", "9")] == ["shared", "stored"]
    ctl("gc")
    assert (database.ids(), companion.exists()) == ({"fresh"}, False)


def test_refs_come_from_the_ledger_and_the_best_row(proxy, ctl):
    with Database(proxy.sessions) as built:
        built.session("s", texts=["first", "second"])
        built.db.execute("UPDATE refs SET ref = CASE ord WHEN 0 THEN 'm00002' ELSE 'm00001' END")
        for seq, retired in ((2, None), (3, 1)):
            digest = built.blob({"text": f"edit {seq}"})
            built.insert(
                "messages",
                session_id="s",
                seq=seq,
                msg_id="r1",
                content_hash=digest,
                retired_at=retired,
            )
    assert [ctl("export", "s", ref, "-o", "-").out for ref in ("1", "2")] == ["second", "edit 2"]


@pytest.mark.parametrize(("requests", "text"), [(5, "row"), (6, "file")])
def test_the_file_wins_only_when_it_is_ahead(proxy, ctl, requests, text):
    with Database(proxy.sessions) as built:
        built.session("s", texts=["row"], requests=5)
    proxy.session("s", texts=["file"], requests=requests)
    assert ctl("export", "s", "1", "-o", "-").out == text


def test_list_show_and_export_of_rows(database, ctl, home):
    with database:
        database.block("old"), database.session("away", texts=[], status="archived")
    before = tree(home)
    assert {s["id"]: s["archived"] for s in ctl.json("list")["sessions"]} == {
        "old": False,
        "fresh": False,
        "away": True,
    }
    shown, (shared,) = (
        ctl.json("show", "old"),
        database.query("SELECT byte_len FROM content WHERE refcount = 2"),
    )
    assert (shown["sharedBytes"], shown["exclusiveBytes"] > 50_000) == (shared[0], True)
    assert [
        text
        for text in ("In brief.", "At length.", "shared")
        if text not in ctl("export", "old").out
    ] == []
    refusal = " ".join(ctl("export", "away", status=1).err.split())
    assert "stop the proxy first, then: bili sessions restore away" in refusal
    assert tree(home) == before


def test_verify_finds_a_damaged_blob(database, ctl):
    assert "hash-mismatch" not in ctl.findings("--verify")
    with database:
        database.db.execute("UPDATE content SET bytes = 'rot' WHERE refcount = 2")
    assert "1 blob" in ctl.findings("--verify", status=1)["hash-mismatch"]["message"]


def test_a_path_with_uri_characters(database, proxy, ctl, home, monkeypatch):
    odd = shutil.move(proxy.sessions, home / ("a#c%20 'd" if WINDOWS else "a?b#c%20 'd"))
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(odd))
    assert ctl.reasons("--vacuum") == {"fresh": "recent"}


def test_an_export_from_the_file_says_so_when_the_database_is_unreadable(proxy, ctl):
    proxy.session("s")
    path = write(proxy.sessions / "index.db", b"not a database" * 100, 0)
    done = ctl("export", "s", "1", "-o", "-")
    assert (done.out, str(path) in done.err, str(path) in ctl("export", "s").out) == (
        "hello",
        True,
        True,
    )


@needs_symlinks
def test_a_linked_database_is_never_written(database, proxy, ctl, home):
    database.path.symlink_to(shutil.move(database.path, home / "real.db"))
    assert untouched(ctl, proxy, home) == "folder-unreadable"
