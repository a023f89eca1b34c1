"""Which archives exist: our folder, the configured one, and pointers to any other."""

import json
import shutil
from pathlib import Path

import pytest

from sessionctl.state import paths
from sessionctl.vault import container
from tests.support.agents import uid
from tests.support.archives import archives, configure
from tests.support.frames import rewrite
from tests.support.surroundings import days_pass

A, B = uid(1), uid(2)


@pytest.fixture
def pointer(agents, ctl, home):
    agents.pi(A, prompt="About walruses")
    ctl("archive", A, "--to", home / "usb")
    (found,) = home.rglob("*.pointer")
    return found


def copies(ctl):
    return [Path(copy["path"]) for copy in ctl.json("show", A)["copies"]]


def test_a_session_is_listed_while_its_archive_is_away(pointer, ctl, home):
    (home / "usb").rename(home / "away")
    (listed,) = ctl.json("list")["sessions"]
    assert listed["title"] == "About walruses"
    assert listed["bytes"] == 0
    assert "usb" in ctl("export", A, status=1).err


def test_an_archive_and_its_pointer_are_one_copy(pointer, ctl, home):
    configure("[archive]\nto = '~/usb'")
    assert copies(ctl) == archives(home)


def test_also_after_its_folder_has_moved(pointer, ctl, home):
    (home / "usb").rename(home / "moved")
    configure("[archive]\nto = '~/moved'")
    assert copies(ctl) == archives(home)
    ctl("restore", A, "--drop")
    assert not pointer.exists()


def test_the_configured_folder_needs_no_pointers(pointer, ctl):
    shutil.rmtree(paths.data_dir())
    configure("[archive]\nto = '~/usb'")
    assert ctl.listed() == {A: True}


def test_a_changed_setting_hides_no_archive(agents, ctl):
    agents.pi(A)
    configure("[archive]\nto = '~/first'")
    ctl("archive", A)
    configure("[archive]\nto = '~/second'")
    ctl("restore", A)


@pytest.mark.parametrize("line", [b"", b"5", b"null", b"{", b"OTHER"])
def test_a_damaged_pointer_names_nothing_to_remove(pointer, agents, ctl, home, line):
    other = agents.file("notes.txt")
    line = line.replace(b"OTHER", json.dumps(str(other)).encode())
    rewrite(pointer, lambda data: line + data[data.index(b"\n") :])
    ctl("rm", A, "--purge", "--yes", status=1)
    assert other.exists()
    assert ctl.findings(status=None).keys() & {"archive-damaged", "archive-missing"}


def test_one_damaged_archive_hides_no_other(agents, ctl, home):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A, B)
    damaged = rewrite(archives(home)[0], lambda data: data[:40])
    assert ctl.listed() == {B: True}
    assert str(damaged) in ctl.findings(status=1)["archive-damaged"]["message"]


def test_a_repeat_listing_opens_no_archive(agents, ctl, monkeypatch):
    agents.pi(A)
    ctl("archive", A)
    days_pass(monkeypatch, 1)
    ctl("list")
    monkeypatch.setattr(container, "reading", None)
    assert ctl.listed() == {A: True}
