"""A 5 GB OpenCode database, two thirds of it events that repeat other rows."""

import random
import sys
from contextlib import closing

import apsw

from benchmarks.measuring import scratch_home, show
from benchmarks.text import passage
from tests.support.agent_databases import add_opencode_session, opencode_database, sql

SIZE, TURNS = 5_000_000_000, 60
ONE_SCAN = """
import apsw, sys
db = apsw.Connection(sys.argv[1], flags=apsw.SQLITE_OPEN_READONLY)
for table in ("message", "part", "event"):
    db.execute(f"SELECT sum(length(CAST(data AS BLOB))) FROM {table}").fetchall()
"""


def _messages(rng, texts, turns):
    def text():
        return {"type": "text", "text": rng.choice(texts)[:600]}

    for _ in range(turns):
        tool = {"type": "tool", "tool": "bash", "state": {"output": rng.choice(texts)}}
        yield "user", [text()]
        yield "assistant", [{"type": "step-start"}, tool, text(), {"type": "step-finish"}]


def _build(path):
    """One session in twenty is old enough to archive, the first being huge; half are idle."""
    rng, count = random.Random(5), 0
    texts = [passage(rng, int(rng.expovariate(1 / 12_000)) + 100) for _ in range(3000)]
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("synchronous", "OFF")
        while path.stat().st_size < SIZE:
            age = 100 if count % 20 == 0 else 20 if count % 2 == 0 else 1
            messages = list(_messages(rng, texts, TURNS if count else 100 * TURNS))
            with db:
                add_opencode_session(db, f"ses_{count:05}", age, messages)
            count += 1
    return count


def run():
    with scratch_home() as home:
        path = opencode_database(home.path)
        count = _build(path)
        show("opencode.db", f"{path.stat().st_size / 1e9:.2f} GB, {count:,} sessions")
        home.settle()
        scan = home.time(sys.executable, "-c", ONE_SCAN, path, rounds=3)
        show("one scan", f"{scan.seconds:.3f} s")
        for command in ("doctor", "list"):
            cost = home.ctl(command, rounds=3, cold=True)
            show(command, f"{cost}; {cost.seconds / scan.seconds:.1f} scans")
        for command in (
            "archive --older-than 90d --yes",
            "gc",
            "gc --vacuum",
        ):
            cost = home.ctl(*command.split(), "--store", "opencode")
            ((left,),) = sql(path, "SELECT count(*) FROM session")
            show(command, f"{cost}; {path.stat().st_size / 1e9:.2f} GB, {left:,} sessions left")
