"""Sessions that have rows, into an archive and back."""

import os

import pytest

from tests.stores.bili.conftest import scanned
from tests.support import standin
from tests.support.database import SHAPES, Database
from tests.support.marks import posix_only

STUB = "📦 [acp-stored #m00002 · shell output]"


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_and_files_come_back_as_they_were(proxy, ctl, shape):
    with Database(proxy.sessions, shape) as built:
        built.session("s", texts=["shared", STUB], stored={"m00002": "stored"}, kstate_json=b"{}")
        built.block("s"), built.session("other", 1, texts=["shared"])
    record, before = proxy.session("s"), built.rows("s")
    ctl("archive", "s")
    assert built.rows("s") == []
    assert not record.exists()
    built.assert_sound()
    ctl("restore", "s")
    assert built.rows("s") == before
    assert record.exists()
    built.assert_sound()


@pytest.mark.parametrize("slim", [False, True])
def test_an_archived_session_is_read_from_its_own_rows(database, ctl, slim):
    with database:
        database.session("s", texts=["typed", STUB], stored={"m00002": "stored"}, slim=slim)
        database.block("s")
    exported = ctl("export", "s").out
    ctl("archive", "s")
    database.path.unlink()
    assert ctl("export", "s").out == exported
    assert ctl("export", "s", "1", "-o", "-").out == "typed"
    assert ctl("export", "s", "2", "-o", "-").out == "stored"
    assert ctl.json("show", "s")["storedRefs"] == ["m00002"]


@pytest.mark.parametrize(
    ("reason", "columns"),
    [
        ("archived", {"status": "archived"}),
        ("egress", {"metadata": {"egressAuthority": True}}),
        ("unknown-data", {"starred": 1}),
    ],
)
def test_a_session_that_no_archive_could_hold_whole_stays(database, ctl, reason, columns):
    with database:
        database.db.execute("ALTER TABLE sessions ADD starred")
        database.session("s", **columns)
    assert scanned()[1]["s"].unarchivable.code == reason
    ctl("archive", "s", status=1)
    assert "s" in database.ids()


@pytest.mark.parametrize(
    ("change", "objects"),
    [("UPDATE refs SET ref_num = 7", True), ("UPDATE sessions SET last_ingested_seq = 7", False)],
)
def test_rows_go_only_if_they_are_still_those_copied(database, tmp_path, change, objects):
    snapshot, sessions = scanned()
    saved = snapshot.copy_rows(sessions["old"], str(tmp_path))
    with database:
        database.db.execute(change)
    guard = snapshot.guard([sessions["old"]], collecting=False)
    with guard.transaction():
        assert bool(guard.objection(sessions["old"], saved)) == objects
    guard.finish((), lambda: False)


def test_restore_never_mixes_with_a_session_begun_afresh(database, ctl):
    ctl("archive", "old")
    with database:
        database.session("old", 0, texts=["starting over"])
    afresh = database.rows("old")
    ctl("restore", "old", status=1)
    assert database.rows("old") == afresh


def test_restore_waits_while_a_proxy_has_that_id_in_memory(database, proxy, ctl):
    ctl("archive", "old")
    with standin.running(proxy) as call:
        call("hold", "old")
        assert "afresh" in ctl("restore", "old", status=1).err
    assert "old" not in database.ids()


@posix_only("way to delete a file that is open")
@pytest.mark.parametrize("inline", [False, True])
def test_restore_writes_nothing_beside_a_proxy_that_has_lost_its_wal(database, proxy, ctl, inline):
    ctl("archive", "old")
    with standin.running(proxy, inline=inline):
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{database.path}{suffix}")
        assert "WAL" in ctl("restore", "old", status=1).err
    assert "old" not in database.ids()
