"""Which of the proxy's sessions go, on real files."""

import json
import os
from pathlib import Path

import pytest

from sessionctl.demo.builder import as_javascript, content_store, record, write
from sessionctl.state import audit
from sessionctl.stores.bili.names import key_of
from tests.support.frames import KEY, encrypted, rewrite
from tests.support.marks import WINDOWS, needs_symlinks
from tests.support.running import tree

COMPANION = ".content-store.json"
OTHER_PLACES = ["openai/other.host_", "_unknown/", "", "../sessions-cold/openai/api.example.com_"]


def copy(proxy, place, age=30, suffix=".json", **fields):
    return write(proxy.path("s", suffix, place), as_javascript(record("s", age, **fields)), age)


def test_a_session_goes_whole_and_the_dry_run_says_the_same(proxy, ctl, home):
    for place in reversed(OTHER_PLACES):
        copy(proxy, place)
    proxy.session("s"), proxy.companion("s", {"m00003": "text"})
    copy(proxy, "openai/api.example.com_", suffix=".fb.json")
    proxy.export("s", "m00003", "text", 0), proxy.spill("s", age_days=0)
    before = tree(home, times=True)
    planned = ctl.json("gc", "--dry-run")
    assert (tree(home, times=True), planned["bytesFreed"]) == (before, 0)
    done = ctl.json("gc")
    assert tree(home) == {}
    assert done["items"] == planned["items"]
    assert done["bytesFreed"] == planned["bytesReclaimable"] == sum(f[1] for f in before.values())
    assert (list(proxy.sessions.iterdir()), [p.name for p in proxy.retrieve.rglob("*")]) == (
        [],
        ["img"],
    )


@pytest.mark.parametrize("place", OTHER_PLACES)
@pytest.mark.parametrize(
    ("reason", "fields"),
    [("recent", {"age": 1}), ("compressed", {"summary": "x"}), ("too-large", {"tokens": 10**7})],
)
def test_any_copy_can_keep_the_whole_session(proxy, ctl, home, place, reason, fields):
    proxy.session("s"), proxy.companion("s", {"m00003": "text"}), copy(proxy, place, **fields)
    before = tree(home)
    assert (ctl.reasons(), tree(home)) == ({"s": reason}, before)


@pytest.mark.parametrize("fresh", ["mtime", "savedAt", "inner savedAt", "companion"])
def test_every_clock_has_to_be_old(proxy, ctl, fresh):
    document = record("s", 1 if fresh == "savedAt" else 30)
    document["payload"]["savedAt"] = record("s", 1 if fresh == "inner savedAt" else 30)["savedAt"]
    write(proxy.path("s"), as_javascript(document), 1 if fresh == "mtime" else 30)
    proxy.companion("s", {"m00003": "text"}, 1 if fresh == "companion" else 30)
    assert ctl.reasons() == {"s": "recent"}


@pytest.mark.parametrize(
    ("reason", "section", "trace"),
    [
        ("compressed", "state", {"blocks": [{"active": False}]}),
        ("compressed", "state", {"nextBlockId": 2}),
        ("compressed", "state", {"stats": {"compressionCount": 1}}),
        ("compressed", "blockContents", {"b1": {}}),
        ("compressed", "metadata", {"preCompactionArchive": {}}),
        ("rules", "state", {"rules": [{"id": "rule1"}]}),
        ("rules", "state", {"rules": [], "nextRuleId": 2}),
        ("absorbed", "state", {"absorbed": [{"summary": "x"}]}),
        ("fork", "metadata", {"publicSnapshotRetained": True}),
        ("fork", "metadata", {"publicForkReceipt": {}}),
        ("fork", None, {"pluginSnapshot": []}),
        ("fork", None, {"forkContentStore": content_store({})}),
    ],
)
def test_each_trace_of_what_cannot_be_rebuilt_keeps(proxy, ctl, reason, section, trace):
    document = record("s")
    (document["payload"][section] if section else document["payload"]).update(trace)
    write(proxy.path("s"), as_javascript(document), 30)
    assert ctl.reasons() == {"s": reason}


def test_stores_count_toward_the_ceiling(proxy, ctl):
    for name, text in (("at", "你" * 10), ("over", "你" * 10 + "x")):
        proxy.session(name, tokens=90), proxy.companion(name, {"m00003": text, "m00004": text})
    assert ctl.reasons("--max-tokens", 100) == {"over": "too-large"}


def test_a_fresh_child_keeps_its_parent(proxy, ctl):
    proxy.session("parent"), proxy.session("child", 1, metadata={"derivedFromSessionId": "parent"})
    assert ctl.reasons() == {"child": "recent", "parent": "ancestor"}


def test_an_unreadable_companion_keeps_its_session(proxy, ctl):
    proxy.session("s"), rewrite(proxy.companion("s", {"m00003": "x"}), lambda data: data[:-1])
    assert ctl.reasons() == {"s": "unreadable"}


