"""A large index.db without the later indexes."""

import random
import shutil
import sys

from benchmarks.measuring import scratch_home, show
from benchmarks.text import passage
from sessionctl.demo.builder import ProxyHome
from tests.support.database import Database

SESSIONS, MESSAGES = 4000, 52
ONE_SCAN = """
import sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
db.execute("SELECT sum(byte_len) FROM content")
"""


def build(home):
    rng = random.Random(3)
    with Database(ProxyHome(home).sessions, "9") as built:
        for number in range(SESSIONS):
            texts = [
                "The same prompt.",
                *(passage(rng, rng.randrange(18_000)) for _ in range(MESSAGES - 1)),
            ]
            age = 100 if number % 40 == 0 else 30 if number % 4 == 0 else 1
            built.session(f"session-{number:04}", age, texts, {"m09999": passage(rng, 16_000)})
    return built


def run():
    with scratch_home() as home:
        built = build(home.path)
        ((blobs,),) = built.query("SELECT count(*) FROM content")
        show("index.db", f"{built.path.stat().st_size / 1e9:.2f} GB, {blobs:,} blobs")
        home.settle()
        scan = home.time(sys.executable, "-Sc", ONE_SCAN, built.path, rounds=5)
        start = home.ctl("--version", rounds=5)
        show("one scan; start-up", f"{scan.seconds:.3f} s; {start.seconds:.3f} s")
        for command in (["doctor"], ["list"], ["gc", "--dry-run"], ["show", "session-0001"]):
            cost = home.ctl(*command, rounds=3, cold=True)
            show(
                " ".join(command),
                f"{cost}; start-up + {(cost.seconds - start.seconds) / scan.seconds:.1f} scans",
            )
        for command in (["export", "session-0001"], ["export", "session-0001", "9999"]):
            show(" ".join(command), home.ctl(*command, rounds=3))
        saved = shutil.copy(built.path, home.path.parent)
        for sessions, age in ((100, "90d"), (1000, "7d")):
            shutil.copy(saved, built.path)
            home.settle()
            show(f"gc of {sessions} sessions", home.ctl("gc", "--older-than", age))
            assert len(built.ids()) == SESSIONS - sessions
        show("gc --vacuum", home.ctl("gc", "--vacuum"))
