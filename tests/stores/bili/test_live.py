"""index.db while other processes have it open."""

import os
import sqlite3
from contextlib import ExitStack, closing

import pytest

from sessionctl.demo.builder import as_javascript, write
from sessionctl.stores.bili.db import attachment, sweep
from sessionctl.system import database_writer, native
from tests.stores.bili.conftest import scanned, untouched
from tests.support import standin
from tests.support.database import Database
from tests.support.marks import not_on_wine, posix_only
from tests.support.running import after_the_scan, bystander, dead_pid

loses_open_files = posix_only("way to delete a file that is open")


def bulky(proxy, incremental):
    with Database(proxy.sessions, incremental=incremental) as built:
        built.session("old", texts=["x" * 500_000])
    return built


def remove(snapshot, sessions, *, collecting=True):
    guard = snapshot.guard(sessions, collecting=collecting)
    with guard.transaction():
        for session in sessions:
            assert guard.objection(session, None) is None
            guard.drop_rows(session)
    return guard.finish((), lambda: False)


def test_idle_sessions_go_and_later_saves_survive_a_crash(database, proxy, ctl):
    with database:
        database.session("held")
    with standin.running(proxy) as call:
        call("hold", "held"), call("save", "new")
        assert ctl.reasons() == {"fresh": "recent", "held": "live", "new": "live"}
        call("save", "new")
        saves = call("acknowledged")
    assert database.ids() == {"fresh", "held", "new"}
    database.assert_has(saves)
    database.assert_sound()


def test_a_blob_that_gains_a_user_after_the_scan_stays(database, proxy, ctl, monkeypatch):
    ((data,),) = database.query("SELECT bytes FROM content WHERE byte_len > 50000")
    with standin.running(proxy) as call:
        after_the_scan(monkeypatch, lambda: call("save", "new", data.decode()))
        ctl("gc")
    assert database.ids() == {"fresh", "new"}
    database.assert_sound()


def test_space_comes_back_beside_a_proxy(proxy, ctl):
    built = bulky(proxy, incremental=True)
    with standin.running(proxy):
        assert ctl.json("gc")["bytesFreed"] > 490_000
        assert built.path.stat().st_size < 200_000


def test_a_large_wal_is_emptied_though_no_session_goes(proxy, ctl):
    built = Database(proxy.sessions)
    with standin.running(proxy) as call:
        call("save", "new", "x" * 11_000_000), call("save", "new")
        assert ctl.json("gc", "-n")["bytesReclaimable"] > 10_000_000
        ctl("gc")
        assert os.path.getsize(f"{built.path}-wal") == 0
        built.assert_has(call("acknowledged"))


def test_a_full_vacuum_waits_for_the_proxy_to_stop(proxy, ctl):
    built = bulky(proxy, incremental=False)
    with standin.running(proxy):
        assert ctl.json("gc", "--vacuum", "-n")["bytesReclaimable"] == 0
        assert "stop it" in ctl.json("gc", "--vacuum", status=1)["failed"][0]["error"]
        assert built.ids() == set()
        assert built.path.stat().st_size > 500_000
    ctl("gc", "--vacuum")
    assert built.path.stat().st_size < 200_000


@not_on_wine("Restart Manager to tell another's handle from our own")
def test_a_full_vacuum_gives_way_to_a_proxy_that_starts(proxy, ctl, monkeypatch):
    built = bulky(proxy, incremental=False)
    with built:
        built.session("fresh", 1, texts=map(str, range(5000)))
    real = database_writer.Writer.vacuum
    with ExitStack() as stack:

        def vacuum(*arguments):
            stack.enter_context(standin.running(proxy))
            real(*arguments)

        monkeypatch.setattr(sweep, "_LOOK_EVERY", 0)
        monkeypatch.setattr(database_writer.Writer, "vacuum", vacuum)
        ctl("gc", "--vacuum", status=1)
    assert built.query("PRAGMA freelist_count") != [(0,)]
    built.assert_sound()


@pytest.mark.parametrize("obstacle", [None, "proxy", "no room", "no gain"])
def test_tidying_rewrites_the_file_only_where_that_is_free_and_gains(proxy, monkeypatch, obstacle):
    built = bulky(proxy, incremental=False)
    if obstacle == "no gain":
        with built:
            built.session("fresh", 1, texts=["y" * 8_000_000])
    if obstacle == "no room":
        monkeypatch.setattr(database_writer, "volume_of", lambda _: (0, 0, 1000))
    with ExitStack() as stack:
        if obstacle == "proxy":
            stack.enter_context(standin.running(proxy))
        snapshot, sessions = scanned(vacuum=True, tidying=True)
        (compaction,), problems = remove(snapshot, [sessions["old"]])
    assert problems == []
    assert (compaction.shrunk > 490_000) == (obstacle is None)


