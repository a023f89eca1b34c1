"""What can be wrong with the proxy's storage. One small function a check."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessionctl.model import File, Finding, Problem, Root
from sessionctl.model.units import counted, size_text
from sessionctl.stores.bili import codec, tree
from sessionctl.stores.bili.roots import PATH_VARIABLES, SESSIONS_VARIABLE, Roots
from sessionctl.stores.bili.scan import Scan
from sessionctl.system.shell import quote, set_variable

_LARGE_STREAM = 50_000_000


def _check_places(roots: Roots) -> Iterator[Finding]:
    inside, left_behind = tree.misplaced(roots)
    if inside:
        message = f"{roots.sessions.source} names a parent folder; the sessions are in {inside}"
        yield Finding(
            "sessions-dir-parent", "error", message, set_variable(SESSIONS_VARIABLE, inside)
        )
    if left_behind:
        message = f"sessions were left behind in {left_behind}, where the proxy no longer looks"
        fix = f"To use them again: {set_variable(SESSIONS_VARIABLE, left_behind)}"
        yield Finding("sessions-left-behind", "warning", message, fix)
    for name in PATH_VARIABLES:
        value = os.environ.get(name, "")
        if value and not os.path.isabs(value) and name != "BILI_CONFIG_FILE":
            message = f"{name} is relative, so it depends on where the proxy was started"
            fix = set_variable(name, os.path.abspath(os.path.expanduser(value)))
            yield Finding("relative-path", "warning", message, fix)


def check_system_drive(roots: Sequence[Root]) -> Iterator[Finding]:
    drive = os.environ.get("SYSTEMDRIVE", "C:").upper()
    found = [root.name for root in roots if os.path.splitdrive(root.path)[0].upper() == drive]
    if {"sessions", "state"}.intersection(found):
        message = f"these roots are on the system drive {drive} and only grow: {', '.join(found)}"
        yield Finding("system-drive", "info", message, r"sessionctl relocate D:\billion-context")


def _check_key(problems: Sequence[Problem]) -> Iterator[Finding]:
    fix = set_variable(codec.KEY_VARIABLE, "the key that the proxy runs with")
    for code in ("key-missing", "key-wrong"):
        if found := [problem for problem in problems if problem.code == code]:
            message = f"{counted(len(found), 'file')} cannot be decrypted, such as {found[0]}"
            yield Finding(code, "error" if code == "key-wrong" else "warning", message, fix)


def _check_files(files: Sequence[File]) -> Iterator[Finding]:
    if flat := [file for file in files if file.kind == "flat-export"]:
        message = (
            f"{counted(len(flat), 'flat export')} in {os.path.dirname(flat[0].path)}: all sessions "
            "shared those names, so the owner is unknown and the text may be another session's"
        )
        yield Finding("flat-exports", "info", message, "sessionctl export SESSION REF")
    for file in files:
        if file.kind == "secret" and os.name != "nt" and os.stat(file.path).st_mode & 0o044:
            message = f"other users can read the secret in {file.path}"
            yield Finding("secret-readable", "error", message, f"chmod 600 {quote(file.path)}")
    streams = [f for f in files if f.path.endswith(".sse") and f.size >= _LARGE_STREAM]
    if streams:
        largest = max(streams, key=lambda file: file.size)
        message = (
            f"{counted(len(streams), 'large SSE dump')}, up to {size_text(largest.size)}; such "
            "streams are mostly usage-only chunks, and fold into one small record"
        )
        fix = f"sessionctl stream {quote(largest.path)} -o record.json"
        yield Finding("large-sse-dumps", "warning", message, fix)
    if quarantined := [file for file in files if file.kind == "quarantined"]:
        message = f"the proxy set {counted(len(quarantined), 'file')} aside; they may be healthy"
        yield Finding("quarantined", "info", message, f"ls -l {quote(quarantined[0].path)}")


def _check_slack(facts: Mapping[str, Any]) -> Iterator[Finding]:
    slack = facts["freeBytes"] + facts["unreferencedBytes"]
    if slack > max(facts["bytes"] // 5, 10_000_000):
        message = f"{size_text(slack)} of {facts['path']} is free pages or unreferenced blobs"
        yield Finding("database-slack", "info", message, "sessionctl gc --vacuum")


def check_all(
    scan: Scan, files: Mapping[str, Sequence[File]], database_facts: Mapping[str, Any] | None
) -> Iterator[Finding]:
    yield from _check_places(scan.roots)
    yield from check_system_drive([root for root in scan.roots.main if files[root.name]])
    yield from _check_key(scan.problems)
    yield from _check_files([file for found in files.values() for file in found])
    if database_facts:
        yield from _check_slack(database_facts)
