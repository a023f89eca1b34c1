"""Choosing roots the way the programs do, and walking them without overlap."""

import os
from collections.abc import Iterator, Sequence

from sessionctl.model import Problem, Root
from sessionctl.system.files import Listing, walk


def home(*parts: str) -> str:
    return os.path.join(os.path.expanduser("~"), *parts)


def variable(name: str, *parts: str) -> tuple[str, str | None]:
    """A candidate for `first_root`: the path in an environment variable, and `parts` below it."""
    value = os.environ.get(name)
    return name, os.path.join(value, *parts) if value else None


def first_root(store: str, name: str, *candidates: tuple[str, str | None]) -> Root:
    """The first (source, path) that has a path. The last one must."""
    source, path = next((source, path) for source, path in candidates if path)
    return Root(store, name, os.path.abspath(path), source)


def walk_roots(roots: Sequence[Root], unreadable: list[Problem]) -> Iterator[tuple[Root, Listing]]:
    """Every folder once, under the innermost root that it is in."""
    distinct: dict[str, Root] = {}
    for root in roots:
        distinct.setdefault(os.path.realpath(root.path), root)
    for root in distinct.values():
        for listing in walk(root.path, unreadable, skip=distinct):
            yield root, listing
