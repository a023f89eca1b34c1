"""Races, kills, failures and full disks."""

import errno
import json
import os
import random
import shutil

import pytest

from sessionctl.demo.builder import ProxyHome, as_javascript, record, write
from sessionctl.state import audit
from tests.support.frames import compressed, rewrite
from tests.support.running import (
    after_the_scan,
    at_step,
    interrupt,
    kills,
    on_a_small_volume,
    refuse,
    spawn,
    tree,
)

TWIN = "anthropic/api.example.com_"


def whole_session(proxy, name="s"):
    return [
        proxy.session(name),
        proxy.companion(name, {"m00003": "text"}),
        proxy.export(name, "m00003", "text", 0),
    ]


@pytest.mark.parametrize(
    "change", ["record", "companion", "same size and mtime", "new twin", "new child"]
)
def test_a_session_that_changes_after_the_scan_stays_whole(proxy, ctl, monkeypatch, change):
    files = whole_session(proxy)
    actions = {
        "record": lambda: proxy.session("s", 0),
        "companion": lambda: os.utime(files[1]),
        "same size and mtime": lambda: rewrite(files[1], lambda d: d.replace(b"text", b"TEXT")),
        "new twin": lambda: write(proxy.path("s", place=TWIN), as_javascript(record("s", 0)), 0),
        "new child": lambda: proxy.session("c", 0, metadata={"derivedFromSessionId": "s"}),
    }
    after_the_scan(monkeypatch, actions[change])
    assert ctl.reasons() == {"s": "ancestor" if change == "new child" else "changed"}
    assert all(path.exists() for path in files)


def test_a_child_that_turns_out_to_stay_keeps_its_parent(proxy, ctl, monkeypatch):
    proxy.session("parent")
    child = proxy.session("child", metadata={"derivedFromSessionId": "parent"})
    after_the_scan(monkeypatch, lambda: os.utime(child))
    assert ctl.reasons() == {"child": "changed", "parent": "ancestor"}


def test_an_export_stays_if_the_store_that_could_rebuild_it_is_emptied(proxy, ctl, monkeypatch):
    proxy.session("s", 1)
    store, export = proxy.companion("s", {"m00003": "text"}), proxy.export("s", "m00003", "text")
    after_the_scan(monkeypatch, store.unlink)
    assert ctl.json("gc")["items"] == []
    assert export.exists()


def test_a_failed_unlink_is_reported_and_not_counted_and_the_rest_goes_on(proxy, ctl, monkeypatch):
    stuck, other = whole_session(proxy), proxy.session("other")
    size = other.stat().st_size
    refuse(monkeypatch, "unlink", stuck[0])
    done = ctl.json("gc", status=1)
    assert done["failed"] == [{"path": str(stuck[0]), "error": "Permission denied"}]
    assert done["bytesFreed"] == size
    assert all(path.exists() for path in stuck)


def test_an_export_that_would_not_go_is_tried_again(proxy, ctl):
    export = whole_session(proxy)[2]
    with pytest.MonkeyPatch.context() as patch:
        refuse(patch, "unlink", export)
        ctl("gc", status=1)
    ctl("gc")
    assert not export.parent.exists()


def test_an_unreadable_folder_makes_nothing_look_orphaned(proxy, ctl, home):
    hidden = write(proxy.path("s", place=TWIN), as_javascript(record("s", 0)), 0)
    proxy.companion("s", {"m00003": "x"})
    proxy.export("hidden", "m00003", "only copy")
    write(proxy.retrieve / "m00009.txt", b"x", 30)
    before = tree(home)
    with pytest.MonkeyPatch.context() as patch:
        refuse(patch, "listdir", hidden.parent)
        assert str(hidden.parent) in ctl("gc").out
    assert tree(home) == before


def test_a_kill_at_any_step_harms_nothing_and_the_next_run_finishes(proxy, ctl, home):
    def build():
        for folder in (".local", "AppData"):
            shutil.rmtree(home / folder, ignore_errors=True)
        proxy.session("kept", 1)
        proxy.companion("kept", {"m00001": "x"})
        proxy.export("nobody", "m00001", "x")
        proxy.export("nobody", "m00002", "x")
        made[:] = [
            write(proxy.path("s", place=TWIN), as_javascript(record("s", 40)), 40),
            *whole_session(proxy),
        ]

    made = []
    for _ in kills("gc", before=build):
        older, winner, store, _ = (path.exists() for path in made)
        assert older <= winner <= store
        assert ctl("export", "kept", "1", "-o", "-").out == "x"
        ctl("gc")
        assert len(tree(home)) == 2
        assert list(proxy.retrieve.iterdir()) == []


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_reports_what_was_freed_so_far(proxy, home, name):
    for number in range(10):
        whole_session(proxy, f"s{number}")
    before = tree(home)
    done = spawn("gc", "--json", prelude=at_step(5, interrupt(name), ("os.remove",)))
    gone = before.keys() - tree(home).keys()
    assert done.status == 130
    assert done.json["interrupted"]
    assert (
        0
        < done.json["bytesFreed"]
        == sum(before[path][1] for path in gone)
        < done.json["bytesReclaimable"]
    )


