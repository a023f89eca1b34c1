"""Filler that compresses and parses like what agents really handle: source code."""

import sysconfig
from functools import cache
from pathlib import Path


@cache
def _corpus():
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted(p for p in library.rglob("*.py") if "site-packages" not in p.parts)
    return "".join(path.read_bytes().decode("ascii", "ignore") for path in files)


def passage(rng, length):
    start = rng.randrange(len(_corpus()) - length)
    return _corpus()[start : start + length] + "，然后再试一次 🙂" * (rng.random() < 0.2)


def passages(rng, total, each=3000):
    return [passage(rng, min(total, each)) for _ in range(total // each + 1)]
