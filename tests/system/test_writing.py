import os
import stat

import pytest

from sessionctl.model.errors import SessionctlError
from sessionctl.system import native, writing
from tests.support.marks import needs_folder_links, needs_modes


@pytest.fixture
def old(home):
    (home / "file").write_bytes(b"old")
    return home / "file"


def test_a_read_only_file_can_go(old):
    old.chmod(stat.S_IREAD)
    native.check_removable(str(old))
    writing.unlink(str(old))
    assert not old.exists()


def test_a_read_only_file_can_be_replaced(old):
    old.chmod(stat.S_IREAD)
    writing.save(str(old), b"new\n", durable=True)
    assert old.read_bytes() == b"new\n"


def test_a_failed_write_leaves_the_old_file_and_no_partial(old, home):
    with pytest.raises(OSError) as caught, writing.replacing(str(old)) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert caught.value.filename == str(old)
    assert old.read_bytes() == b"old"
    assert os.listdir(home) == ["file"]


def test_two_files_of_one_folder_can_be_written_at_once(home):
    with writing.replacing(str(home / "a")) as a, writing.replacing(str(home / "b")) as b:
        a.write(b"a"), b.write(b"b")
    assert {path.name: path.read_bytes() for path in home.iterdir()} == {"a": b"a", "b": b"b"}


@needs_modes
def test_what_is_saved_is_private(home):
    writing.save(str(home / "new/file"), b"x")
    assert not native.others_can_read(str(home / "new/file"))
    (home / "new/file").chmod(0o640)
    assert native.others_can_read(str(home / "new/file"))


@pytest.mark.parametrize("hard_links", [True, False])
def test_publishing_never_overwrites_and_keeps_the_mode(old, home, monkeypatch, hard_links):
    def unsupported(*_):
        raise OSError(1, "Operation not permitted")

    if not hard_links:
        monkeypatch.setattr(os, "link", unsupported)
    partial = home / "partial"
    partial.write_bytes(b"new")
    partial.chmod(stat.S_IREAD)
    with pytest.raises(FileExistsError):
        writing.publish(str(partial), str(old))
    writing.publish(str(partial), str(home / "free"))
    assert {p.name: p.read_bytes() for p in home.iterdir()} == {"file": b"old", "free": b"new"}
    assert not (home / "free").stat().st_mode & stat.S_IWRITE


@needs_folder_links
def test_unlinking_a_folder_link_leaves_what_it_leads_to(old, home, temp):
    native.make_folder_link(str(home), str(temp / "link"))
    writing.unlink(str(temp / "link"))
    assert not os.path.lexists(temp / "link")
    assert old.exists()


@needs_folder_links
def test_folders_are_not_made_through_a_link(home, temp):
    native.make_folder_link(str(temp), str(home / "link"))
    with pytest.raises(SessionctlError, match="not a real folder"):
        writing.make_folders(str(home), ["link", "below"])
    assert os.listdir(temp) == []