def test_audit_lines_wait_for_room(proxy, ctl, monkeypatch):
    first, real = proxy.session("a"), os.write
    last = proxy.export("a", "m00001", "x")

    def write_once_there_is_room(descriptor, data):
        if last.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(descriptor, data)

    monkeypatch.setattr(os, "write", write_once_there_is_room)
    ctl("gc")
    with open(audit.path()) as log:
        assert json.loads(log.readline())["path"] == str(first)


def test_gc_frees_space_on_a_full_disk_where_it_has_never_run(proxy, home):
    proxy.session("s", texts=["x" * 200_000])
    proxy.session("t")
    size = sum(file[1] for file in tree(home).values())
    fill = 'cat /dev/zero > "$V/fill"; for n in $(seq 200); do mkdir "$V/$n"; done 2>/dev/null'
    done = on_a_small_volume(
        home, "1m", f'{fill}; "$@" && find "$V" -name "*example*" | wc -l', "gc"
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-2:] == [f"Freed {size / 1000:.1f} kB.", "0"]


def random_home(proxy, rng):
    """Returns each session's stored texts by ref."""
    ids = rng.sample(
        ["a", "A", "a/b", "a-b-c14cddc0", "img", "会话", "x" * 120, "", "session", "p", "q"], 7
    )
    stored = {}
    for name in ids:
        age = lambda: rng.choice([1, 30, 30, 30, 30])  # noqa: E731
        parent = {"derivedFromSessionId": rng.choice(ids)} if rng.random() < 0.2 else {}
        path = proxy.session(name, age(), summary=rng.choice([None] * 5 + ["x"]), metadata=parent)
        if rng.random() < 0.3:
            write(proxy.path(name, place=TWIN), as_javascript(record(name)), age())
        rewrite(path, rng.choice([bytes, bytes, compressed]))
        stored[name] = {f"m0000{n}": f"{name} {n}" for n in range(2, rng.randrange(2, 5))}
        proxy.companion(name, stored[name], age())
        proxy.export(name, "m00002", rng.choice([f"{name} 2", "only copy"]), age())
        proxy.spill(name, age_days=age())
    proxy.companion("orphan", {"m00002": "x"})
    proxy.export("nobody", "m00001", "x")
    write(proxy.retrieve / f"m0000{rng.randrange(2, 6)}.txt", b"flat", 30)
    write(proxy.retrieve / "a/stray", b"x", 30)
    return stored


@pytest.mark.parametrize("seed", range(25))
def test_random_homes(ctl, home, seed):
    stored = random_home(ProxyHome(home), random.Random(seed))
    before = tree(home, times=True)
    planned, done = ctl.json("gc", "--dry-run"), ctl.json("gc")
    after = tree(home, times=True)
    gone = before.keys() - after.keys()
    assert after.items() <= before.items()
    assert {str(home / path) for path in gone} == {item["path"] for item in planned["items"]}
    assert done["items"] == planned["items"]
    assert done["kept"] == planned["kept"]
    assert done["bytesFreed"] == sum(before[path][1] for path in gone)
    for kept in done["kept"]:
        for ref, text in stored[kept["session"]].items():
            assert ctl("export", kept["session"], ref, "-o", "-").out == text
    assert ctl.json("gc")["items"] == []
    assert tree(home, times=True) == after


def test_an_older_record_that_will_not_go_keeps_the_winner(proxy, ctl, monkeypatch):
    older = write(proxy.path("s", place=TWIN), as_javascript(record("s", 40)), 40)
    files = whole_session(proxy)
    refuse(monkeypatch, "unlink", older)
    assert ctl.json("gc", status=1)["items"] == []
    assert all(path.exists() for path in files)


@pytest.mark.parametrize("since", ["rewritten", "perhaps owned"])
def test_what_an_earlier_run_left_is_judged_again(proxy, ctl, since):
    export = whole_session(proxy)[2]
    with pytest.MonkeyPatch.context() as patch:
        refuse(patch, "unlink", export)
        ctl("gc", status=1)
    if since == "rewritten":
        write(export, b"new", 0)
    else:
        write(proxy.sessions / "index.db", b"not a database" * 100, 0)
    assert ctl.json("gc")["items"] == []
    assert export.exists()
