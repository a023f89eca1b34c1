import os

import pytest

from sessionctl.model.errors import BusyError
from sessionctl.state.lock import exclusive_run
from tests.support.marks import posix_only
from tests.support.running import bystander, spawn

HOLD = "from sessionctl.state.lock import exclusive_run\nheld = exclusive_run()\nheld.__enter__()"
NFS = """import os, sessionctl.state.lock
sessionctl.state.lock.locked_folder = lambda _: os.close(-1)
"""


@pytest.mark.parametrize("prelude", ["", NFS], ids=["local", "NFS"])
def test_a_second_run_exits_3_and_a_killed_one_leaves_no_lock(proxy, prelude):
    path = proxy.session("s")
    with bystander(prelude + HOLD):
        assert spawn("gc", prelude=prelude).status == 3
        assert spawn("pin", "s", prelude=prelude).status == 3
        assert spawn("gc", "--dry-run", prelude=prelude).status == 0
        assert path.exists()
    assert spawn("gc", prelude=prelude).status == 0
    assert not path.exists()


def test_an_error_inside_is_passed_on_and_frees_the_lock():
    with pytest.raises(BlockingIOError), exclusive_run():
        raise BlockingIOError
    with exclusive_run(), pytest.raises(BusyError), exclusive_run():
        pass


@posix_only("locks on folders")
def test_the_lock_writes_nothing_so_it_works_on_a_full_disk(home):
    with exclusive_run():
        assert os.listdir(home) == []
