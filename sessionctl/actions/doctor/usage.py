"""Bytes and files, added up by root, kind, project and keep reason."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from sessionctl.actions.gc import Prepared, distinct
from sessionctl.engine.collect import items
from sessionctl.model import File, Kept, Root, Session, Survey
from sessionctl.model.units import iso
from sessionctl.system.files import is_within, volume_of

TOP = 5


def tally(pairs: Iterable[tuple[str, int]], name: str, unit: str) -> list[dict[str, Any]]:
    """[{name: key, unit: how many, "bytes": how large}], the largest first."""
    sizes = defaultdict(list)
    for key, size in pairs:
        sizes[key].append(size)
    totals = Counter({key: sum(listed) for key, listed in sizes.items()})
    return [{name: key, unit: len(sizes[key]), "bytes": n} for key, n in totals.most_common()]


def by_reason(kept: Iterable[Kept]) -> list[dict[str, Any]]:
    return tally(((k.why.code, k.session.size) for k in kept), "reason", "sessions")


def _reclaimable(prepared: Prepared) -> Counter[str]:
    innermost_first = sorted(prepared.store.roots, key=lambda root: -len(root.path))
    by_folder: Counter[str] = Counter()
    for item in items(prepared.plan):
        by_folder[item.path.rpartition(os.sep)[0]] += item.bytes
    by_root: Counter[str] = Counter()
    for folder, size in by_folder.items():
        by_root[next(r.name for r in innermost_first if is_within(folder, r.path))] += size
    return by_root


def _root(root: Root, files: Sequence[File], reclaimable: int) -> dict[str, Any]:
    kinds = tally(map(attrgetter("kind", "size"), files), "kind", "files")
    _, total, free = volume_of(root.path)
    return {
        "store": root.store,
        "name": root.name,
        "path": root.path,
        "source": root.source,
        "exists": os.path.isdir(root.path),
        "bytes": sum(kind["bytes"] for kind in kinds),
        "files": len(files),
        "bytesReclaimable": reclaimable,
        "volumeBytes": total,
        "volumeFreeBytes": free,
        "kinds": kinds,
    }


def roots(prepared: Prepared, survey: Survey, seen: set[tuple[int, int]]) -> list[dict[str, Any]]:
    reclaimable = _reclaimable(prepared)
    return [
        _root(root, distinct(survey.files.get(root.name, ()), seen), reclaimable[root.name])
        for root in prepared.store.roots
    ]


def store(prepared: Prepared, survey: Survey) -> dict[str, Any]:
    sessions = [session for session in prepared.inventory.sessions if not session.orphan]
    projects = ((session.project, session.size) for session in sessions if session.project)
    files = chain.from_iterable(survey.files.values())
    return {
        "store": prepared.store.name,
        "sessions": len(sessions),
        "projects": tally(projects, "project", "sessions"),
        "largestFiles": [
            {"path": file.path, "kind": file.kind, "bytes": file.size}
            for file in heapq.nlargest(TOP, files, key=attrgetter("size"))
        ],
        "database": survey.database,
    }


def summary_of(session: Session) -> dict[str, Any]:
    """A session as every command's JSON gives it."""
    return {
        "store": session.store,
        "id": session.id,
        "title": session.title,
        "project": session.project,
        "lastActivity": iso(session.last_activity),
        "bytes": session.size,
        "archived": session.archived or bool(session.archive),
    }


def largest(sessions: Iterable[Session]) -> list[dict[str, Any]]:
    return [summary_of(s) for s in heapq.nlargest(TOP, sessions, key=lambda s: s.size)]
