"""The cache of facts may only ever save time."""

import shutil
from pathlib import Path

import pytest

from sessionctl.state import cache, paths
from sessionctl.stores.bili import records
from tests.support.frames import KEY, encrypted, rewrite
from tests.support.marks import WINDOWS, not_on_wine


@pytest.fixture
def folder(proxy, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_NS", 0)
    proxy.session("goes", title="Short-lived")
    proxy.session("stays", summary="x", title="A title")
    proxy.companion("stays", {"m00002": "text"})
    proxy.export("stays", "m00002", "text")
    return Path(paths.cache_dir())


def test_a_repeat_reads_no_record(folder, ctl, monkeypatch):
    first = ctl.json("gc", "-n")
    monkeypatch.setattr(records, "read_facts", lambda *_, **__: pytest.fail("read again"))
    assert ctl.json("gc", "-n") == first
    assert WINDOWS or {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}


@not_on_wine("time of change")
def test_a_file_changed_a_moment_ago_is_not_remembered(proxy, ctl):
    proxy.session("s")
    ctl("gc", "-n")
    assert not Path(paths.cache_dir()).exists()


def test_a_deleted_corrupt_or_unwritable_cache_changes_nothing(folder, ctl):
    expected = ctl.json("gc", "-n")
    path = folder / "billion-context-records.facts"
    sound = path.read_bytes()
    for position in range(0, len(sound), len(sound) // 20):
        path.write_bytes(sound[:position] + bytes([sound[position] ^ 1]) + sound[position + 1 :])
        assert ctl.json("gc", "-n") == expected
    shutil.rmtree(folder)
    folder.write_text("not a folder")
    assert ctl.json("gc", "-n") == expected


def test_a_change_that_keeps_size_and_mtime_is_seen(folder, proxy, ctl):
    ctl("gc", "-n")
    rewrite(proxy.path("goes"), lambda data: data.replace(b'"nextBlockId":1', b'"nextBlockId":2'))
    assert ctl.reasons()["goes"] == "compressed"


def test_removed_sessions_leave_the_cache(folder, ctl):
    ctl("gc")
    held = b"".join(path.read_bytes() for path in folder.iterdir())
    assert b"Short-lived" not in held
    assert b"A title" in held


def test_the_cache_is_bounded(folder, ctl, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 10)
    assert ctl.reasons("-n") == {"stays": "compressed"}
    assert not folder.exists()


def test_encrypted_text_stays_out_and_a_changed_key_is_noticed(folder, proxy, ctl, monkeypatch):
    rewrite(proxy.session("secret-id", title="Secret title"), encrypted)
    for key, unreadable in ((KEY, False), (bytes(32), True), (b"", True), (KEY, False)):
        monkeypatch.setenv("BILI_ENCRYPTION_KEY", key.hex())
        assert ("unreadable" in ctl.reasons("-n").values()) == unreadable
        assert not any(b"ecret" in path.read_bytes() for path in folder.iterdir())


def test_plain_facts_go_once_their_files_are_encrypted(folder, proxy, ctl, monkeypatch):
    ctl("gc", "-n")
    rewrite(proxy.path("stays"), encrypted)
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", KEY.hex())
    ctl("gc", "-n")
    assert not any(b"A title" in path.read_bytes() for path in folder.iterdir())
