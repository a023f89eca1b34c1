"""sudo, and what permissions forbid."""

import errno
import os
import subprocess
import sys
from importlib import import_module

import pytest

from sessionctl.system import native
from tests.support.marks import needs_modes, needs_root

pytestmark = needs_modes

USER = 54321
AS_ROOT = """
import os, pwd, sys, sessionctl
sessionctl.import_lazily()
from sessionctl.model.errors import SettingsError
from sessionctl.system import native

def listdir(path):
    if os.geteuid() and not {installed_for_all}:
        raise OSError(13, "Permission denied", path)

def on_import(event, _):
    assert event != "import" or os.geteuid() == os.getuid(), "half way to being the user"

os.listdir = listdir
sys.addaudithook(on_import)
try:
    native.become_home_owner()
    print(os.getuid(), os.geteuid(), os.getgid(), 0 in os.getgroups())
except SettingsError as error:
    print(error)
"""


def as_root(installed_for_all=True):
    code = AS_ROOT.format(installed_for_all=installed_for_all)
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


@needs_root
def test_root_becomes_the_owner_of_the_home(home):
    assert as_root().startswith("0 0 ")
    os.chown(home, USER, USER + 1)
    assert as_root() == f"{USER} {USER} {USER + 1} False"
    assert not native.is_mine(str(home))


@needs_root
def test_root_refuses_if_the_owner_could_not_run_this_python(home):
    os.chown(home, USER, USER)
    assert as_root(installed_for_all=False).endswith("Run it as that user, without sudo.")


def test_a_file_in_a_folder_that_we_may_not_change_cannot_go(home, monkeypatch):
    (home / "file").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permission bits would not stop root
    with pytest.raises(PermissionError) as caught:
        native.check_removable(str(home / "file"))
    assert caught.value.filename == str(home / "file")


def test_another_users_file_in_a_sticky_folder_cannot_go(home, monkeypatch):
    (home / "file").touch()
    monkeypatch.setattr(os, "geteuid", lambda: USER)
    native.check_removable(str(home / "file"))
    home.chmod(0o1777)
    with pytest.raises(PermissionError) as caught:
        native.check_removable(str(home / "file"))
    assert caught.value.errno == errno.EPERM


def test_a_folder_that_fails_to_sync_is_an_error_unless_its_volume_cannot(home):
    posix = import_module("sessionctl.system.posix")  # Windows cannot import it

    def sync_with(code):
        def fsync(_):
            raise OSError(code, os.strerror(code))

        posix.sync_folder(str(home), fsync)

    sync_with(errno.EINVAL)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        sync_with(errno.EIO)
