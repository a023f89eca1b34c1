"""Exports, image spills, flat exports and logs."""

import os
import time
from pathlib import Path

import pytest

from sessionctl.demo.builder import write
from sessionctl.state import paths
from sessionctl.system import native
from tests.support.frames import KEY, encrypted, rewrite
from tests.support.marks import needs_folder_links, needs_symlinks, not_on_wine
from tests.support.running import dead_pid, holding_open, tree


def left(ctl, *paths, options=()):
    ctl("gc", *options)
    return [path.exists() for path in paths]


def test_a_kept_sessions_export_goes_only_if_a_store_can_rebuild_it(proxy, ctl):
    proxy.session("s", 1)
    store = proxy.companion("s", {"m00001": "stored", "m00003": "altered"})
    rewrite(store, lambda data: data.replace(b'"altered"', b'"changed"'))
    proxy.session("going"), proxy.companion("going", {"m00004": "elsewhere"})
    texts = ("stored", "only copy", "altered", "elsewhere")
    exports = [proxy.export("s", f"m0000{n}", text) for n, text in enumerate(texts, 1)]
    assert left(ctl, *exports) == [False, True, True, True]


def test_another_sessions_store_is_no_copy_to_count_on(proxy, ctl):
    proxy.session("s", 1), proxy.session("other", 1), proxy.companion("other", {"m00001": "text"})
    assert left(ctl, proxy.export("s", "m00001", "text")) == [True]


def test_a_session_that_stays_keeps_its_old_images(proxy, ctl):
    proxy.session("s", 1)
    assert left(ctl, proxy.spill("s"), proxy.spill("nobody")) == [True, False]


@pytest.mark.parametrize("fresh", ["nothing", "folder", "sibling"])
def test_a_folder_ages_as_a_whole(proxy, ctl, fresh):
    proxy.export("nobody", "m00002", "x", 1 if fresh == "sibling" else 30)
    export = proxy.export("nobody", "m00001", "x")
    if fresh == "folder":
        os.utime(export.parent)
    assert left(ctl, export, export.parent) == [fresh != "nothing"] * 2


@pytest.mark.parametrize(
    ("going", "staying"), [("Abc", "abc"), ("a/b", "a-b-c14cddc0"), ("", "session")]
)
def test_a_folder_that_a_kept_session_also_maps_to_stays(proxy, ctl, going, staying):
    record = proxy.session(going)
    proxy.session(staying, 1)
    assert left(
        ctl, record, proxy.export(going, "m00001", "x"), proxy.spill(going, age_days=1)
    ) == [False, True, True]


def test_an_old_image_folder_without_its_suffix_may_be_a_kept_sessions(proxy, ctl):
    proxy.session("a-b"), proxy.session("a/b", 1)
    assert left(ctl, proxy.spill("a-b", age_days=1)) == [True]


@pytest.mark.parametrize("name", ["plain", "needs/suffix"])
def test_a_session_that_cannot_be_read_still_owns_its_folder(proxy, ctl, name):
    rewrite(proxy.session(name), encrypted)
    assert left(ctl, proxy.export(name, "m00001", "x")) == [True]


def test_the_session_named_img_takes_no_one_elses_images(proxy, ctl):
    proxy.session("img"), proxy.session("other", 1)
    assert left(ctl, proxy.spill("other", age_days=1), proxy.export("img", "m00001", "x")) == [
        True,
        False,
    ]


def test_the_folder_of_all_image_spills_stays_when_empty(proxy, ctl):
    spill = proxy.spill("nobody")
    proxy.export("img", "m00001", "x")
    assert left(ctl, spill.parent, proxy.retrieve / "img") == [False, True]


def test_only_recognised_names_go(proxy, ctl):
    proxy.session("s")
    strays = [
        write(proxy.retrieve / n, b"x", 30)
        for n in (
            "s/notes.md",
            "todo.txt",
            "my photos/m00001.txt",
            "img/s/cat.png",
            "s/deep/m00001.txt",
        )
    ]
    assert left(ctl, proxy.export("s", "m00001", "x"), *strays) == [False] + [True] * 5


def test_flat_exports_stay_while_a_kept_store_has_their_ref(proxy, ctl):
    proxy.session("kept", 1), proxy.companion("kept", {"m00001": "x"})
    proxy.session("going"), proxy.companion("going", {"m00002": "x"})
    flat = [
        write(proxy.retrieve / f"m0000{n}.txt", b"x", age) for n, age in ((1, 30), (2, 30), (3, 1))
    ]
    assert left(ctl, *flat) == [True, False, True]


def test_flat_exports_stay_while_a_kept_store_is_unreadable(proxy, ctl):
    proxy.session("s", 1), rewrite(proxy.companion("s", {}), encrypted)
    assert left(ctl, write(proxy.retrieve / "m00009.txt", b"x", 30)) == [True]


def test_exports_of_sessions_left_at_the_default_place_stay(proxy, ctl, home, monkeypatch):
    proxy.session("s")
    (home / "new").mkdir()
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(home / "new"))
    assert left(ctl, proxy.export("s", "m00001", "x")) == [True]


def test_a_pin_protects_spills_too_and_unpin_lifts_it(proxy, ctl):
    files = proxy.session("session"), proxy.spill("session")
    ctl("pin", "sess")
    assert ctl.json("pin") == {"pinned": [{"store": "billion-context", "id": "session"}]}
    assert left(ctl, *files) == [True, True]
    ctl("unpin", "sess")
    assert left(ctl, *files) == [False, False]