def test_no_lock_is_taken_for_a_session_without_rows(database, proxy):
    proxy.session("file only")
    snapshot, sessions = scanned()
    with closing(sqlite3.connect(database.path, timeout=0)) as other:
        guard = snapshot.guard([sessions["file only"]], collecting=False)
        with guard.transaction():
            guard.drop_rows(sessions["file only"])
            other.executescript("BEGIN IMMEDIATE; ROLLBACK")
    assert guard.finish((), lambda: False) == ([], [])


def test_a_transaction_ends_once_it_has_much_to_settle(database, monkeypatch):
    monkeypatch.setattr(sweep, "_LEAST_BYTES", 10_000)
    snapshot, sessions = scanned()
    guard = snapshot.guard([*sessions.values()], collecting=True)
    with guard.transaction():
        assert guard.room()
        guard.drop_rows(sessions["old"])
        assert not guard.room()
    guard.finish((), lambda: False)


def test_an_inline_proxy_holds_everything(database, proxy, ctl, home):
    with standin.running(proxy, inline=True) as call:
        call("save", "fresh")
        assert untouched(ctl, proxy, home) == "database-in-use"
    assert ctl.reasons() == {"fresh": "recent"}


@posix_only("locks that name their holder")
def test_a_lock_gives_away_a_process_whose_files_cannot_be_seen(
    database, proxy, ctl, home, monkeypatch
):
    monkeypatch.setattr(native, "survey_holders", lambda: lambda _: [])
    with standin.running(proxy, inline=True):
        assert untouched(ctl, proxy, home) == "database-in-use"


def test_a_process_that_has_only_opened_the_file_counts(database, proxy, ctl, home):
    with bystander("import sqlite3\ndb = sqlite3.connect(sys.argv[1])", database.path):
        assert untouched(ctl, proxy, home) == "database-in-use"


def test_the_pid_in_the_lock_file_counts_while_it_lives(database, proxy, ctl, home):
    write(proxy.sessions / "index.db.lock", as_javascript({"pid": os.getpid()}), 0)
    assert untouched(ctl, proxy, home) == "database-in-use"
    write(proxy.sessions / "index.db.lock", as_javascript({"pid": dead_pid()}), 0)
    assert ctl.reasons() == {"fresh": "recent"}


def test_a_process_that_attaches_after_the_scan_is_noticed(database, proxy, ctl, monkeypatch):
    with ExitStack() as stack:
        after_the_scan(
            monkeypatch, lambda: stack.enter_context(standin.running(proxy, inline=True))
        )
        assert ctl.reasons()["old"] == "database-in-use"


@loses_open_files
@pytest.mark.parametrize("visible", [True, False])
def test_nothing_is_written_beside_a_proxy_that_has_lost_its_wal(
    database, proxy, ctl, home, monkeypatch, visible
):
    if not visible:
        monkeypatch.setattr(native, "survey_holders", lambda: lambda _: [])
        monkeypatch.setattr(attachment, "can_look_into", lambda _: False)
    with standin.running(proxy):
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{database.path}{suffix}")
        assert untouched(ctl, proxy, home) == "database-wal-lost"
    assert ctl.reasons() == {"fresh": "recent"}


@loses_open_files
def test_a_second_proxy_does_not_hide_that_the_first_has_lost_its_wal(database, proxy, ctl):
    with standin.running(proxy):
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{database.path}{suffix}")
        with standin.running(proxy):
            assert ctl.reasons()["old"] == "database-wal-lost"


def test_a_proxy_on_another_database_holds_nothing(database, proxy, ctl, home):
    Database(home / "other")
    with standin.running(proxy, sessions=home / "other") as call:
        call("hold", "old")
        assert ctl.reasons() == {"fresh": "recent"}


@loses_open_files
def test_a_wal_that_is_lost_after_the_last_look_around_stops_the_first_write(database, proxy):
    with standin.running(proxy):
        snapshot, sessions = scanned()
        guard = snapshot.guard([sessions["old"]], collecting=True)
        with guard.transaction():
            for suffix in ("-wal", "-shm"):
                os.unlink(f"{database.path}{suffix}")
            with pytest.raises(OSError, match="without its WAL"):
                guard.objection(sessions["old"], None)
        guard.finish((), lambda: True)


def test_nothing_is_compacted_if_the_schema_has_changed_since_the_scan(proxy):
    built = bulky(proxy, incremental=False)
    with built:
        built.db.execute("DELETE FROM content")
    guard = scanned(vacuum=True)[0].guard([], collecting=True)
    with built:
        built.db.execute("CREATE TRIGGER t AFTER DELETE ON refs BEGIN SELECT 1; END")
    guard.finish((), lambda: False)
    assert built.path.stat().st_size > 500_000
