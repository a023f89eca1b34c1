"""Whole commands in the situations where Windows differs. They must hold on every system."""

import os
import pickle
import stat
import subprocess
from pathlib import Path

import pytest

from sessionctl.state import audit, cache
from sessionctl.system import native
from tests.support.database import Database
from tests.support.marks import WINDOWS, needs_folder_links
from tests.support.running import command, holding_open, spawn, tree


def whole_session(proxy, name="s", age_days=30):
    return [proxy.session(name, age_days), proxy.companion(name, {"m00003": "text"}, age_days)]


def make_read_only(paths):
    for path in paths:
        path.chmod(stat.S_IREAD)


def test_gc_takes_read_only_files_and_logs_them_with_plain_newlines(proxy, ctl, home):
    make_read_only(whole_session(proxy))
    ctl("gc")
    assert tree(home) == {}
    assert b"\r" not in Path(audit.path()).read_bytes()


def test_read_only_files_are_archived_and_come_back_read_only(proxy, ctl, home):
    make_read_only(whole_session(proxy))
    before = tree(home)
    ctl("archive", "s")
    assert tree(home) == {}
    ctl("restore", "s")
    assert tree(home) == before


def test_read_only_files_are_relocated(proxy, ctl, home, temp):
    make_read_only(whole_session(proxy))
    before = set(tree(home).values())
    (temp / "new").mkdir()
    ctl("relocate", temp / "new")
    assert set(tree(temp / "new").values()) >= before


def test_a_session_with_an_open_file_stays_whole_or_goes_whole(proxy):
    files = whole_session(proxy)
    with holding_open(files[1]):
        spawn("gc")
    assert files[0].exists() == files[1].exists()


def test_a_ref_is_exported_again_while_its_export_is_open(proxy, ctl):
    whole_session(proxy)
    path = ctl("export", "s", "3").out.strip()
    with holding_open(path):
        assert ctl("export", "s", "3").out.strip() == path


@pytest.mark.parametrize("name", ["NUL", "aux"])
def test_an_id_that_names_a_device_is_exported_archived_and_restored(proxy, ctl, name):
    files = whole_session(proxy, name)
    assert Path(ctl("export", name, "3").out.strip()).read_text() == "text"
    ctl("archive", name)
    assert not files[0].exists()
    ctl("restore", name)
    assert files[0].exists()


@needs_folder_links
def test_gc_does_not_delete_through_a_folder_link(proxy, ctl, temp):
    export = proxy.export("nobody", "m00001", "x")
    elsewhere = proxy.retrieve.rename(temp / "elsewhere")
    native.make_folder_link(str(elsewhere), str(proxy.retrieve))
    ctl("gc")
    assert export.exists()


def test_a_root_with_the_long_path_prefix_is_swept(proxy, ctl, monkeypatch):
    path = proxy.session("s")
    with Database(proxy.sessions) as database:
        database.session("in rows")
    monkeypatch.setenv("BILI_SESSIONS_DIR", "\\\\?\\" * WINDOWS + str(proxy.sessions))
    ctl("gc")
    assert not path.exists()
    assert database.ids() == set()


def test_chinese_is_utf_8_in_a_pipe(proxy):
    proxy.session("排查")
    assert "排查" in spawn("list").out


def test_a_closed_pipe_is_quiet(proxy):
    proxy.session("s", texts=["x" * 2_000_000])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("export", "s"), **pipes) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_export_goes_to_the_home_folder_for_a_tilde(proxy, ctl, home):
    proxy.session("s")
    assert ctl("export", "s", "-o", os.path.join("~", "talk.md")).out == f"{home / 'talk.md'}\n"


def test_every_stores_readers_can_be_sent_to_a_spawned_helper(proxy, ctl, monkeypatch):
    def as_if_spawned(work, items, tick, *, worth_it):
        sent.append(pickle.dumps(work))
        return [pickle.loads(sent[-1])(item) for item in items]

    sent = []
    whole_session(proxy)
    monkeypatch.setattr(cache, "parallel_map", as_if_spawned)
    ctl("list", "--store", "all")
    assert len(sent) > 5
