"""Junk through the commands, with no session there."""

import json
import os

import pytest

from sessionctl.state import paths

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


def test_doctor_counts_it_and_tidy_takes_it(ctl, task):
    report = ctl.json("doctor")
    assert report["bytes"] == 1000
    assert report["tidy"]["bytesReclaimable"] == 1000
    assert ctl.json("tidy", "--yes")["bytesFreed"] == 1000


class TestSecondHome:
    @pytest.fixture(autouse=True)
    def second(self, yard):
        yard.write(paths.config_file(), '[homes]\nclaude = ["~/second"]')
        for home in (".claude", "second"):
            (yard.home / home).mkdir()

    def test_what_both_see_counts_once(self, ctl, task):
        assert ctl.json(*GC, "--logs", "--dry-run")["bytesReclaimable"] == 1000
        assert ctl.json("doctor")["bytes"] == 1000

    def test_a_session_that_runs_there_keeps_its_output(self, ctl, yard, task):
        yard.write("second/sessions/1.json", json.dumps({"pid": os.getpid(), "sessionId": A}))
        ctl(*GC, "--logs")
        assert task.exists()

    def test_a_pin_there_keeps_it(self, ctl, yard, task):
        yard.write(f"second/projects/-work/{A}.jsonl", '{"type": "user"}\n')
        ctl("pin", A)
        ctl(*GC, "--logs")
        assert task.exists()
