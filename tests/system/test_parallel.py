import os
import subprocess
import sys
from functools import partial

import pytest

from sessionctl.system import parallel
from sessionctl.system.locks import is_locked
from sessionctl.system.parallel import parallel_map

ITEMS = list(range(10))


@pytest.fixture(autouse=True, params=["as the system does", "spawned"])
def three_cores(request, monkeypatch):
    monkeypatch.setattr(parallel, "_cores", lambda: 3)
    if request.param == "spawned":
        monkeypatch.setattr(parallel, "_helper", parallel._spawned)
        monkeypatch.setattr(parallel, "_MAX_SHARES", 0)


def mapped(work, items=ITEMS, worth_it=True):
    return parallel_map(work, items, lambda *_: None, worth_it=worth_it)


def with_pid(item):
    return item, os.getpid()


def only_in(pid, item):
    return item if os.getpid() == pid else os._exit(1)


def test_results_keep_their_order_and_come_from_every_core(home):
    (home / "pickle.py").write_text("raise SystemExit")  # the current folder is not imported from
    items, pids = zip(*mapped(with_pid), strict=True)
    assert list(items) == ITEMS
    assert len(set(pids)) == 3


def test_more_items_than_shares_are_each_done_once():
    assert mapped(str, range(1000)) == list(map(str, range(1000)))


def test_a_slow_process_leaves_the_rest_to_the_others():
    if not parallel._MAX_SHARES:
        pytest.skip("only forked helpers share a queue")
    waiting, finished = os.pipe()

    def work(item):
        if item == ITEMS[0]:
            os.read(waiting, 1)
        elif item == ITEMS[-1]:
            os.write(finished, b"x")
        return os.getpid()

    pids = mapped(work)
    os.close(waiting), os.close(finished)
    assert pids[0] == os.getpid()
    assert os.getpid() not in pids[1:]


def test_small_jobs_stay_in_this_process():
    assert mapped(with_pid, worth_it=False) == [(item, os.getpid()) for item in ITEMS]
    assert mapped(with_pid, []) == []


def test_the_share_of_a_helper_that_dies_is_done_here():
    assert mapped(partial(only_in, os.getpid())) == ITEMS


def test_work_that_cannot_be_pickled_is_still_done():
    assert mapped(lambda item: -item) == [-item for item in ITEMS]


def test_an_error_in_a_helpers_share_is_raised_here():
    with pytest.raises(ValueError, match="one"):
        mapped(int, ["0", "one", "2"])


KILLED_BESIDE_A_HELPER = """
import os, sys
from sessionctl.system import locks, parallel
parallel._cores = lambda: 2
started, starting = os.pipe()
def work(item):
    if item == "helper":
        return os.write(starting, b"x"), sys.stdin.read()
    if item == "parent":
        os.read(started, 1), os._exit(9)
    print(item, flush=True)
with locks.locked(sys.argv[1]):
    parallel.parallel_map(work, ["parent", "helper", "queued"], max, worth_it=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_killed_parents_helper_keeps_no_lock_and_takes_no_more_work(home):
    line = [sys.executable, "-c", KILLED_BESIDE_A_HELPER, str(home / "lock")]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.wait(60) == 9
        assert not is_locked(str(home / "lock"))
        assert parent.communicate()[0] == b""
