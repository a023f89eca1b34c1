"""Sessions in index.db."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from sessionctl.demo.builder import as_javascript, write
from sessionctl.stores.bili.db import attachment, writer
from tests.support.database import EGRESS_TABLES, SHAPES, Database
from tests.support.running import after_the_scan, bystander, dead_pid, spawn, tree
from tests.support.servers import serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="rows are removed on Linux only")

STUB = "📦 [acp-stored #m00002 · shell output]"
# Like the proxy, this also reads the file as a plain one, which drops SQLite's lock on it.
PROXY = """
import sqlite3
db = sqlite3.connect(sys.argv[1])
with db:
    db.execute("UPDATE sessions SET title = 'only in the WAL'")
open(sys.argv[1], 'rb').close()
"""


@pytest.fixture
def database(proxy):
    with Database(proxy.sessions, "latest") as built:
        built.session("old", texts=["shared", "x" * 50_000])
        built.session("fresh", 1, texts=["shared"])
    return built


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
        patch.setattr(writer, "volume_of", lambda _: (0, 0, 1000))
        assert "vacuum needs" in ctl("gc", "--vacuum", status=1).err
    database.assert_sound()


def untouched(ctl, proxy, home):
    """The one reason for which everything that would go was kept."""
    proxy.session("file only"), proxy.companion("orphan", {"m00001": "x"})
    before = tree(home)
    reasons = set(ctl.reasons("--vacuum").values()) - {"recent"}
    assert tree(home) == before
    assert "that would otherwise go" in ctl("gc", "-n").out
    (reason,) = reasons
    return reason


@pytest.mark.parametrize("visible", [True, False])
def test_a_process_attached_keeps_everything_and_loses_nothing(
    database, proxy, ctl, home, monkeypatch, visible
):
    if not visible:  # as for another user's process, which only its lock gives away
        monkeypatch.setattr(attachment, "open_files", dict)
    with bystander(PROXY, database.path):
        assert untouched(ctl, proxy, home) == "database-in-use"
        assert ctl.json("show", "old")["title"] == "only in the WAL"
    assert database.query("SELECT DISTINCT title FROM sessions") == [("only in the WAL",)]
    assert ctl.reasons() == {"fresh": "recent"}


def test_a_process_that_has_only_opened_the_file_counts(database, proxy, ctl, home):
    with bystander("import sqlite3\ndb = sqlite3.connect(sys.argv[1])", database.path):
        assert untouched(ctl, proxy, home) == "database-in-use"


def test_the_pid_in_the_lock_file_counts_while_it_lives(database, proxy, ctl, home):
    write(proxy.sessions / "index.db.lock", as_javascript({"pid": os.getpid()}), 30)
    assert untouched(ctl, proxy, home) == "database-in-use"
    write(proxy.sessions / "index.db.lock", as_javascript({"pid": dead_pid()}), 0)
    assert ctl.reasons() == {"fresh": "recent"}


@pytest.mark.parametrize("late", [False, True])
def test_a_registered_proxy_keeps_rows_but_not_other_files(database, proxy, ctl, monkeypatch, late):
    path = proxy.session("file only")
    with serving(lambda request: request.reply({"ok": True, "sessions": []})) as server:
        content = as_javascript(
            {"pid": os.getpid(), "origin": server.url, "startedAt": time.time() * 1000}
        )
        register = lambda: write(proxy.state / "instances/i.json", content, 0)  # noqa: E731
        after_the_scan(monkeypatch, register) if late else register()
        assert ("old" in ctl.reasons("--dry-run")) != late
        assert ctl.reasons() == {"fresh": "recent", "old": "database-in-use"}
    assert (path.exists(), "old" in database.ids()) == (False, True)


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE pf_rows(session_id)",
        "ALTER TABLE messages ADD thumbnail_hash",
        "ALTER TABLE l1_world ADD world REFERENCES content(hash)",
        "ALTER TABLE refs DROP ref_num",
        "CREATE TRIGGER t AFTER DELETE ON refs BEGIN SELECT 1; END",
    ],
)
def test_an_unknown_shape_is_read_but_never_written(database, proxy, ctl, home, change):
    with database:
        database.db.execute(change)
    assert untouched(ctl, proxy, home) == "database-unknown-schema"
    assert ctl("export", "old", "1", "-o", "-").out == "shared"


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


def test_nothing_is_written_where_attachment_cannot_be_told(
    database, proxy, ctl, home, monkeypatch
):
    monkeypatch.setattr(attachment, "sys", type("System", (), {"platform": "darwin"}))
    assert untouched(ctl, proxy, home) == "database-unprovable"


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE sessions SET updated_at = updated_at + 1",
        "INSERT INTO checkpoints(session_id, pinned) VALUES ('old', 1)",
        "UPDATE sessions SET parent_session_id = 'old' WHERE session_id = 'fresh'",
        "CREATE TABLE pf_rows(session_id)",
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
    ctl("gc", status="TABLE" in change)
    assert ("old" in database.ids(), path.exists()) == (True, True)


def test_a_process_that_attaches_after_the_scan_is_noticed(database, ctl, monkeypatch, request):
    attached = bystander(PROXY, database.path)
    request.addfinalizer(lambda: attached.__exit__(None, None, None))
    after_the_scan(monkeypatch, attached.__enter__)
    assert ctl.reasons()["old"] == "database-in-use"


def test_nobody_can_join_between_two_transactions(database):
    held = writer.Writer(str(database.path), [])
    read = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('ANALYZE')"
    joined = subprocess.run([sys.executable, "-c", read, database.path], capture_output=True)
    held.close()
    assert b"database is locked" in joined.stderr


def test_a_row_that_appears_after_the_scan_saves_the_file(database, proxy, ctl, monkeypatch):
    def import_it():
        with database:
            database.session("s", 0)

    ctl("gc"), proxy.session("s")
    after_the_scan(monkeypatch, import_it)
    assert ctl.reasons()["s"] == "changed"


def in_mid_transaction(action):
    return f"""
import os, signal, sqlite3
from sessionctl.stores.bili.db.writer import Writer
real = Writer.drop
def drop(self, name):
    real(self, name)
    {action}
Writer.drop = drop
"""


@pytest.mark.parametrize(
    ("action", "status"),
    [
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("raise sqlite3.OperationalError('disk is full')", 1),
    ],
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
    assert "bili sessions restore" in ctl("export", "away", status=1).err
    assert "bili sessions archive old" in ctl("archive", "old", status=1).err
    assert tree(home) == before


def test_verify_finds_a_damaged_blob(database, ctl):
    assert "hash-mismatch" not in ctl.findings("--verify")
    with database:
        database.db.execute("UPDATE content SET bytes = 'rot' WHERE refcount = 2")
    assert "1 blob" in ctl.findings("--verify", status=1)["hash-mismatch"]["message"]


def test_a_path_with_uri_characters(database, proxy, ctl, home, monkeypatch):
    odd = shutil.move(proxy.sessions, home / "a?b#c%20 'd")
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


def test_a_linked_database_is_never_written(database, proxy, ctl, home):
    database.path.symlink_to(shutil.move(database.path, home / "real.db"))
    assert untouched(ctl, proxy, home) == "folder-unreadable"
