"""Findings that apply to any store. One small function a check."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessionctl.model import Finding, Hold, Kept, Plan, Problem, Progress
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.model.units import counted, size_text
from sessionctl.state.runs import History
from sessionctl.system.shell import quote
from sessionctl.vault.catalog import Archive

_LOW_BYTES, _LOW_SHARE, _AMPLE_BYTES = 1_000_000_000, 0.05, 20_000_000_000
_BAD_RUNS = 3
_NAMED = 5


def low_disk(roots: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    volumes = {root["volumeBytes"]: root for root in reversed(roots) if root["exists"]}
    for total, root in volumes.items():
        free = root["volumeFreeBytes"]
        if free < _LOW_BYTES or free < min(total * _LOW_SHARE, _AMPLE_BYTES):
            message = f"only {size_text(free)} is free on the volume of {root['path']}"
            fix = "sessionctl gc --logs && sessionctl archive --store all --older-than 30d"
            yield Finding("low-disk", "warning", message, fix)


def unreadable(problems: Sequence[Problem]) -> Iterator[Finding]:
    """A missing or wrong key has a finding of its own."""
    found = list(dict.fromkeys(p for p in problems if not p.code.startswith("key-")))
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


def holds(plan: Plan) -> Iterator[Finding]:
    reasons = {kept.why.code for kept in plan.kept}
    for hold in plan.holds:
        message = describe_hold(hold, plan.kept)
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


def archives(found: Sequence[Archive], verify: bool, progress: Progress) -> Iterator[Finding]:
    for done, archive in enumerate(found):
        if not os.path.exists(archive.path):
            message = (
                f"the archive of session {archive.manifest.session.id} is not at {archive.path}"
            )
            yield Finding(
                "archive-missing", "warning", message, "Connect its volume, or put it back."
            )
        elif verify:
            from sessionctl.vault import container

            progress("Verifying archives", done, len(found))
            try:
                container.verify(archive.path)
            except (OSError, DamagedError) as error:
                yield from damaged_archives([Problem(archive.path, cause_of(error))])


def damaged_archives(problems: Sequence[Problem]) -> Iterator[Finding]:
    for problem in problems:
        fix = (
            f"Restore it from a backup, or save what you can: tar --zstd -xf {quote(problem.path)}"
        )
        yield Finding("archive-damaged", "error", str(problem), fix)
