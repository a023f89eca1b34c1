"""gc, archive and restore, killed at random beside a proxy that never stops saving."""

import random

from tests.support import standin
from tests.support.database import Database
from tests.support.running import KILL, KILLED, spawn

ROUNDS = 12
KEPT = ["compressed-0", "compressed-1", "compressed-2"]


def killed_at(statement):
    """A prelude that kills the process as its nth statement that writes begins."""
    return f"""
import apsw, itertools, os, signal
statements = itertools.count(1)
def trace(cursor, sql, bindings):
    writes = sql.startswith(("BEGIN IMM", "DELETE", "UPDATE", "INSERT OR", "COMMIT", "PRAGMA incr"))
    if writes and next(statements) == {statement}:
        {KILL}
    return True
apsw.connection_hooks.append(lambda db: setattr(db, "exec_trace", trace))
"""


def test_every_acknowledged_save_and_every_kept_session_survives(proxy, ctl):
    rng = random.Random(14)
    with Database(proxy.sessions, incremental=True) as built:
        for name in KEPT:
            built.session(name, texts=["shared", name * 2000]), built.block(name)
        for days in range(10, 10 + ROUNDS):
            built.session(f"idle-{days}", days + 0.5, texts=["shared", f"{days}" * 5000])
    before = {name: built.rows(name) for name in KEPT}
    blobs = [data.decode() for (data,) in built.query("SELECT bytes FROM content")][:6]
    statuses = set()
    with standin.running(proxy) as call:
        call("keep_saving", blobs)
        for number in range(ROUNDS):
            name = rng.choice(KEPT)
            move = ["archive" if name in built.ids() else "restore", name]
            line = move if number % 3 else ["gc", "--older-than", f"{9 + ROUNDS - number}d"]
            done = spawn(*line, prelude=killed_at(rng.randrange(1, 25)))
            assert done.status in (0, KILLED), done.err
            statuses.add(done.status)
            assert built.rows(name) in ([], before[name])
        ctl("gc")
        for name in set(KEPT) - built.ids():
            ctl("restore", name)
        saves = call("acknowledged")
    assert statuses == {0, KILLED}
    assert built.ids() == {*KEPT, "busy"}
    assert {name: built.rows(name) for name in KEPT} == before
    built.assert_has(saves)
    built.assert_sound()
