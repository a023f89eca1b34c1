import errno
import os
import time
from contextlib import closing
from pathlib import Path

import pytest

from sessionctl.model.errors import DamagedError
from sessionctl.system import database, database_users, database_writer
from sessionctl.system.database_writer import Writer
from tests.support.agent_databases import attached, create, sql

FILL = "INSERT INTO t SELECT zeroblob(100000) FROM json_each('[1,2,3,4,5,6,7,8,9,10]')"


@pytest.fixture
def path(home):
    return str(create(home / "a #1 100%.db", f"CREATE TABLE t (v); {FILL}", incremental=True))


def test_text_that_is_not_utf8_is_mended_and_no_row_is_lost_or_repeated(home):
    rows = "('a'), (CAST(x'ff41' AS TEXT)), (x'ff'), (2)"
    path = create(home / "a.db", f"CREATE TABLE t (v); INSERT INTO t VALUES {rows}")
    with database.reading(str(path)) as db:
        found = list(database.select(db, "SELECT v FROM t WHERE rowid > ? ORDER BY rowid", (0,)))
    assert found == [("a",), ("\ufffdA",), (b"\xff",), (2,)]


def test_a_path_is_never_taken_for_a_host_or_for_options():
    assert database.uri(r"\\?\C:\a#b", "mode=ro") == "file:%5C%5C%3F%5CC%3A%5Ca%23b?mode=ro"


def test_reading_cannot_write(path):
    with pytest.raises(DamagedError, match="readonly"), database.reading(path) as db:
        db.execute("DELETE FROM t")


def test_a_missing_database_is_not_made(home):
    with pytest.raises(DamagedError), database.reading(str(home / "no.db")):
        pass
    with pytest.raises(OSError, match="unable to open"):
        Writer(str(home / "no.db"))
    assert not (home / "no.db").exists()


def test_closing_never_deletes_the_wal(path):
    with closing(Writer(path)) as writer, writer.transaction():
        writer.db.execute("DELETE FROM t")
    assert os.path.exists(f"{path}-wal")


def test_a_refusal_leaves_nothing_open(path):
    def refuse():
        raise OSError("no")

    with pytest.raises(OSError, match="no"):
        Writer(path, refuse)
    sql(path, "SELECT count(*) FROM t")
    assert not os.path.exists(f"{path}-wal"), "only the last connection removes it"


def test_an_interrupted_transaction_changes_nothing(path):
    with closing(Writer(path)) as writer, pytest.raises(KeyboardInterrupt), writer.transaction():
        writer.db.execute("DELETE FROM t")
        raise KeyboardInterrupt
    assert sql(path, "SELECT count(*) FROM t") == [(10,)]


@pytest.mark.parametrize("step", ["shrink", "vacuum", None])
def test_the_figures_are_what_happened_on_disk(path, step):
    before, writer = os.path.getsize(path), Writer(path)
    with writer.transaction():
        writer.db.execute("DELETE FROM t")
    if step:
        getattr(writer, step)(bool)
    done = writer.close()
    assert done.freed_inside > 990_000
    assert done.shrunk == before - sum(database.size_on_disk(path))
    assert (done.shrunk > 990_000) == bool(step)


def test_a_vacuum_without_room_is_refused(path, monkeypatch):
    monkeypatch.setattr(database_writer, "volume_of", lambda _: (0, 0, 1_500_000))
    with closing(Writer(path)) as writer, pytest.raises(OSError, match="needs 2") as raised:
        writer.vacuum(bool)
    assert raised.value.errno == errno.ENOSPC


def test_long_work_is_done_in_turns_with_pauses(path, monkeypatch):
    clock, pauses = [1000.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with closing(Writer(path)) as writer:
        monkeypatch.setattr(time, "sleep", lambda s: pauses.append((s, writer.db.in_transaction)))

        def step():
            clock[0] += 0.125
            return clock[0] < 1000.7

        writer.in_turns(step, bool)
        assert pauses == [(pytest.approx(0.15), False)] * 2


def test_a_reader_prevents_the_checkpoint_and_is_named(path):
    with attached(path, f"{FILL}; BEGIN; SELECT count(*) FROM t") as reader:
        assert database_users.in_transaction(path) in (reader.pid, 0)
        with closing(Writer(path)) as writer:
            assert not writer.checkpoint()
        assert Path(f"{path}-wal").stat().st_size


def test_an_idle_connection_is_attached_and_no_more(path):
    assert database_users.attached(path) is None
    with attached(path) as other:
        assert database_users.attached(path) in (other.pid, 0)
        assert database_users.in_transaction(path) is None


def test_reading_on_a_full_disk_makes_no_side_file(path, monkeypatch):
    monkeypatch.setattr(database, "volume_of", lambda _: (0, 0, 0))
    with database.reading(path) as db:
        assert db.execute("SELECT count(*) FROM t").get == 10
    assert not os.path.exists(f"{path}-shm")
