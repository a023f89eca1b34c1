"""Junk through gc, with no agent's home there."""

import pytest

A, B = (f"aaaaaaaa-0000-4000-8000-00000000000{n}" for n in (1, 2))
GC = ("gc", "--store", "all")


@pytest.fixture
def task(yard):
    return yard.task(A, text="x" * 1000)


def test_only_a_real_run_with_logs_takes_it(ctl, task):
    ctl(*GC)
    ctl(*GC, "--logs", "--dry-run")
    assert task.exists()
    assert ctl.json(*GC, "--logs")["bytesFreed"] == 1000
    assert not task.exists()


def test_recent_and_open_files_stay(ctl, yard, task, hold_open):
    recent = yard.task(B, days=6)
    hold_open(task)
    ctl(*GC, "--logs")
    assert recent.exists()
    assert task.exists()


def test_a_dead_folder_goes_whole_and_its_parent_stays(ctl, yard):
    file = yard.write(".codex/.tmp/plugins-clone-Ab12Cd/a/b/file")
    ctl(*GC, "--logs")
    assert list(file.parents[3].iterdir()) == []
