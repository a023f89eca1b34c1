import os

from sessionctl.system.reclaiming import Reclaimer
from tests.support.marks import needs_proc


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def remove(reclaimer, path):
    path.write_bytes(b"x")
    reclaimer.hold(str(path))
    path.unlink()


@needs_proc
def test_few_files_are_held_at_once_and_none_at_the_end(home):
    reclaimer, before, most = Reclaimer(), descriptors(), 0
    for number in range(1000):
        remove(reclaimer, home / str(number))
        most = max(most, descriptors() - before)
    reclaimer.finish()
    assert 0 < most < 256
    assert descriptors() == before


def test_descriptors_that_lie_between_the_held_ones_stay_open(home):
    reclaimer, others = Reclaimer(), []
    for number in range(60):
        remove(reclaimer, home / str(number))
        others.append(os.open(os.devnull, os.O_WRONLY))
    reclaimer.finish()
    for descriptor in others:
        assert os.write(descriptor, b"x") == 1
        os.close(descriptor)
