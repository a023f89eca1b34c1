"""Freed means freed."""

import json
import os

import pytest

from sessionctl.state import audit
from tests.support.agents import uid
from tests.support.marks import posix_only

A = uid(1)
PURGE = ("rm", A, "--purge", "--yes")


@posix_only("holes unless a file asks for them")
@pytest.mark.parametrize("command", [("gc", "--logs"), ("tidy", "--yes")])
def test_a_sparse_file_frees_what_it_held(proxy, ctl, command):
    path = proxy.dump(1, 10)
    status = path.stat()
    os.truncate(path, 10**9)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    held = path.stat().st_blocks * 512
    assert ctl.json(*command, "--dry-run")["bytesReclaimable"] == held
    assert ctl.json(*command)["bytesFreed"] == held


def test_a_file_with_another_link_frees_nothing(agents, ctl, home):
    os.link(agents.pi(A), home / "kept")
    done = ctl.json(*PURGE)
    assert done["bytesFreed"] == 0
    assert done["diskBytesFreed"] == 0


def test_two_links_that_both_go_count_once(proxy, ctl):
    first, second = proxy.dump(1, 5000), proxy.dump(2)
    second.unlink()
    os.link(first, second)
    os.utime(first.parent, (0, 0))
    assert ctl.json("gc", "--logs", "--dry-run")["bytesReclaimable"] == 5000
    assert ctl.json("gc", "--logs")["bytesFreed"] == 5000


@pytest.mark.parametrize(
    ("command", "reason"),
    [(("archive", A), "archived"), (("rm", A), "removed"), (PURGE, "removed")],
)
def test_each_removal_is_logged_without_its_text(agents, ctl, command, reason):
    path = agents.pi(A, prompt="About walruses")
    ctl(*command)
    with open(audit.path(), encoding="ascii") as log:
        (line,) = log
    assert json.loads(line)["path"] == str(path)
    assert json.loads(line)["reason"] == reason
    assert "walruses" not in line
