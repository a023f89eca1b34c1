"""Absent is not empty: what an earlier run knew is not forgotten by one that cannot see it."""

import os
import shutil
from pathlib import Path

import pytest

from sessionctl.model.errors import SessionctlError
from sessionctl.state import known, paths, volumes
from tests.support.agents import uid
from tests.support.archives import archives, configure
from tests.support.frames import rewrite
from tests.support.marks import needs_symlinks, posix_only
from tests.support.running import on_a_small_volume, refuse
from tests.support.surroundings import Drive

A, B = uid(1), uid(2)
needs_xdg = posix_only("XDG folders of ours")
changes = pytest.mark.parametrize(("first", "then"), [("", "x"), ("x", ""), ("x", "y")])


@pytest.fixture
def xdg(home, monkeypatch):
    def choose(name):
        for kind in ("DATA", "CONFIG", "STATE", "CACHE"):
            monkeypatch.setenv(f"XDG_{kind}_HOME", name and str(home / name / kind))

    return choose


@pytest.fixture
def drive(home, monkeypatch):
    return Drive(monkeypatch, home / "media" / "usb")


@needs_xdg
@changes
def test_pins_archives_and_settings_outlive_changed_variables(agents, ctl, xdg, first, then):
    agents.pi(A)
    agents.pi(B)
    spared = agents.qwen(uid(3))
    xdg(first)
    configure('[tidy.qwen]\narchive_after = "never"')
    ctl("archive", B)
    ctl("pin", A)
    xdg(then)
    assert ctl.kept("tidy", "--yes", status=0) == {A: "pinned"}
    assert spared.exists()
    ctl("restore", B)
    ctl("unpin", A)
    xdg(first)
    ctl("archive", A)


@needs_xdg
def test_a_pin_is_found_even_if_pinning_was_the_only_run(agents, ctl, xdg):
    agents.pi(A)
    xdg("x")
    ctl("pin", A)
    xdg("")
    assert ctl.kept("archive", A) == {A: "pinned"}


@needs_xdg
@pytest.mark.parametrize("kind", ["DATA", "CONFIG"])
def test_nothing_goes_while_the_pins_or_settings_are_away(agents, ctl, drive, monkeypatch, kind):
    path = agents.pi(A)
    monkeypatch.setenv(f"XDG_{kind}_HOME", str(drive.point))
    configure("")
    ctl("pin", A)
    ctl("archive", A, status=1)
    monkeypatch.delenv(f"XDG_{kind}_HOME")
    with drive.unplugged():
        assert "Connect the volume" in ctl("tidy", "--yes", status=None).err
    assert path.exists()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"version": 2, "pins": []}',
        '{"version": 1, "pins": [{"store": "Pi", "id": "x"}]}',
    ],
)
@pytest.mark.parametrize("command", [("gc",), ("rm", "s"), ("pin", "s")])
def test_pins_that_cannot_be_read_stop_every_removal(proxy, agents, ctl, text, command):
    path, pins = proxy.session("s"), agents.file(paths.pins_file(), text.encode())
    assert str(pins) in ctl(*command, status=2).err
    assert path.exists()
    assert pins.read_bytes() == text.encode()


@needs_symlinks
def test_pins_behind_a_dangling_link_are_not_none(proxy, ctl, home):
    proxy.session("s")
    os.makedirs(paths.data_dir())
    os.symlink(home / "dotfiles" / "pins.json", paths.pins_file())
    ctl("gc", status=2)


@needs_symlinks
def test_settings_behind_a_dangling_link_are_not_the_defaults(ctl, home):
    os.makedirs(paths.config_dir())
    os.symlink(home / "dotfiles" / "config.toml", paths.config_file())
    ctl("gc", status=2)


def test_a_pin_outlives_its_session_and_can_still_be_dropped(agents, ctl):
    path = agents.pi(A)
    ctl("pin", A)
    path.unlink()
    ctl("tidy", "--yes")
    agents.pi(A)
    assert ctl.kept("archive", A) == {A: "pinned"}
    path.unlink()
    ctl("unpin", A)
    agents.pi(A)
    ctl("archive", A)


@pytest.fixture
def family(proxy):
    proxy.session("parent")
    proxy.session("child", summary="x", metadata={"derivedFromSessionId": "parent"})


