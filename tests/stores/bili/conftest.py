import time

import pytest

from sessionctl.model import DAY, Policy, no_progress
from sessionctl.stores.bili.store import BiliStore
from tests.support.database import Database
from tests.support.running import tree


@pytest.fixture
def database(proxy):
    with Database(proxy.sessions, "latest") as built:
        built.session("old", texts=["shared", "x" * 50_000])
        built.session("fresh", 1, texts=["shared"])
    return built


def untouched(ctl, proxy, home):
    """The one reason for which everything that would go was kept."""
    proxy.session("file only"), proxy.companion("orphan", {"m00001": "x"})
    before = tree(home)
    reasons = set(ctl.reasons("--vacuum").values()) - {"recent"}
    assert tree(home) == before
    assert "that would otherwise go" in " ".join(ctl("gc", "-n").out.split())
    (reason,) = reasons
    return reason


def scanned(**policy):
    """A snapshot, and its sessions by id."""
    snapshot = BiliStore().scan(Policy(time.time(), 7 * DAY, 10**6, **policy), no_progress)
    return snapshot, {session.id: session for session in snapshot.inventory.sessions}
