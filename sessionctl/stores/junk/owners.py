"""Which sessions a piece of junk belongs to: by its path, its content or their transcripts."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from sessionctl.model import Problem, no_progress
from sessionctl.state.cache import FactCache
from sessionctl.stores.agents.mentions import Naming, users_of
from sessionctl.stores.junk.rule import Find, Home

PI_OUTPUT = r"pi-(?:bash|powershell|mcp|codemode)-[0-9a-f]{16}"
#: How much of each end of a log is searched for session ids. A log can be many gigabytes.
WINDOW = 64 << 10


class SessionIds(Struct, frozen=True, array_like=True, tag=True, gc=False):
    ids: frozenset[str]


def _cache(home: Home) -> FactCache:
    return FactCache(f"{home.store}-junk", home=home.path)


def _or_project(
    home: Home, finds: Sequence[Find], named: Iterable[Collection[str]]
) -> list[Collection[str]]:
    """What names no session could be that of any in its project."""
    by_project = defaultdict(list)
    for session in home.sessions:
        by_project[re.sub("[^A-Za-z0-9]", "-", session.project or "")].append(session.id)
    return [
        ids or (by_project[find.groups["project"]] if "project" in find.groups else ())
        for find, ids in zip(finds, named, strict=True)
    ]


def by_path(home: Home, finds: Sequence[Find]) -> list[Collection[str]]:
    named = ([find.groups["session"]] if "session" in find.groups else [] for find in finds)
    return _or_project(home, finds, named)


def _ids_in(path: str) -> SessionIds:
    with open(path, "rb") as file:
        ends = file.read(WINDOW)
        file.seek(max(file.seek(0, os.SEEK_END) - WINDOW, len(ends)))
        ends += file.read(WINDOW)
    found = re.findall(rb'"sessionId":\s*"([\w-]{1,100})"', ends)
    return SessionIds(frozenset(name.decode() for name in found))


def by_content(home: Home, finds: Sequence[Find]) -> list[Collection[str]]:
    read = _cache(home).read("owners", [find.files[0] for find in finds], _ids_in, SessionIds)
    return _or_project(home, finds, (() if isinstance(r, Problem) else r.ids for r in read))


def by_pi_transcripts(home: Home, finds: Sequence[Find]) -> list[Collection[str]]:
    naming = Naming((b"pi-bash-", b"pi-powershell-", b"pi-mcp-", b"pi-codemode-"), PI_OUTPUT)
    files = [find.files[0] for find in finds]
    users = users_of(files, home.sessions, naming, _cache(home), no_progress)
    return [users.by_path[file.path] | users.unknown for file in files]
