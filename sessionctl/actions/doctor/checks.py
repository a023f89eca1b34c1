"""Findings that apply to any store. One small function a check."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessionctl.model import Finding, Hold, Kept, Problem
from sessionctl.model.units import counted, size_text
from sessionctl.state.runs import History
from sessionctl.system.shell import quote

_LOW_BYTES, _LOW_SHARE, _AMPLE_BYTES = 1_000_000_000, 0.05, 20_000_000_000
_BAD_RUNS = 3
_NAMED = 5


def low_disk(roots: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    volumes = {root["volume"]: root for root in reversed(roots) if root["exists"]}
    for root in volumes.values():
        total, free = root["volumeBytes"], root["volumeFreeBytes"]
        if free < _LOW_BYTES or free < min(total * _LOW_SHARE, _AMPLE_BYTES):
            message = f"only {size_text(free)} is free on the volume of {root['path']}"
            yield Finding("low-disk", "warning", message, "sessionctl tidy")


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
    for problem in found[:_NAMED]:
        message = f"kept, because it cannot be used: {problem}"
        yield Finding("unreadable", "warning", message, f"ls -ld {quote(problem.path)}")
    if len(found) > _NAMED:
        message = f"{counted(len(found) - _NAMED, 'more file')} cannot be used"
        yield Finding("unreadable", "warning", message, "sessionctl doctor --json")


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
        message = (
            f"the last {_BAD_RUNS} runs of gc {verb} or fell short: {last.detail or last.status}"
        )
        yield Finding(code, "warning", message, "sessionctl gc --dry-run")