@pytest.mark.parametrize(
    "name",
    ["openai/copy (1).json", f"openai/h_{'0' * 24}.json", f"backup/openai/{key_of('s')}.json"],
)
def test_a_misnamed_or_misplaced_copy_stays_and_keeps_its_session(proxy, ctl, home, name):
    write(proxy.sessions / name, proxy.session("s").read_bytes(), 30)
    before = tree(home)
    assert (ctl.reasons()["s"], tree(home)) == ("unreadable", before)


def test_only_an_old_valid_companion_without_any_record_is_an_orphan(proxy, ctl):
    made = {
        name: proxy.companion(name, {"m00003": "x"}, 1 if name == "fresh" else 30)
        for name in ("orphan", "fresh", "damaged", "quarantined", "locked")
    }
    rewrite(made["damaged"], lambda data: data.replace(b'"version":1', b'"version":2'))
    write(proxy.path("quarantined", ".json.corrupt-1790000000000"), b"{", 30)
    rewrite(proxy.session("locked"), encrypted)
    assert [(i["path"], i["reason"]) for i in ctl.json("gc")["items"]] == [
        (str(made["orphan"]), "orphan")
    ]


def test_unknown_files_and_backups_stay(proxy, ctl, home):
    data = as_javascript(record("s"))
    for name in (
        "notes.md",
        "bookmarks.json",
        f"backups/{key_of('s')}.json",
        f"archive/{key_of('s')}{COMPANION}",
    ):
        write(proxy.sessions / name, b'{"savedAt":1}' if "book" in name else data, 30)
    write(proxy.sessions / f"backups/{key_of('t')}.json", as_javascript(record("t")), 30)
    before = tree(home)
    ctl("gc", "--logs")
    assert tree(home) == before


@needs_symlinks
def test_a_root_may_be_a_link_but_no_link_inside_is_followed(proxy, ctl, home):
    outside = write(home / "outside" / f"{key_of('far')}.json", as_javascript(record("far")), 30)
    export = write(home / "outside/m00001.txt", b"x", 30)
    proxy.sessions.rename(home / "real")
    proxy.sessions.symlink_to(home / "real")
    gone, twin = proxy.session("gone"), proxy.session("linked")
    (proxy.sessions / "elsewhere").symlink_to(outside.parent)
    proxy.path("linked", COMPANION).symlink_to(outside)
    proxy.retrieve.mkdir(parents=True)
    (proxy.retrieve / "gone").symlink_to(outside.parent)
    assert ctl.reasons() == {"linked": "unreadable"}
    assert [path.exists() for path in (gone, twin, outside, export)] == [False, True, True, True]


@needs_symlinks
def test_a_linked_protocol_folder_may_hide_a_twin(proxy, ctl, home):
    proxy.session("s")
    (proxy.sessions / "anthropic").symlink_to(home)
    assert ctl.reasons() == {"s": "folder-unreadable"}


def test_hard_links_free_bytes_only_when_the_last_goes(proxy, ctl, home):
    shared, both = proxy.session("shared"), proxy.session("both")
    os.link(shared, home / "backup")
    os.link(both, proxy.path("both", ".fb.json"))
    size = both.stat().st_size
    assert ctl.json("gc", "-n")["bytesReclaimable"] == size
    done = ctl.json("gc")
    assert (done["bytesFreed"], len(done["items"])) == (size, 3)


def test_nothing_goes_without_a_sessions_folder(proxy, ctl, home):
    proxy.export("s", "m00001", "x"), proxy.dump(1), proxy.sessions.rmdir()
    before = tree(home)
    assert "no sessions folder" in ctl("gc", "--logs").out
    assert tree(home) == before


def test_a_large_sweep_on_several_cores_and_threads_is_exact(proxy, ctl, home, monkeypatch):
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", KEY.hex())
    for number in range(900):
        rewrite(proxy.session(f"s{number}", 30 if number % 3 else 1), encrypted)
    before = sum(file[1] for file in tree(home).values())
    done = ctl.json("gc")
    assert {kept["session"] for kept in done["kept"]} == {f"s{n}" for n in range(0, 900, 3)}
    assert done["bytesFreed"] == before - sum(file[1] for file in tree(home).values())
    assert len(Path(audit.path()).read_text().splitlines()) == 601


def test_the_audit_log_has_each_removal_and_one_summary(proxy, ctl):
    path = proxy.session("line\nbreak\x1b")
    size = path.stat().st_size
    ctl("gc", "-n"), ctl("gc"), ctl("gc")
    removal, summary = map(json.loads, Path(audit.path()).read_text().splitlines())
    assert {
        "path": str(path),
        "bytes": size,
        "ageDays": 30,
        "reason": "expired",
    }.items() <= removal.items()
    assert (summary["event"], summary["bytesFreed"]) == ("sweep", size)
    assert WINDOWS or os.stat(audit.path()).st_mode & 0o777 == 0o600


def test_the_audit_log_is_bounded(proxy, ctl, monkeypatch):
    monkeypatch.setattr(audit, "MAX_BYTES", 1000)
    for number in range(40):
        proxy.session(f"s{number}")
    ctl("gc")
    logs = sorted(Path(audit.path()).parent.glob("audit*"))
    assert [(log.name, log.stat().st_size < 1500) for log in logs] == [
        ("audit.jsonl", True),
        ("audit.jsonl.1", True),
    ]
