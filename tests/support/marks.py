"""Skips for what a system really lacks, each with its reason."""

import ctypes
import os
import sys
import tempfile

import pytest

from sessionctl.system import native

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def _can_link(make):
    with tempfile.TemporaryDirectory() as folder:
        target, link = os.path.join(folder, "target"), os.path.join(folder, "link")
        os.mkdir(target)
        try:
            make(target, link)
        except OSError:
            return False
        return os.path.exists(link) and os.path.samefile(target, link)


def _unless(present, reason):
    return pytest.mark.skipif(not present, reason=reason)


def posix_only(lack):
    """`lack` finishes the sentence "Windows has no ..."."""
    return _unless(not WINDOWS, f"Windows has no {lack}")


def not_on_wine(lack):
    return _unless(not WINE, f"Wine has no {lack}")


needs_symlinks = _unless(_can_link(os.symlink), "this account cannot make symlinks")
#: For links made with native.make_folder_link, which real Windows always allows.
needs_folder_links = _unless(_can_link(native.make_folder_link), "Wine has no junctions")
needs_modes = posix_only("permission bits")
needs_sh = posix_only("POSIX shell")
needs_pty = posix_only("pseudo-terminals")
needs_fifos = posix_only("named pipes in its file system")
needs_proc = _unless(sys.platform == "linux", "only Linux has /proc")
needs_root = _unless(not WINDOWS and os.geteuid() == 0, "only root can change a file's owner")
windows_only = _unless(WINDOWS, "calls Windows itself")
linux_only = _unless(sys.platform == "linux", "it is about Linux's paths")
