"""What doctor reports about the proxy: every file by kind, the database, and findings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sessionctl.model import HOUR, UNRECOGNISED, File, Finding, Problem, Root
from sessionctl.stores.bili import codec, logs, names, retrieve, tree
from sessionctl.stores.bili.roots import PATH_VARIABLES, SESSIONS_VARIABLE, Roots
from sessionctl.stores.bili.scan import Scan
from sessionctl.stores.locating import walk_roots
from sessionctl.system.shell import quote, set_variable
from sessionctl.units import counted, size_text

_SECRETS = ("root-ca-key.pem", ".summary-credentials.json")
_CACHED = ("models-dev.json", ".update-", ".owner-update-", ".install-backoff", "sqlite/")
_LARGE_STREAM = 50_000_000


def kind_of(roots: Roots, root: str, folder: str, name: str) -> str:
    top, _, below = folder.partition("/")
    relative = f"{folder}/{name}" if folder else name
    if name.endswith(_SECRETS):
        return "secret"
    if root in ("sessions", "cold"):
        return "backup" if top in ("archive", "backups") else names.classify(name)[0]
    if top == "retrieve":
        return retrieve.kind_of(below, name)
    if top == "ca" and name.endswith(".pem"):
        return "certificate"
    if relative == os.path.basename(roots.config_file):
        return "settings"
    return "cache" if relative.startswith(_CACHED) else logs.state_kind(relative)


def census(roots: Roots, unreadable: list[Problem]) -> dict[str, list[File]]:
    dumps = {file.path: (root, file) for root, file in logs.dump_files(roots, unreadable)}
    files: dict[str, list[File]] = {root.name: [] for root in roots.all}
    for root, listing in walk_roots(roots.main, unreadable):
        for name, status in listing.files:
            file = listing.file(name, status, kind_of(roots, root.name, listing.relative, name))
            if file.kind == UNRECOGNISED:
                _, file = dumps.pop(file.path, ("", file))
            files[root.name].append(file)
    for name, file in dumps.values():
        if name in files:
            files[name].append(file)
    return files


def _apparent_mode(scan: Scan) -> str:
    """No table records the mode, so it is inferred from which copies were written last."""
    parts = scan.parts.values()
    in_rows = max((p.row.saved_at for p in parts if p.row), default=0)
    in_files = max((facts.saved_at for p in parts for _, facts in p.copies), default=0)
    if in_files > in_rows + HOUR:
        return "legacy"
    return "full or shadow" if in_files and in_files > in_rows - HOUR else "sqlite"


def database(scan: Scan) -> dict[str, Any] | None:
    if not scan.index:
        return None
    from sessionctl.stores.bili.db import index

    main, wal = index.size_on_disk(scan.index.path)
    return {
        "path": scan.index.path,
        "bytes": main,
        "walBytes": wal,
        "freePages": scan.index.free_pages,
        "freeBytes": scan.index.free_bytes,
        "unreferencedBlobs": scan.ledger.unreferenced_blobs,
        "unreferencedBytes": scan.ledger.unreferenced_bytes,
        "incrementalVacuum": scan.index.incremental,
        "storageMode": _apparent_mode(scan),
    }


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


def findings(
    scan: Scan, files: Mapping[str, Sequence[File]], database_facts: Mapping[str, Any] | None
) -> Iterator[Finding]:
    yield from _check_places(scan.roots)
    yield from check_system_drive([root for root in scan.roots.main if files[root.name]])
    yield from _check_key(scan.problems)
    yield from _check_files([file for found in files.values() for file in found])
    if database_facts:
        yield from _check_slack(database_facts)
