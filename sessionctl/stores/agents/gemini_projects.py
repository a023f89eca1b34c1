"""Gemini CLI's project folders, which are named by a slug that each project claims."""

import os
import re
from itertools import count

from sessionctl.stores.agents import settings
from sessionctl.stores.transcripts.gemini_marker import MARKER, owner
from sessionctl.system.writing import save


def is_owned_by(folder: str, project: str) -> bool:
    return os.path.normcase(owner(folder) or "") == os.path.normcase(project)


def slug_of(project: str, home: str) -> str:
    """The slug that the project has in this home, or that Gemini CLI would give it."""
    bases = [os.path.join(home, base) for base in ("tmp", "history")]
    registry = settings.merged([settings.read(home, "projects.json")], "projects")

    def is_taken(slug: str) -> bool:
        folders = (os.path.join(base, slug) for base in bases)
        return any(owner(folder) and not is_owned_by(folder, project) for folder in folders)

    listed = registry.get(os.path.normcase(project))
    if isinstance(listed, str) and re.fullmatch("[a-z0-9-]+", listed) and not is_taken(listed):
        return listed
    for base in filter(os.path.isdir, bases):
        for slug in sorted(os.listdir(base)):
            if is_owned_by(os.path.join(base, slug), project):
                return slug
    name = re.sub("[^a-z0-9]+", "-", os.path.basename(project).lower()).strip("-") or "project"
    slugs = (f"{name}-{number}" if number else name for number in count())
    return next(slug for slug in slugs if slug not in registry.values() and not is_taken(slug))


def claim(folder: str, project: str) -> None:
    """Gemini CLI finds a folder by this marker, and then mends its own projects.json."""
    if not owner(folder):
        save(os.path.join(folder, MARKER), os.fsencode(os.path.normcase(project)), durable=True)
