"""compress, and restore as its undoing."""

import os
from pathlib import Path

import pytest
import zstandard

from sessionctl.engine import compress
from tests.support.agents import grow, uid
from tests.support.archives import configure, inflated
from tests.support.frames import rewrite
from tests.support.running import after_the_scan, holding_open, kills, refuse, tree

A, B, C = uid(1), uid(2), uid(3)


@pytest.fixture
def codex(agents):
    return lambda name, age=4, **more: agents.codex(name, age, **{"cli_version": "0.160.0"} | more)


def small(path):
    return Path(f"{path}.zst")


def test_a_round_trip(codex, ctl, home):
    path = codex(A, result="x" * 9000)
    path.chmod(0o640)
    plain, status, before = path.read_bytes(), path.stat(), tree(home, times=True)
    done = ctl.json("compress", A)
    assert not path.exists()
    assert inflated(small(path)) == plain
    assert small(path).stat().st_mtime_ns == status.st_mtime_ns
    assert small(path).stat().st_mode == status.st_mode
    assert done["bytesFreed"] == len(plain) - small(path).stat().st_size
    ctl("restore", A)
    assert tree(home, times=True) == before


def test_a_compressed_session_is_read_as_before(codex, ctl):
    path, talk = codex(A, prompt="About walruses"), ctl("export", A).out
    ctl("compress", A)
    (listed,) = ctl.json("list")["sessions"]
    assert not listed["archived"]
    assert listed["bytes"] == small(path).stat().st_size
    assert ctl("export", A).out == talk
    assert [found["id"] for found in ctl.json("search", "walruses")["sessions"]] == [A]


def test_with_no_selection_it_takes_what_tidy_would(codex, agents, ctl):
    paths = [codex(A, 2), codex(B, 4), codex(C, 9), agents.pi(uid(4))]
    assert "--yes" in ctl("compress", status=2).err
    configure('[tidy.codex]\ncompress_after = "1w"')
    ctl("compress", "--yes")
    assert [path.exists() for path in paths] == [True, True, False, True]
    ctl("compress", "--yes", "--older-than", "3d")
    assert [path.exists() for path in paths] == [True, False, False, True]


def test_a_dry_run_and_a_second_run_change_nothing(codex, ctl, home):
    path = codex(A)
    ctl("compress", A, "--dry-run")
    assert path.exists()
    ctl("compress", A)
    before = tree(home, times=True)
    ctl("compress", A)
    assert tree(home, times=True) == before


def test_a_named_session_takes_its_sub_agents_both_ways(codex, ctl):
    paths = codex(A), codex(B, parent_thread_id=A)
    ctl("compress", A)
    assert [path.exists() for path in paths] == [False, False]
    ctl("restore", A)
    assert [path.exists() for path in paths] == [True, True]


def test_refusals(codex, agents, ctl, home):
    codex(A, 0.01)
    codex(B)
    agents.pi(uid(4))
    ctl("pin", B)
    with holding_open(codex(C)):
        kept = ctl.kept("compress", A, B, C, uid(4))
    assert kept == {A: "recent", B: "pinned", C: "open", uid(4): "unsupported"}
    assert list(home.rglob("*.zst")) == []


def test_an_archived_session_is_refused(codex, ctl):
    codex(A)
    ctl("archive", A)
    assert "is archived" in ctl("compress", A, status=1).err


def test_a_codex_that_could_not_read_it_is_refused(codex, ctl):
    path = codex(A, cli_version="0.100.0")
    assert "0.100" in ctl("compress", A, status=1).err
    assert path.exists()


def test_a_pin_does_not_stop_the_way_back(codex, ctl):
    path = codex(A)
    ctl("compress", A)
    ctl("pin", A)
    ctl("restore", A)
    assert path.exists()


def test_a_rollout_that_grows_meanwhile_stays_plain(codex, ctl, monkeypatch):
    path = codex(A)
    after_the_scan(monkeypatch, lambda: grow(path, "meanwhile"))
    assert ctl.kept("compress", A) == {A: "changed"}
    assert b"meanwhile" in path.read_bytes()
    assert os.listdir(path.parent) == [path.name]


def test_the_new_file_stays_if_the_plain_one_has_gone_meanwhile(codex, ctl, monkeypatch):
    path = codex(A)
    plain = path.read_bytes()
    monkeypatch.setattr(compress, "sync_folder", lambda _: path.unlink())
    ctl("compress", A, status=1)
    assert inflated(small(path)) == plain


@pytest.mark.parametrize("command", ["compress", "restore"])
def test_a_file_that_does_not_read_back_replaces_nothing(codex, ctl, home, monkeypatch, command):
    def rot(source, target, real=compress._finish):
        target.truncate(target.tell() // 2)
        real(source, target)

    codex(A)
    if command == "restore":
        ctl("compress", A)
    before = tree(home)
    monkeypatch.setattr(compress, "_finish", rot)
    assert "failed its check" in ctl(command, A, status=1).err
    assert tree(home) == before


def test_a_plain_file_that_will_not_go_is_left_alone(codex, ctl, monkeypatch):
    path = codex(A)
    refuse(monkeypatch, "unlink", path)
    assert "Permission denied" in ctl("compress", A, status=1).err
    assert os.listdir(path.parent) == [path.name]


def test_a_stale_compressed_twin_is_replaced(codex, agents, ctl):
    path = codex(A)
    agents.file(small(path), zstandard.compress(path.read_bytes()), 4)
    plain = grow(path, "more", 4).read_bytes()
    ctl("compress", A)
    assert inflated(small(path)) == plain


def test_a_twin_that_holds_something_else_stays(codex, agents, ctl, home):
    path = codex(A)
    agents.file(small(path), zstandard.compress(path.read_bytes() + b"{}\n"), 4)
    before = tree(home)
    assert str(small(path)) in ctl("compress", A, status=1).err
    assert tree(home) == before


def test_a_file_that_is_cut_short_is_not_taken_for_the_whole(codex, ctl, home):
    path = codex(A, result=os.urandom(300_000).hex())
    ctl("compress", A)
    rewrite(small(path), lambda data: data[:-1000])
    before = tree(home)
    assert "cut short" in ctl("restore", A, status=1).err
    assert tree(home) == before


def test_a_file_of_several_frames_comes_back_whole(codex, agents, ctl):
    path = codex(A)
    plain = path.read_bytes()
    agents.file(small(path), b"".join(map(zstandard.compress, plain.splitlines(True))), 4)
    path.unlink()
    ctl("restore", A)
    assert path.read_bytes() == plain


def test_an_open_file_stays_compressed_and_that_is_said(codex, ctl):
    path = codex(A)
    ctl("compress", A)
    with holding_open(small(path)):
        assert "stays compressed" in ctl("restore", A, status=1).err


def test_a_kill_at_any_step_leaves_it_whole_and_the_next_run_finishes(codex, agents, ctl):
    def build():
        small(path).unlink(missing_ok=True)
        agents.file(path, plain, 4)

    path = codex(A)
    plain = path.read_bytes()
    for _ in kills("compress", A, before=build):
        assert (path.read_bytes() if path.exists() else inflated(small(path))) == plain
        ctl("compress", A)
        assert os.listdir(path.parent) == [small(path).name]
