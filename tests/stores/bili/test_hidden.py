"""Sessions that a run cannot read or cannot reach, and what they need."""

import shutil
from pathlib import Path

import pytest

from sessionctl.demo.builder import write
from sessionctl.state import paths, volumes
from sessionctl.system import native
from tests.stores.bili.conftest import scanned
from tests.support.database import Database
from tests.support.frames import KEY, encrypted, rewrite
from tests.support.marks import needs_folder_links, needs_symlinks
from tests.support.running import after_the_scan, tree

ASIDE = ".corrupt-1790000000000"


def child_of(proxy, parent, name="child", age=1):
    return proxy.session(name, age, metadata={"derivedFromSessionId": parent})


def locked(path, age):
    return write(path, encrypted(path.read_bytes()), age)


def test_a_quarantined_record_keeps_its_store_and_exports(proxy, ctl, home):
    write(proxy.path("s", f".json{ASIDE}"), proxy.session("s").read_bytes(), 30)
    proxy.companion("s", {"m00001": "x"}), proxy.export("s", "m00002", "y"), proxy.spill("s")
    before = tree(home)
    assert ctl.reasons() == {"s": "quarantined"}
    assert tree(home) == before


def test_a_session_begun_afresh_goes_if_the_quarantined_record_needs_nothing_of_it(proxy, ctl):
    record, spill = proxy.session("s"), proxy.spill("s")
    write(proxy.path("s", f".json{ASIDE}"), b"{", 30)
    ctl("gc")
    assert not record.exists()
    assert spill.exists()


@pytest.mark.parametrize(
    "mishap",
    [
        lambda path: path.rename(f"{path}{ASIDE}"),
        lambda path: rewrite(path, lambda data: data[:-20]),
        pytest.param(
            lambda path: path.symlink_to(path.rename(Path.home() / "real")), marks=needs_symlinks
        ),
    ],
    ids=["quarantined", "cut short", "linked"],
)
def test_a_record_that_cannot_be_judged_keeps_its_parent_alone(proxy, ctl, mishap):
    parent, other = proxy.session("parent"), proxy.session("other")
    mishap(child_of(proxy, "parent"))
    ctl("gc")
    assert parent.exists()
    assert not other.exists()


def test_a_quarantined_database_keeps_what_its_sessions_need(proxy, ctl):
    with Database(proxy.sessions) as built:
        built.session("s", parent_session_id="parent")
    built.path.rename(f"{built.path}{ASIDE}")
    needed = [proxy.session("parent"), proxy.companion("s", {"m00001": "x"}), proxy.spill("s")]
    others = [proxy.companion("orphan", {"m00001": "x"}), proxy.spill("nobody")]
    ctl("gc")
    assert [path.exists() for path in needed] == [True] * 3
    assert [path.exists() for path in others] == [False] * 2
    assert [path.name for path in proxy.sessions.glob("index*")] == [f"index.db{ASIDE}"]


@pytest.mark.parametrize("name", ["index.db", "index.db-wal"])
def test_a_quarantined_database_that_cannot_be_read_keeps_every_store(proxy, ctl, name):
    write(proxy.sessions / f"{name}{ASIDE}", b"rubble" * 200, 30)
    needed = [proxy.companion("s", {"m00001": "x"}), proxy.export("nobody", "m00001", "x")]
    plain = proxy.session("plain")
    ctl("gc")
    assert [path.exists() for path in needed] == [True] * 2
    assert not plain.exists()


def test_a_run_without_the_key_keeps_the_parent_that_a_run_with_it_saw(proxy, ctl, monkeypatch):
    proxy.session("parent"), locked(child_of(proxy, "parent"), 1)
    locked(proxy.session("no parent"), 1)
    with monkeypatch.context() as shell:
        shell.setenv("BILI_ENCRYPTION_KEY", KEY.hex())
        ctl("list")
    other = proxy.session("other")
    assert ctl.reasons()["parent"] == "ancestor"
    assert not other.exists()
    remembered = b"".join(p.read_bytes() for p in Path(paths.usual_dirs()[2]).rglob("*lineage*"))
    assert b"parent" not in remembered


def test_an_active_record_that_nobody_could_read_keeps_whatever_may_be_its_parent(proxy, ctl):
    proxy.session("parent"), locked(child_of(proxy, "parent"), 1)
    orphan = proxy.companion("orphan", {"m00001": "x"})
    assert ctl.reasons()["parent"] == "ancestor"
    assert not orphan.exists()


def test_an_idle_one_keeps_only_what_may_link_it_to_summaries(proxy, ctl):
    proxy.session("grandparent", summary="x"), child_of(proxy, "grandparent", "parent", 30)
    locked(child_of(proxy, "parent"), 30)
    other = proxy.session("other")
    assert ctl.reasons()["parent"] == "ancestor"
    assert not other.exists()


@needs_folder_links
def test_a_cold_root_behind_a_dead_link_holds_the_store(proxy, ctl, home):
    (home / "drive").mkdir()
    native.make_folder_link(str(home / "drive"), f"{proxy.sessions}-cold")
    (home / "drive").rmdir()
    proxy.session("s"), proxy.companion("cold", {"m00001": "x"}), proxy.spill("cold")
    before = tree(home)
    assert set(ctl.reasons().values()) == {"volume-away"}
    assert tree(home) == before


def test_a_bare_mount_point_is_no_empty_sessions_folder(proxy, ctl, monkeypatch):
    export = proxy.export("s", "m00001", "only copy")
    monkeypatch.setattr(volumes, "is_away", lambda folder: folder == str(proxy.sessions))
    assert "volume-away" in ctl.findings()
    ctl("gc")
    assert export.exists()


def test_a_volume_that_leaves_after_the_scan_stops_the_sweep(proxy, ctl, monkeypatch):
    proxy.session("s")
    away = lambda folder: folder.endswith("-cold")  # noqa: E731
    after_the_scan(monkeypatch, lambda: monkeypatch.setattr(volumes, "is_away", away))
    assert ctl.reasons() == {"s": "volume-away"}


def test_the_exports_of_a_sessions_folder_that_an_earlier_run_knew_stay(
    proxy, ctl, home, monkeypatch
):
    proxy.session("there", 1), proxy.session("both", 1)
    other = shutil.move(proxy.sessions, home / "other")
    with monkeypatch.context() as shell:
        shell.setenv("BILI_SESSIONS_DIR", str(other))
        ctl("list")
    twin, exports = proxy.session("both"), [proxy.spill("there"), proxy.spill("both")]
    ctl("gc")
    assert not twin.exists()
    assert [path.exists() for path in exports] == [True, True]
    shutil.rmtree(other)
    ctl("gc")
    assert not exports[0].exists()


def test_which_sessions_are_empty_and_which_have_stored_results(proxy, database):
    proxy.session("blank", texts=[], requests=0), proxy.session("typed")
    proxy.session("stored"), proxy.companion("stored", {"m00001": "x"})
    proxy.session("emptied"), proxy.companion("emptied", {})
    with database:
        database.session("blank row", texts=[], requests=0)
        database.session("stored row", 1, stored={"m00001": "x"})
    sessions = scanned()[1].values()
    assert {s.id for s in sessions if s.empty} == {"blank", "blank row"}
    assert {s.id for s in sessions if s.stored_results} == {"stored", "stored row"}
