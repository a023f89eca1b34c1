"""Findings that apply to any store. One small function a check.

A fix is a line to paste that ends its finding or, where only the user can act, a sentence.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessionctl.model import Finding, Hold, Kept, Problem
from sessionctl.model.units import counted, size_text
from sessionctl.state.runs import History

PACK_YOUNGER = "sessionctl tidy --archive-after 7d"
_LOW_BYTES, _LOW_SHARE, _AMPLE_BYTES = 1_000_000_000, 0.05, 20_000_000_000
_BAD_RUNS = 3
_NAMED = 5


def _is_low(free: int, total: int) -> bool:
    return free < max(_LOW_BYTES, min(total * _LOW_SHARE, _AMPLE_BYTES))


def low_disk(
    roots: Sequence[Mapping[str, Any]], tidy_frees: Mapping[str, int]
) -> Iterator[Finding]:
    """`tidy_frees` is by store."""
    present = [root for root in roots if root["exists"]]
    for volume, root in {root["volume"]: root for root in reversed(present)}.items():
        total, free = root["volumeBytes"], root["volumeFreeBytes"]
        if not _is_low(free, total):
            continue
        gain = sum(
            tidy_frees[name] for name in {r["store"] for r in present if r["volume"] == volume}
        )
        if not gain:
            fix = f"Free space elsewhere, or pack younger sessions too: {PACK_YOUNGER}"
        elif _is_low(free + gain, total):
            fix = "Free space elsewhere too. For the sessions' share: sessionctl tidy"
        else:
            fix = "sessionctl tidy"
        message = f"only {size_text(free)} is free on the volume of {root['path']}"
        yield Finding("low-disk", "warning", message, fix)


def stores(failed: Sequence[Problem]) -> Iterator[Finding]:
    for problem in failed:
        message = f"{problem.path} is left out of every command: {problem.error}"
        yield Finding(
            "store-unreadable",
            "error",
            message,
            f"Correct that, then: sessionctl doctor --store {problem.path}",
        )


def unreadable(problems: Sequence[Problem]) -> Iterator[Finding]:
    """A missing or wrong key has a finding of its own."""
    found = list(dict.fromkeys(p for p in problems if not p.code.startswith(("key-", "away"))))
    messages = [f"kept, because it cannot be used: {problem}" for problem in found[:_NAMED]]
    if len(found) > _NAMED:
        more = counted(len(found) - _NAMED, "more file")
        messages.append(f"{more} cannot be used; sessionctl doctor --json lists them all")
    fix = "Make it readable, put it back from a backup, or move it to a folder of your own."
    return (Finding("unreadable", "warning", message, fix) for message in messages)


def describe_hold(hold: Hold, kept: Sequence[Kept]) -> str:
    """With what it costs, since the sessions it keeps are those that would go otherwise."""
    held = [each.session for each in kept if each.why.code == hold.code]
    size = size_text(sum(session.size for session in held))
    cost = f", so gc keeps {counted(len(held), 'session')} ({size}) that would otherwise go"
    return hold.message + (cost if held else "")


def holds(found: Sequence[Hold], kept: Sequence[Kept]) -> Iterator[Finding]:
    reasons = {each.why.code for each in kept} | {"volume-away"}
    for hold in found:
        message = describe_hold(hold, kept)
        yield Finding(hold.code, "warning" if hold.code in reasons else "info", message, hold.fix)


def runs(history: History) -> Iterator[Finding]:
    latest = history.runs[-_BAD_RUNS:]
    if len(latest) == _BAD_RUNS and all(run.status != "ok" for run in latest):
        last = latest[-1]
        code, verb = (
            ("gc-skipping", "skipped") if last.status == "skipped" else ("gc-failing", "failed")
        )
        cause = last.detail or last.status
        message = f"the last {_BAD_RUNS} runs of gc or tidy {verb} or fell short: {cause}"
        yield Finding(code, "warning", message, "Correct that, then: sessionctl tidy")
