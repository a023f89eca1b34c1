"""The proxy's files: plain, zstd and encrypted, few and many, and one huge record."""

import random

from benchmarks.measuring import scratch_home, show, size_of
from benchmarks.text import passage, passages
from sessionctl.demo.builder import ProxyHome
from tests.support.frames import KEY, compressed, encrypted, rewrite

FRAMES = {"plain": bytes, "zstd": compressed, "encrypted": lambda data: encrypted(data, zstd=True)}


def build(home, count, frame):
    rng, proxy = random.Random(count), ProxyHome(home.path)
    for number in range(count):
        size, name = int(rng.paretovariate(1.5) * 8000) % 5_000_000, f"session-{number:05}"
        summary = "In brief." if size > 30_000 or not number else None
        texts, age = passages(rng, size), 2 if number % 4 == 3 else 30
        rewrite(proxy.session(name, age, texts=texts, summary=summary, title=texts[0][:50]), frame)
        if number % 10 == 0:
            text = passage(rng, 40_000)
            rewrite(proxy.companion(name, {"m09999": text}), frame)
            proxy.export(name, "m09999", text)


def every_command(home, label, session):
    for command in (
        ["doctor"],
        ["list"],
        ["show", session],
        ["gc", "--dry-run"],
        ["export", session],
    ):
        home.report(f"{label}: {' '.join(command).replace(session, 'S')}", *command)


def run():
    for form, count in (
        ("plain", 200),
        ("plain", 2000),
        ("plain", 20_000),
        ("zstd", 2000),
        ("encrypted", 2000),
    ):
        with scratch_home() as home:
            if form == "encrypted":
                home.variables["BILI_ENCRYPTION_KEY"] = KEY.hex()
            build(home, count, FRAMES[form])
            home.settle()
            label = f"{form} {count}"
            show(label, f"{size_of(home.path) / 1e6:.0f} MB")
            every_command(home, label, "session-00000")
            start, ref = (
                home.ctl("--version", rounds=15),
                home.ctl("export", "session-00000", "9999", rounds=15),
            )
            show(f"{label}: export S REF", f"{ref}; {ref.seconds / start.seconds:.2f}x --version")
            show(f"{label}: list on a terminal", home.ctl("list", terminal=True, rounds=3))
            show(
                f"{label}: gc",
                f"first {home.ctl('gc', cold=True)}; repeat {home.ctl('gc', rounds=3)}",
            )
            show(f"{label}: archive S", home.ctl("archive", "session-00000"))
            show(f"{label}: restore S", home.ctl("restore", "session-00000"))
            show(f"{label}: relocate", home.ctl("relocate", home.path.parent / "new"))


def one_large_record():
    for form, frame in FRAMES.items():
        with scratch_home() as home:
            home.variables["BILI_ENCRYPTION_KEY"] = KEY.hex()
            texts = [*passages(random.Random(1), 470_000_000, 20_000), "half \ud83d"]
            path = ProxyHome(home.path).session("large", texts=texts)
            mib = path.stat().st_size / 2**20
            rewrite(path, frame)
            for command in (["gc", "--dry-run"], ["export", "large", "7"], ["export", "large"]):
                cost = home.ctl(*command, cold=True)
                show(
                    f"{form} {mib * 1.048576:.0f} MB: {' '.join(command)}",
                    f"{cost}; {cost.mib / mib:.2f}x its size",
                )
