"""What can be wrong with the proxy's storage. One small function a check.

A fix is a line to paste that ends its finding, or empty where there is no such line.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from sessionctl.model import File, Finding, Policy, Problem, Root
from sessionctl.model.units import counted, size_text
from sessionctl.stores.bili import codec, places
from sessionctl.stores.bili.roots import PATH_VARIABLES, SESSIONS_VARIABLE, Roots
from sessionctl.stores.bili.scan import Scan
from sessionctl.system import native
from sessionctl.system.shell import ask_variable, quote, set_variable

_LARGE_STREAM = 50_000_000


def _check_places(roots: Roots) -> Iterator[Finding]:
    inside, left_behind = places.misplaced(roots)
    if inside:
        message = f"{roots.sessions.source} names a parent folder; the sessions are in {inside}"
        yield Finding(
            "sessions-dir-parent", "error", message, set_variable(SESSIONS_VARIABLE, inside)
        )
    if left_behind:
        message = (
            f"sessions were left behind in {left_behind}, where the proxy no longer looks. The "
            f"fix has it use that folder again, instead of {roots.sessions.path}"
        )
        fix = set_variable(SESSIONS_VARIABLE, left_behind)
        yield Finding("sessions-left-behind", "warning", message, fix)
    for name in PATH_VARIABLES:
        value = os.environ.get(name, "")
        fixed_above = name == SESSIONS_VARIABLE and (inside or left_behind)
        if value and not os.path.isabs(value) and name != "BILI_CONFIG_FILE" and not fixed_above:
            message = f"{name} is relative, so it depends on where the proxy was started"
            fix = set_variable(name, os.path.abspath(os.path.expanduser(value)))
            yield Finding("relative-path", "warning", message, fix)


def check_system_drive(roots: Sequence[Root]) -> Iterator[Finding]:
    def drive_of(path: str) -> str:
        return os.path.splitdrive(os.path.realpath(path))[0].upper()

    drive = native.system_drive()
    found = [root.name for root in roots if drive and drive_of(root.path) == drive]
    if {"sessions", "state"}.intersection(found):
        message = f"these roots are on the system drive {drive} and only grow: {', '.join(found)}"
        others = [f"{letter}:\\" for letter in ascii_uppercase[2:] if f"{letter}:" != drive]
        other = next(filter(os.path.isdir, others), None)
        fix = f"sessionctl relocate {other}billion-context" if other else ""
        yield Finding("system-drive", "info", message, fix)


def _check_key(problems: Sequence[Problem]) -> Iterator[Finding]:
    fix = ask_variable(codec.KEY_VARIABLE)
    for code in ("key-missing", "key-wrong"):
        if found := [problem for problem in problems if problem.code == code]:
            message = f"{counted(len(found), 'file')} cannot be decrypted, such as {found[0]}"
            message += ". The fix asks for the key that the proxy runs with"
            yield Finding(code, "error" if code == "key-wrong" else "warning", message, fix)


def _check_files(files: Sequence[File]) -> Iterator[Finding]:
    if flat := [file for file in files if file.kind == "flat-export"]:
        message = (
            f"{counted(len(flat), 'flat export')} in {os.path.dirname(flat[0].path)}: all sessions "
            "shared those names, so the owner is unknown and the text may be another session's. "
            "gc takes each once it is old and no session that stays has its ref"
        )
        yield Finding("flat-exports", "info", message, "")
    for file in files:
        if file.kind == "secret" and native.others_can_read(file.path):
            message = f"other users can read the secret in {file.path}"
            yield Finding("secret-readable", "error", message, f"chmod 600 {quote(file.path)}")
    if quarantined := [file for file in files if file.kind == "quarantined"]:
        message = (
            f"the proxy set {counted(len(quarantined), 'file')} aside, such as "
            f"{quarantined[0].path}. They may be healthy, so gc keeps them and what they need"
        )
        yield Finding("quarantined", "info", message, "")


def _check_streams(files: Sequence[File], policy: Policy | None) -> Iterator[Finding]:
    streams = [f for f in files if f.path.endswith(".sse") and f.size >= _LARGE_STREAM]
    if streams:
        largest = max(streams, key=lambda file: file.size)
        old = policy is not None and all(file.mtime <= policy.cutoff for file in streams)
        message = (
            f"{counted(len(streams), 'large SSE dump')}, up to {size_text(largest.size)} in "
            f"{largest.path}. gc --logs takes them once they are old; to keep what one says, "
            "fold it into a small record with sessionctl stream"
        )
        fix = "sessionctl gc --logs" if old else ""
        yield Finding("large-sse-dumps", "warning" if old else "info", message, fix)


def _check_slack(scan: Scan, facts: Mapping[str, Any]) -> Iterator[Finding]:
    """Behind a hold, that is the finding with the fix."""
    slack = facts["freeBytes"] + facts["unreferencedBytes"]
    if slack > max(facts["bytes"] // 5, 10_000_000) and not scan.holds:
        message = f"{size_text(slack)} of {facts['path']} is free pages or unreferenced blobs"
        if scan.proxies.running and not facts["incrementalVacuum"]:
            message += "; stop the proxy first, since the file has to be rewritten"
        yield Finding("database-slack", "info", message, "sessionctl gc --vacuum")


def check_all(
    scan: Scan, files: Mapping[str, Sequence[File]], database_facts: Mapping[str, Any] | None
) -> Iterator[Finding]:
    yield from _check_places(scan.roots)
    yield from check_system_drive([root for root in scan.roots.main if files[root.name]])
    yield from _check_key(scan.problems)
    every = [file for found in files.values() for file in found]
    yield from _check_files(every)
    yield from _check_streams(every, scan.policy)
    if database_facts:
        yield from _check_slack(scan, database_facts)
