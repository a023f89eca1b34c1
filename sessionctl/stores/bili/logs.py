"""Dumps, the rotated log and crash debris: what `gc --logs` may take from the proxy."""

import os
import re
from collections.abc import Iterable, Iterator

from sessionctl.model import UNRECOGNISED, File, LooseFile, Problem
from sessionctl.stores.bili import names
from sessionctl.stores.bili.roots import Roots
from sessionctl.system.files import is_link, is_within, walk
from sessionctl.system.processes import is_running

_MS = r"[0-9]{12,14}"
_DUMPS = {
    "dumps": re.compile(rf"req-{_MS}-.*\.json"),
    "raw": re.compile(rf"{_MS}-(?:INCOMING|.*-REQ|.*-RES)\.txt"),
    "sse": re.compile(rf"{_MS}-.*-raw\.sse"),
}
_ERROR_DUMP = re.compile(rf"(?:summary-)?err-{_MS}-.*\.json")
_STATE_FILE = (
    r"(?:proxy-origin|proxy-starting|(?:instances|port-zone|prefix-affinity|session-order"
    r"|plugin-conversations|rollout-id|host-plugin-notices|claude-routing-warning)\.json)"
)
_STATE = re.compile(rf"{_STATE_FILE}|(?:instances|writers)/[^/]+\.json")
# The one group that takes part in a match is the writer's pid.
_STATE_TEMPORARY = re.compile(
    rf"(?:{_STATE_FILE}|instances/[^/]+\.json)"
    r"(?:\.tmp|\.([0-9]+)\.[0-9a-f-]{36}\.tmp|\.([0-9]+)\.bili-tmp)|writers/\.tmp-[^/]+"
)


def dump_kind(root_name: str, name: str) -> str:
    if root_name == "dumps" and _ERROR_DUMP.fullmatch(name):
        return "error-dump"
    return "dump" if _DUMPS[root_name].fullmatch(name) else UNRECOGNISED


def state_kind(relative: str) -> str:
    if relative in ("bili.log", "bili.log.old"):
        return "log"
    if _STATE_TEMPORARY.fullmatch(relative):
        return "temporary"
    return "coordination" if _STATE.fullmatch(relative) else UNRECOGNISED


def _is_dead(file: File, writer: re.Match[str] | None) -> bool:
    pid = writer[writer.lastindex] if writer and writer.lastindex else "0"
    return not is_running(int(pid), since=file.ctime_ns / 1e9)


def dump_files(roots: Roots, unreadable: list[Problem]) -> Iterator[tuple[str, File]]:
    """(root name, file) for each dump. They lie directly in their folders."""
    for root in roots.dumps:
        if is_within(root.path, roots.state.path) and is_link(root.path):
            continue
        listing = next(walk(root.path, unreadable), None)
        for name, status in listing.files if listing else ():
            if listing and (kind := dump_kind(root.name, name)) != UNRECOGNISED:
                yield root.name, listing.file(name, status, kind)


def _debris(roots: Roots, unreadable: list[Problem]) -> Iterator[File]:
    for listing in walk(roots.state.path, unreadable):
        listing.folders[:] = {"instances", "writers"}.intersection(listing.folders)
        for name, status in listing.files:
            relative = f"{listing.relative}/{name}".lstrip("/")
            file = listing.file(name, status, state_kind(relative))
            writer = _STATE_TEMPORARY.fullmatch(relative)
            if relative == "bili.log.old" or (writer and _is_dead(file, writer)):
                yield file


def scan(roots: Roots, temporaries: Iterable[File], unreadable: list[Problem]) -> list[LooseFile]:
    files = [file for _, file in dump_files(roots, unreadable) if file.kind == "dump"]
    files += _debris(roots, unreadable)
    files += [
        file
        for file in temporaries
        if _is_dead(file, names.SESSION_TEMPORARY.fullmatch(os.path.basename(file.path)))
    ]
    return [LooseFile(file, file.mtime, log=True) for file in files]
