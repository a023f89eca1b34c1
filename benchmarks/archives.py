"""archive beside tar czf, and transcripts with repeated images and enormous lines."""

import base64
import os
import random

from benchmarks.measuring import scratch_home, show, size_of
from benchmarks.text import passage, passages
from tests.support.agents import Agents, lines, stamp, uid

ARCHIVES = ".local/share/sessionctl/archives"


def turns(texts):
    return [
        {"type": "user", "timestamp": stamp(40), "message": {"content": text}} for text in texts
    ]


def run():
    for count, size in (
        (2000, 50_000),
        (500, 300_000),
        (200, 1_000_000),
        (40, 5_000_000),
        (4, 50_000_000),
    ):
        with scratch_home() as home:
            rng = random.Random(size)
            for number in range(count):
                Agents(home.path).claude(uid(number), more=turns(passages(rng, size)))
            home.settle()
            tar = home.time("tar", "czf", "../all.tar.gz", ".claude")
            cost = home.ctl("archive", "--store", "claude", "--older-than", "7d", "--yes")
            ratio = size_of(home.path / ARCHIVES) / (home.path.parent / "all.tar.gz").stat().st_size
            show(
                f"{count} sessions of {size / 1e6} MB",
                f"{cost}; {tar.seconds / cost.seconds:.1f}x tar czf's speed, {ratio:.2f}x its size",
            )
    with scratch_home() as home:
        image = base64.b64encode(os.urandom(2_000_000)).decode()
        size = Agents(home.path).claude(uid(1), more=turns([image, "Again."] * 50)).stat().st_size
        cost = home.ctl("archive", uid(1))
        show("one 2 MB image 50 times", f"{cost}; {size / size_of(home.path / ARCHIVES):.0f}-fold")


def one_large_transcript():
    """One emoji makes Python hold the whole of a string in four bytes a character."""
    with scratch_home() as home:
        rng = random.Random(5)
        path = Agents(home.path).claude(uid(1))
        long_text = (passage(rng, 1_000_000) * 50).encode("ascii", "ignore").decode()
        with path.open("ab") as transcript:
            while transcript.tell() < 5_000_000_000:
                transcript.write(lines(turns(passages(rng, 10_000_000, 20_000))))
            transcript.write(lines(turns([long_text + "然后"])))
        os.utime(path, (0, 0))
        for command in ("list", "export", "archive", "export", "restore"):
            arguments = [command] if command == "list" else [command, uid(1)]
            show(f"5 GB with a 50 MB line: {command}", home.ctl(*arguments))
        Agents(home.path).claude(uid(1), more=turns([long_text + "🙂"]))
        show("a 50 MB line with an emoji: export", home.ctl("export", uid(1)))
