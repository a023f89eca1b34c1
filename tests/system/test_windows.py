import os
import stat
import string
import time
from types import SimpleNamespace

import psutil
import pytest

from sessionctl.model.errors import SessionctlError, explain
from sessionctl.system import files, native, writing
from sessionctl.system.processes import OpenFiles
from tests.support.marks import windows_only
from tests.support.running import holding_open

pytestmark = windows_only


@pytest.fixture
def path(home):
    (home / "file").write_bytes(b"old")
    return str(home / "file")


def test_an_open_file_is_known_to_be_stuck_and_stays_as_it_was(path):
    os.chmod(path, stat.S_IREAD)
    with holding_open(path):
        for action in (native.check_removable, writing.unlink):
            with pytest.raises(PermissionError) as caught:
                action(path)
            assert caught.value.filename == path
    assert not os.stat(path).st_mode & stat.S_IWRITE


@pytest.mark.parametrize("action", [writing.unlink, writing.save])
def test_a_brief_reader_is_waited_for(path, monkeypatch, action):
    with open(path) as reader:
        monkeypatch.setattr(time, "sleep", lambda _: reader.close())
        action(path)
    assert not files.look(path) or files.look(path).size == 0


def test_asking_who_has_a_file_open_walks_no_processes(path, monkeypatch):
    monkeypatch.delattr(psutil, "process_iter")
    with holding_open(path):
        assert OpenFiles().holder(files.look(path)) is not None


@pytest.mark.parametrize("depth", [1, 3], ids=["file", "folder"])
def test_a_path_that_is_too_long_is_not_taken_for_gone(home, monkeypatch, depth):
    folder = home.joinpath(*["f" * 100] * depth)
    folder.mkdir(parents=True)
    (folder / ("n" * 160)).touch()
    lstat = os.lstat

    def limited(name):
        if len(name) >= 260 and not name.startswith("\\\\?\\"):
            raise OSError(None, "The system cannot find the path specified", name, 3)
        return lstat(name)

    monkeypatch.setattr(os, "lstat", limited)
    problems = []
    list(files.walk(str(home), problems))
    assert ["this long" in problem.error for problem in problems] == [True]
    with pytest.raises(OSError, match="this long"):
        files.look(str(folder / ("n" * 160)))
    assert files.look(str(folder / ("m" * 160))) is None


def test_a_junction_is_a_link(path, monkeypatch):
    junction = SimpleNamespace(st_mode=stat.S_IFDIR, st_reparse_tag=stat.IO_REPARSE_TAG_MOUNT_POINT)
    monkeypatch.setattr(os, "lstat", lambda _: junction)
    assert files.is_link(path)


def test_a_link_that_cannot_be_made_leaves_nothing(home):
    for target in (str(home / "missing"), r"\\server\share"):
        with pytest.raises(OSError):
            native.make_folder_link(target, str(home / "link"))
    assert os.listdir(home) == []


@pytest.mark.parametrize(
    ("attributes", "remote"), [(0x400020, True), (0x1000, True), (0x80420, False)]
)
def test_onedrive_files_are_placeholders_until_downloaded(attributes, remote):
    assert native.is_placeholder(SimpleNamespace(st_file_attributes=attributes)) is remote


def test_within_ignores_case_slashes_and_the_long_path_prefix():
    assert files.is_within(r"\\?\c:\USERS\me\x", "C:/Users/me")
    assert files.is_within(r"\\?\UNC\host\share\x", r"\\host\share")
    assert not files.is_within(r"D:\Users\me", "C:\\")


def test_a_missing_drive_is_named():
    drive = next(f"{c}:\\" for c in string.ascii_uppercase[7:] if not os.path.exists(f"{c}:\\"))
    with pytest.raises(OSError) as caught:
        files.volume_of(f"{drive}x")
    assert drive in explain(caught.value)


def test_a_program_in_the_current_folder_is_not_found(home, monkeypatch):
    (home / "agent.cmd").touch()
    monkeypatch.setenv("PATH", ".;")
    assert native.find_program("agent") is None


@pytest.mark.parametrize("text", ['a" & echo b', "%PATH%", "a\nb"])
def test_a_cmd_file_is_not_given_text_that_it_would_interpret(home, monkeypatch, text):
    (home / "agent.cmd").touch()
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(SessionctlError, match="quote"):
        native.replace_process(["agent", text], str(home), os.environ)
