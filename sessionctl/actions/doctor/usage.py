"""Bytes and files, added up by root, kind, project and keep reason."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sessionctl.actions.gc import distinct
from sessionctl.actions.list import summary_of
from sessionctl.engine.collect import items
from sessionctl.model import File, Kept, Plan, Root, Session, Survey
from sessionctl.system.files import is_within, volume_of, walk

TOP = 5


def _ranked(totals: Mapping[str, list[int]], name: str, unit: str) -> list[dict[str, Any]]:
    ranked = sorted(totals.items(), key=lambda pair: -pair[1][1])
    return [{name: key, unit: count, "bytes": size} for key, (count, size) in ranked]


def tally(pairs: Iterable[tuple[str, int]], name: str, unit: str) -> list[dict[str, Any]]:
    """[{name: key, unit: how many, "bytes": how large}], the largest first."""
    totals: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for key, size in pairs:
        total = totals[key]
        total[0] += 1
        total[1] += size
    return _ranked(totals, name, unit)


def by_reason(kept: Iterable[Kept]) -> list[dict[str, Any]]:
    return tally(((k.why.code, k.session.size) for k in kept), "reason", "sessions")


def _reclaimable(plan: Plan, roots: Sequence[Root]) -> Counter[str]:
    innermost_first = sorted(roots, key=lambda root: -len(root.path))
    by_folder: Counter[str] = Counter()
    for item in items(plan):
        by_folder[item.path.rpartition(os.sep)[0]] += item.bytes
    by_root: Counter[str] = Counter()
    for folder, size in by_folder.items():
        inside = (root for root in innermost_first if is_within(folder, root.path))
        by_root[next(inside, roots[0]).name] += size
    return by_root


class Counting:
    """Goes through each file once, and keeps only totals and the largest few."""

    def __init__(self) -> None:
        self._links: set[tuple[int, int]] = set()
        self._outside: set[tuple[str, str]] = set()  # several homes see the same temp folder
        self._largest: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)

    def _kinds(self, store: str, files: Iterable[File]) -> list[dict[str, Any]]:
        largest, sizes = self._largest[store], defaultdict[str, list[int]](lambda: [0, 0])
        least = largest[0][0] if len(largest) == TOP else -1
        for file in distinct(files, self._links):
            total = sizes[file.kind]
            total[0] += 1
            total[1] += file.size
            if file.size > least:
                heapq.heappush(largest, (file.size, file.path, file.kind))
                if len(largest) > TOP:
                    heapq.heappop(largest)
                    least = largest[0][0]
        return _ranked(sizes, "kind", "files")

    def roots(self, own: Sequence[Root], survey: Survey, plan: Plan) -> list[dict[str, Any]]:
        outside = [root for root in survey.roots if (root.store, root.path) not in self._outside]
        self._outside |= {(root.store, root.path) for root in outside}
        reclaimable, found = _reclaimable(plan, [*own, *outside]), []
        for root in (*own, *outside):
            kinds = self._kinds(root.store, survey.files.get(root.name, ()))
            device, total, free = volume_of(root.path)
            found.append(
                {
                    "store": root.store,
                    "name": root.name,
                    "path": root.path,
                    "source": root.source,
                    "exists": os.path.isdir(root.path),
                    "bytes": sum(kind["bytes"] for kind in kinds),
                    "files": sum(kind["files"] for kind in kinds),
                    "bytesReclaimable": reclaimable[root.name],
                    "volume": device,
                    "volumeBytes": total,
                    "volumeFreeBytes": free,
                    "kinds": kinds,
                }
            )
        return found

    def largest_files(self, store: str) -> list[dict[str, Any]]:
        ranked = sorted(self._largest[store], reverse=True)
        return [{"path": path, "kind": kind, "bytes": size} for size, path, kind in ranked]


def size_of(folder: str) -> int:
    return sum(status.st_size for listing in walk(folder, []) for _, status in listing.files)


def projects(sessions: Iterable[Session]) -> list[dict[str, Any]]:
    return tally(((s.project, s.size) for s in sessions if s.project), "project", "sessions")


def largest(sessions: Iterable[Session]) -> list[dict[str, Any]]:
    return [summary_of(s) for s in heapq.nlargest(TOP, sessions, key=lambda s: s.size)]
