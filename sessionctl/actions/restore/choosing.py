"""Which archives a restore opens, and which sessions it only decompresses."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.engine.compress import SUFFIX as COMPRESSED
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed, needed_by, resolve
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Session
from sessionctl.model.errors import NotFoundError, SessionctlError, SettingsError
from sessionctl.stores.optional import CompressingSnapshot
from sessionctl.vault import catalog
from sessionctl.vault.catalog import Archive

_PROBLEMS_SHOWN = 5


class Task(Struct, frozen=True):
    home: Scanned
    session: Session  # with only its compressed files, if there is no archive
    archive: Archive | None
    others: Sequence[Archive] = ()  # the session's other copies
    chosen: bool = True  # and not just needed
    by_path: bool = False


class _Chooser:
    def __init__(self, workspace: Workspace, scanned: Sequence[Scanned]) -> None:
        self._workspace, self._homes = workspace, {id(home.store): home for home in scanned}
        self._able = {id(h.store) for h in scanned if isinstance(h.snapshot, CompressingSnapshot)}
        self.listed = workspace.listed(scanned, removed=None)

    def compressed(self, listed: Listed) -> Task | None:
        files = tuple(
            file
            for file in (listed.session.files if id(listed.store) in self._able else ())
            if file.kind == "transcript" and file.path.endswith(COMPRESSED)
            if not os.path.lexists(file.path.removesuffix(COMPRESSED))
        )
        home = self._homes[id(listed.store)]
        return Task(home, replace(listed.session, files=files), None) if files else None

    def archived(self, listed: Listed, *, chosen: bool = True) -> Task:
        *others, latest = listed.archives
        return Task(self._homes[id(listed.store)], listed.session, latest, others, chosen)

    def _at(self, path: str) -> Task:
        archive = catalog.at(path)
        about = archive.head.session
        homes = [home for home in self._homes.values() if home.store.name == about.store]
        if not homes:
            broken = (p.error for p in self._workspace.failed if p.path == about.store)
            raise SettingsError(next(broken, f"{path}: the store {about.store!r} is not selected"))
        home = next((home for home in homes if home.is_from_here(archive)), homes[0])
        copies = home.copies.get(about.key, ())
        same = [each for each in copies if each.file and os.path.samefile(each.path, path)]
        others = [each for each in copies if each not in same]
        return Task(home, archive.session(about), [*same, archive][0], others, by_path=True)

    def named(self, names: Sequence[str]) -> Iterator[Task]:
        able = [each for each in self.listed if each.archives or self.compressed(each)]
        for name in names:
            if name.endswith(catalog.SUFFIX) and os.path.isfile(path := os.path.expanduser(name)):
                yield self._at(path)
                continue
            try:
                listed = resolve(name, able, "archived session")
            except NotFoundError as error:
                problems = [*self._workspace.failed, *self._workspace.problems(())]
                lines = [f"This cannot be read: {each}" for each in problems[:_PROBLEMS_SHOWN]]
                raise NotFoundError("\n".join([str(error), *lines])) from None
            yield self.compressed(listed) or self.archived(listed)

    def _beside(self, task: Task) -> Iterator[Listed]:
        """An archive that was carried here may have the sessions that it needs next to it."""
        folder, store, found = os.path.dirname(task.session.archive or ""), task.home.store, []
        for name in glob.iglob(f"*{catalog.SUFFIX}", root_dir=folder):
            with suppress(SessionctlError):
                found.append(catalog.at(os.path.join(folder, name)))
        for archive in sorted(found, key=lambda archive: archive.rank):
            for about in (about for about in archive.head.sessions if about.store == store.name):
                yield Listed(store, archive.session(about), [archive])

    def needs_of(self, task: Task) -> Iterator[Task]:
        """The furthest first."""
        first = Listed(task.home.store, task.session)
        family = {task.session.key, *(task.archive.sizes if task.archive else ())}
        carried = task.by_path and task.session.needs
        known = [*self._beside(task), *self.listed] if carried else self.listed
        for needed in reversed(needed_by(first, known)):
            if needed.session.archive and needed.session.key not in family:
                yield self.archived(needed, chosen=False)
            elif not task.archive and needed.session.helper_of in family:
                yield from filter(None, [self.compressed(needed)])


def choose(workspace: Workspace, scanned: Sequence[Scanned], selection: Selection) -> list[Task]:
    """Each archive once, after those that it needs."""
    chooser = _Chooser(workspace, scanned)
    if selection.names:
        chosen = list(chooser.named(selection.names))
    else:
        found = selection.apply([each for each in chooser.listed if not each.removed])
        tasks = (chooser.archived(e) if e.session.archive else chooser.compressed(e) for e in found)
        chosen = list(filter(None, tasks))

    def source(task: Task) -> str:
        return task.archive.path if task.archive else task.session.files[-1].path

    ordered: dict[str, Task] = {}
    for task in chosen:
        for needed in chooser.needs_of(task):
            ordered.setdefault(source(needed), needed)
        earlier = ordered.get(source(task))
        # A family's archive is reported under its first session.
        if not (earlier and earlier.chosen and task.session.helper_of):
            ordered[source(task)] = task
    return list(ordered.values())