def test_an_ancestor_outlives_an_archive_damaged_before_any_run_read_it(family, ctl, proxy, home):
    proxy.session("unrelated")
    ctl("archive", "child")
    rewrite(archives(home)[0], lambda data: data[:40])
    assert ctl.reasons() == {"parent": "ancestor"}
    assert ctl.reasons() == {"parent": "ancestor"}


def test_a_damaged_archive_that_no_run_knows_holds_every_session(proxy, agents, ctl):
    proxy.session("parent")
    agents.file(Path(paths.archives_dir(), "billion-context", "stranger.tar.zst"))
    assert ctl.reasons() == {"parent": "archive-unreadable"}


def test_an_ancestor_outlives_an_archive_folder_that_cannot_be_listed(family, ctl, monkeypatch):
    ctl("archive", "child")
    for function in ("listdir", "scandir"):
        refuse(monkeypatch, function, Path(paths.archives_dir(), "billion-context"))
    assert ctl.reasons() == {"parent": "ancestor"}


def test_an_ancestor_outlives_an_unplugged_drive_and_its_pointers(family, ctl, drive):
    configure(f"[archive]\nto = '{drive.point}'")
    ctl("archive", "child")
    shutil.rmtree(paths.archives_dir())
    with drive.unplugged():
        assert ctl.reasons() == {"parent": "ancestor"}
        assert ctl.reasons() == {"parent": "ancestor"}


def test_an_archive_that_the_user_deleted_keeps_nothing(family, ctl, home):
    ctl("archive", "child")
    archives(home)[0].unlink()
    assert ctl.reasons() == {}


@pytest.mark.parametrize("below", ["", "archives", "never/used"])
def test_no_archive_is_written_under_a_bare_mount_point(agents, ctl, drive, below):
    agents.pi(A)
    path = agents.pi(B)
    ctl("archive", A, "--to", drive.point / "archives" if below else drive.point)
    with drive.unplugged():
        assert "not connected" in ctl("archive", B, "--to", drive.point / below, status=1).err
    assert path.exists()


def test_nothing_is_restored_under_a_bare_mount_point(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, home / ".codex")
    agents.codex(A)
    ctl("archive", A)
    with drive.unplugged():
        assert "not connected" in ctl("restore", A, "--drop", status=1).err
    ctl("restore", A)


def test_a_real_mount_point_is_remembered(agents, home):
    agents.pi(A)
    agents.pi(B)
    usb = '"$V/usb"'
    script = f'mkdir {usb} && mount -t tmpfs none {usb} && "$@" {A} --to {usb} >&2 && umount {usb}'
    done = on_a_small_volume(home, "1m", f'{script} && "$@" {B} --to {usb}; ls {usb}', "archive")
    assert "not connected" in done.stderr
    assert done.stdout == ""


def test_the_advice_for_a_drive_that_is_gone_for_good_works(agents, ctl, drive):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A, "--to", drive.point)
    drive.unplug()
    assert str(drive.point / ".keep") in ctl("archive", B, "--to", drive.point, status=1).err
    agents.file(drive.point / ".keep")
    ctl("archive", B, "--to", drive.point)


def test_an_empty_folder_that_no_run_saw_mounted_may_be_a_mount_point(home):
    (home / "mnt").mkdir()
    volumes.require_mounted(str(home / "mnt"))
    volumes.require_mounted(str(home / "new" / "folder"))
    with pytest.raises(SessionctlError, match="make the folder yourself"):
        volumes.require_mounted(str(home / "mnt" / "archives"))


@needs_symlinks
def test_a_link_that_leads_nowhere_is_away(home):
    (home / "link").symlink_to(home / "unplugged")
    assert volumes.is_away(str(home / "link" / "archives"))
    assert not volumes.is_away(str(home / "never-made"))


@pytest.mark.parametrize(
    "damage", [b"", b"[1]", b'{"a": {}}', b"\xff", b"[" * 9999], ids=lambda data: str(data[:9])
)
def test_damaged_knowledge_is_none(agents, home, damage):
    known.remember("topic", {"a": 1}, {})
    agents.file(next(home.rglob("topic.json")), damage)
    assert known.recall("topic", int) == {}