def test_a_pin_can_be_lifted_after_its_session_is_gone(proxy, ctl):
    path = proxy.session("s")
    ctl("pin", "s"), path.unlink(), ctl("unpin", "s")
    assert ctl.json("pin") == {"pinned": []}


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"{",
        b"[]",
        b'{"version":2,"pins":[]}',
        b'{"version":1,"pins":["s"]}',
        b'{"version":1,"pins":[{"store":"bili","id":"s"}]}',
        pytest.param(None, marks=needs_symlinks),
    ],
)
def test_pins_that_cannot_be_read_stop_gc(proxy, ctl, home, text):
    path, pins = (
        proxy.session("s"),
        write(Path(paths.data_dir(), "pins.json"), text or b"", 0),
    )
    if text is None:
        pins.unlink(), pins.symlink_to(home / "unmounted")
    assert str(pins) in ctl("gc", status=2).err
    assert path.exists()
    assert ctl.findings(status=1)["pins-unreadable"]["severity"] == "error"


@not_on_wine("creation time")
def test_logs_go_only_with_the_flag_and_only_by_name(proxy, ctl, home, monkeypatch):
    monkeypatch.setenv("ACP_DUMP_SSE", str(home / "sse"))
    ms, key, dead = 1_790_000_000_000, "a" * 24, dead_pid()
    going = [
        proxy.dump(1),
        write(proxy.state / f"raw/{ms}-s-REQ.txt", b"x", 30),
        write(proxy.state / "bili.log.old", b"x", 30),
        write(proxy.state / "port-zone.json.tmp", b"x", 30),
        write(home / f"sse/{ms}-s-raw.sse", b"x", 30),
        write(proxy.sessions / f"openai/.tmp-h_{key}-{dead}-0", b"x", 30),
    ]
    staying = [
        proxy.dump(2, age_days=1),
        proxy.dump(3),
        write(proxy.state / f"dumps/err-{ms}-s-400.json", b"x", 30),
        write(proxy.state / "dumps/notes.json", b"x", 30),
        write(proxy.state / "mine.tmp", b"x", 30),
        write(home / "sse/film.sse", b"x", 30),
        write(proxy.sessions / f"openai/.tmp-h_{key}-{os.getpid()}-0", b"x", 30),
        write(proxy.sessions / f"openai/h_{key}.json.corrupt-{ms}", b"x", 30),
    ]
    assert all(left(ctl, *going))
    with holding_open(staying[1]):
        assert left(ctl, *going, *staying, options=["--logs"]) == [False] * 6 + [True] * 8


def test_max_size_evicts_the_oldest_first_and_stops_at_the_target(proxy, ctl, home):
    proxy.session("s", 1), proxy.companion("s", {"m00001": "x" * 1000}, 1)
    files = [
        proxy.dump(1, 1000, 3),
        proxy.export("s", "m00001", "x" * 1000, 2),
        proxy.dump(2, 1000, 1),
    ]
    target = sum(file[1] for file in tree(home).values()) - 1500
    assert ctl.json("gc", "--max-size", target)["maxSize"] == {
        "bytes": target,
        "bytesAfter": target - 500,
        "met": True,
    }
    assert [path.exists() for path in files] == [False, False, True]


def test_max_size_says_when_it_cannot_be_met(proxy, ctl, home):
    proxy.session("s", 1), proxy.export("s", "m00001", "only copy", 2), proxy.spill("s", age_days=2)
    os.utime(proxy.dump(1), (time.time() - 3000,) * 2)
    opened, before = proxy.dump(2, age_days=2), tree(home)
    with holding_open(opened):
        assert "cannot be met" in ctl("gc", "--max-size", "1B").out
    assert tree(home) == before


@needs_folder_links
def test_a_linked_retrieve_or_dump_folder_is_not_followed(proxy, ctl, home):
    files = proxy.export("nobody", "m00001", "x"), proxy.dump(1)
    for name in ("retrieve", "dumps"):
        native.make_folder_link(
            str((proxy.state / name).rename(home / name)), str(proxy.state / name)
        )
    assert left(ctl, *files, options=["--logs"]) == [True, True]


@not_on_wine("creation time")
def test_a_running_writer_keeps_its_temp_file(proxy, ctl):
    names = [f"instances.json.{pid}.bili-tmp" for pid in (os.getpid(), dead_pid())]
    files = [write(proxy.state / name, b"x", 30) for name in names]
    assert left(ctl, *files, options=["--logs"]) == [True, False]


def test_a_pin_made_without_the_key_holds_once_the_session_can_be_read(proxy, ctl, monkeypatch):
    rewrite(proxy.session("s"), encrypted)
    ctl("pin", "s")
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", KEY.hex())
    assert ctl.reasons() == {"s": "pinned"}


def test_an_export_that_two_sessions_may_own_outlives_the_one_that_expires(proxy, ctl):
    proxy.session("Abc"), proxy.session("abc")
    export = proxy.export("Abc", "m00001", "only copy")
    ctl("archive", "Abc")
    assert export.exists()
    assert left(ctl, export) == [False]
    ctl("restore", "Abc")
    assert export.read_text() == "only copy"
