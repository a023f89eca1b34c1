"""Where a purged session's text may survive."""

from sessionctl.demo.builder import write
from tests.stores.bili.conftest import scanned

MS = 1_790_000_000_000


def traced(name):
    snapshot, sessions = scanned()
    return snapshot.traces([sessions[name]])


def test_a_session_that_left_nothing_elsewhere_has_no_traces(proxy):
    proxy.session("s"), proxy.export("s", "m00001", "x"), proxy.dump(1)
    assert traced("s") == []


def test_dumps_quarantine_backups_and_children_are_named(proxy):
    proxy.session("a/b.c")
    places = [
        write(proxy.state / f"dumps/req-{MS}-a_b.c.json", b"x", 0),
        write(proxy.state / f"dumps/err-{MS}-a_b_c-400.json", b"x", 0),
        write(proxy.state / f"raw/{MS}-a_b.c-REQ.txt", b"x", 0),
        write(proxy.path("a/b.c", f".json.corrupt-{MS}"), b"x", 0),
        write(proxy.sessions / "backups/index-1.db", b"x", 0).parent,
        proxy.session("child", metadata={"derivedFromSessionId": "a/b.c"}),
    ]
    assert {trace.path for trace in traced("a/b.c")} == set(map(str, places))


def test_free_pages_and_shared_messages_are_named(database):
    free, shared = traced("old")
    assert "gc --vacuum" in free.what
    assert "other sessions" in shared.what
