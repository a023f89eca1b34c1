"""Each agent's store, and a home with very many files."""

import random

from benchmarks.measuring import scratch_home, show
from benchmarks.text import passage
from tests.support.agents import NAMES, Agents, uid


def run():
    for name in NAMES:
        for count in (200, 2000):
            with scratch_home() as home:
                rng, write = random.Random(count), getattr(Agents(home.path), name)
                for number in range(count):
                    size = int(rng.paretovariate(1.2) * 20_000) % 8_000_000
                    write(uid(number), result=passage(rng, size), project=f"p{number % 20}")
                home.settle()
                for command in (["doctor"], ["list"], ["show", uid(1)], ["export", uid(1)]):
                    home.report(f"{name} {count}: {command[0]}", *command)
                show(
                    f"{name} {count}: archive; restore",
                    f"{home.ctl('archive', uid(1))}; {home.ctl('restore', uid(1))}",
                )


def _against_du(home, label):
    home.settle()
    du = home.time("du", "-s", ".", rounds=3)
    for phase, cold in (("first", True), ("repeat", False)):
        cost = home.ctl("doctor", rounds=3, cold=cold)
        show(f"{label}: {phase} doctor", f"{cost}; {cost.seconds / du.seconds:.1f}x du -s")


def _with_files(home, folder, sessions, each):
    agents = Agents(home.path)
    for number in range(sessions):
        agents.claude(uid(number), project=f"p{number % 50}")
        for version in range(each):
            agents.file(f".claude/{folder}/{uid(number)}/8eb684996dc9327d@v{version}")


def many_files():
    """300,000 files: only counted, mostly file history, and then as very many sessions."""
    for label, folder, sessions, each in (
        ("3,000 sessions and plugins", "plugins", 3000, 99),
        ("3,000 sessions", "file-history", 3000, 99),
        ("30,000 sessions", "file-history", 30_000, 9),
    ):
        with scratch_home() as home:
            _with_files(home, folder, sessions, each)
            _against_du(home, label)


def many_archived_files():
    with scratch_home() as home:
        _with_files(home, "file-history", 1000, 99)
        home.settle()
        home.report("100,000 files in place: list", "list")
        show("tidy", home.ctl("tidy", "--yes"))
        home.settle()
        home.report("100,000 files archived: list", "list")


def nothing_to_tidy():
    with scratch_home() as home:
        rng, agents = random.Random(13), Agents(home.path)
        for number in range(1300):
            write = agents.claude if number % 2 else agents.codex
            write(uid(number), rng.uniform(2, 180), result=passage(rng, 20_000))
        for _ in range(2):
            home.settle()
            home.ctl("tidy", "--yes")
        cost, start = home.ctl("tidy", "--yes", rounds=9), home.ctl("--version", rounds=9)
        show("1,300 sessions: tidy", f"{cost}; {cost.seconds / start.seconds:.1f}x --version")
        show("restore", home.ctl("restore", "--older-than", "1d", "--yes"))
