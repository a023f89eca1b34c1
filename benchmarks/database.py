"""A large index.db without the later indexes, and a soak beside a proxy that never rests."""

import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from benchmarks.measuring import PROGRAM, scratch_home, show
from benchmarks.text import passage
from sessionctl.demo.builder import ProxyHome
from tests.support import standin
from tests.support.database import Database

SESSIONS, MESSAGES = 4000, 52
ROUNDS = 200
ONE_SCAN = """
import sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
db.execute("SELECT sum(byte_len) FROM content")
"""


def build(home, incremental=False):
    rng = random.Random(3)
    with Database(ProxyHome(home).sessions, "9", incremental) as built:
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


@contextmanager
def _saving(home, built):
    """A stand-in saves flat out, half the time a blob that old sessions have too."""
    blobs = [data.decode() for (data,) in built.query("SELECT bytes FROM content LIMIT 500")]
    waits, stopped = [], False

    def save(call):
        while not stopped:
            number, start = len(waits), time.perf_counter()
            call("save", "busy", blobs[number // 2 % len(blobs)] if number % 2 else None)
            waits.append(time.perf_counter() - start)
        return call("acknowledged")

    with standin.running(ProxyHome(home.path)) as call, ThreadPoolExecutor(1) as pool:
        saves = pool.submit(save, call)
        try:
            yield
        finally:
            stopped = True
    built.assert_has(saves.result())
    built.assert_sound()
    longest = ", ".join(f"{wait:.3f}" for wait in sorted(waits, reverse=True)[:3])
    show("saves, all kept; the longest three", f"{len(waits):,}; {longest} s")


def beside_a_proxy():
    with scratch_home() as home:
        built = build(home.path, incremental=True)
        home.settle()
        with _saving(home, built):
            show("gc of 1000 sessions", home.ctl("gc"))
        assert len(built.ids() - {"busy"}) == SESSIONS - 1000


def _run_for(home, seconds, *arguments):
    """Its exit status, or "killed"."""
    with suppress(subprocess.TimeoutExpired):
        line = [PROGRAM, *arguments]
        return subprocess.run(
            line, env=home.variables, capture_output=True, timeout=seconds
        ).returncode
    return "killed"


def soak():
    rng, kept = random.Random(14), [f"compressed-{number}" for number in range(6)]

    def texts(count):
        return ["The same prompt.", *(passage(rng, rng.randrange(18_000)) for _ in range(count))]

    with scratch_home() as home:
        with Database(ProxyHome(home.path).sessions, "12", incremental=True) as built:
            for number in range(ROUNDS):
                built.session(f"idle-{number}", 10.5 + ROUNDS - number, texts(MESSAGES))
            for name in kept:
                built.session(name, texts=texts(500)), built.block(name)
        before, ends = {name: built.rows(name) for name in kept}, Counter()
        with _saving(home, built):
            for number in range(ROUNDS):
                name = rng.choice(kept)
                move = ["archive" if name in built.ids() else "restore", name]
                line = move if number % 3 else ["gc", "--older-than", f"{10 + ROUNDS - number}d"]
                # Reading changes nothing, so most kills are aimed at the later part of a run.
                usual = home.ctl(*line, "--dry-run").seconds
                ends[line[0], _run_for(home, usual * rng.uniform(0.8, 3), *line)] += 1
            home.ctl("gc")
            for name in set(kept) - built.ids():
                home.ctl("restore", name)
        show("how the runs ended", sorted(ends.items(), key=str))
        assert built.ids() == {*kept, "busy"}
        assert {name: built.rows(name) for name in kept} == before
