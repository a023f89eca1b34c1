"""Search beside ripgrep, before and after tidy; and the memory that huge sessions take."""

import random
import shutil

from benchmarks.measuring import scratch_home, show, size_of
from benchmarks.text import passage, passages
from sessionctl.demo.builder import ProxyHome
from tests.support import agent_databases
from tests.support.agents import NAMES, Agents, lines, stamp, uid
from tests.support.database import Database

PHRASE = "websocket reconnect storm"
HISTORY, TRANSCRIPT, MESSAGE = 1_000_000_000, 5_000_000_000, 50_000_000


def _turns(rng, size):
    """Claude Code's records. About 2% of their bytes are dialogue."""
    while size > 0:
        result = [{"type": "tool_result", "content": passage(rng, rng.randrange(30_000))}]
        said = ("user", result), ("assistant", passage(rng, 300))
        facts = {"uuid": str(size), "timestamp": stamp(40)}
        data = lines([{"type": role, "message": {"content": text}} | facts for role, text in said])
        size -= len(data)
        yield data


def _session(home, rng, number, size):
    path = Agents(home.path).claude(uid(number), prompt=PHRASE if number % 50 == 0 else "Run it")
    with path.open("ab") as file:
        file.writelines(_turns(rng, size))


def _first_and_repeat(home):
    history = size_of(home.path)
    home.settle()
    first = home.ctl("search", PHRASE, cold=True)
    show("first search", f"{first}; {history / first.seconds / 1e6:.0f} MB/s")
    index = size_of(home.path / ".cache/sessionctl/search")
    show("history; index", f"{history / 1e9:.2f} GB; {index / history:.1%} of it")
    show("repeat", home.ctl("search", PHRASE, rounds=5))


def run():
    with scratch_home() as home:
        rng = random.Random(17)
        for number in range(2000):
            _session(home, rng, number, rng.expovariate(2000 / HISTORY))
        _first_and_repeat(home)
        if shutil.which("rg"):
            show("rg -ilF", home.time("rg", "-ilF", PHRASE, ".claude", rounds=5))
        show("--regex", home.ctl("search", "--regex", "websocket.+storm", rounds=3))
        show("--tools", home.ctl("search", "--tools", PHRASE))
        home.ctl("tidy", "--yes", "--archive-after", "1h")
        home.settle()
        show("after tidy: first", home.ctl("search", PHRASE))
        show("after tidy: repeat", home.ctl("search", PHRASE, rounds=5))
        show("after tidy: with no cache", home.ctl("search", PHRASE, cold=True))


def one_large_transcript():
    with scratch_home() as home:
        _session(home, random.Random(17), 0, TRANSCRIPT)
        _first_and_repeat(home)
        show("export", home.ctl("export", uid(0)))


def _in_proxy_rows(home, text):
    with Database(ProxyHome(home).sessions) as built:
        built.session(uid(1), texts=[text])


def one_large_message():
    """One emoji makes Python store the whole text at four bytes a character."""
    text = "".join(["😀", *passages(random.Random(17), MESSAGE), PHRASE])
    event = {"type": "user.message", "data": {"content": text}}
    stores = {n: lambda h, n=n: getattr(Agents(h), n)(uid(1), prompt=text) for n in NAMES} | {
        "opencode": lambda home: agent_databases.opencode(home, uid(1), prompt=text),
        "copilot": lambda home: agent_databases.copilot(home, uid(1), more=[event]),
        "billion-context record": lambda home: ProxyHome(home).session(uid(1), texts=[text]),
        "billion-context rows": lambda home: _in_proxy_rows(home, text),
    }
    for name, build in stores.items():
        with scratch_home() as home:
            build(home.path)
            home.settle()
            export, search = home.ctl("export", uid(1)), home.ctl("search", PHRASE)
            show(f"{name}: export; search", f"{export}; {search}")
