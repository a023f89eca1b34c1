import os
import sys
import threading

import pytest

from sessionctl.system import native
from sessionctl.system.locks import is_locked, locked
from tests.support.marks import posix_only
from tests.support.running import bystander, holding_lock

ATTACH = """import apsw
db = apsw.Connection(sys.argv[1])
db.execute("PRAGMA journal_mode=WAL; CREATE TABLE t(x)").fetchall()"""


def test_a_lock_lasts_as_long_as_its_process_and_its_file_longer(home):
    path = str(home / "lock")
    assert not is_locked(path)
    with holding_lock(path):
        assert is_locked(path)
        with pytest.raises(BlockingIOError), locked(path, patience=0.03):
            pass
    assert os.path.exists(path)
    assert not is_locked(path)


def test_patience_outwaits_a_short_holder(home):
    path = str(home / "lock")
    with holding_lock(path) as holder:
        threading.Timer(0.1, holder.kill).start()
        with locked(path, patience=30):
            assert is_locked(path)


@posix_only("flock")
def test_a_shared_lock_counts(home):
    code = "import fcntl\nheld = open(sys.argv[1], 'w')\nfcntl.flock(held, fcntl.LOCK_SH)"
    with bystander(code, home / "lock"):
        assert is_locked(str(home / "lock"))


def test_a_lock_that_cannot_be_tested_counts_as_held(home, monkeypatch):
    (home / "lock").touch()
    monkeypatch.setattr(native, "try_lock", lambda _: os.close(-1))
    assert is_locked(str(home / "lock"))


def test_sqlites_own_lock_shows_who_is_attached(home):
    with bystander(ATTACH, home / "db") as process, open(home / "db-shm", "rb") as shm:
        named = 0 if sys.platform == "win32" else process.pid
        assert native.byte_holder(shm.fileno(), 128) == named
        assert native.byte_holder(shm.fileno(), 129) is None
    with open(home / "db-shm", "rb") as shm:
        assert native.byte_holder(shm.fileno(), 128) is None
