"""export: a session's conversation, or one of its stored texts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice

from sessionctl.actions.opening import opened
from sessionctl.engine.sessions import Listed, needed_by, resolve
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Entry, Problem, Progress, Session, no_progress
from sessionctl.model.errors import SettingsError
from sessionctl.state import paths
from sessionctl.stores.optional import RefStore
from sessionctl.stores.transcripts.content import GAP
from sessionctl.system import native
from sessionctl.system.files import is_within


def _listed(workspace: Workspace, progress: Progress) -> list[Listed]:
    return workspace.listed(workspace.scan(None, progress), removed=None)


class Conversation:
    def __init__(self, session: Session, entries: Iterator[Entry]) -> None:
        self.session = session
        #: What is missing from the entries that have been read so far.
        self.gaps: list[Problem] = []
        # A session that cannot be read fails here, before anything is written.
        self._entries = chain(list(islice(entries, 1)), entries)

    def __iter__(self) -> Iterator[Entry]:
        for entry in self._entries:
            if entry.role == "note" and entry.topic == GAP:
                self.gaps.append(Problem(self.session.id, entry.text, "not-whole"))
            yield entry


@contextmanager
def conversation(
    workspace: Workspace, name: str, *, subagents: bool = False, progress: Progress = no_progress
) -> Iterator[Conversation]:
    """It can be read once, within the block."""
    listed = _listed(workspace, progress)
    chosen = resolve(name, listed)
    with ExitStack() as stack:

        def readable(each: Listed) -> Session:
            return stack.enter_context(opened(each.session))

        @cache
        def needed() -> Sequence[Session]:
            return [readable(each) for each in needed_by(chosen, listed)]

        entries = chosen.store.conversation(readable(chosen), needed, subagents=subagents)
        yield Conversation(chosen.session, entries)


@contextmanager
def with_refs(
    workspace: Workspace, name: str, progress: Progress = no_progress
) -> Iterator[tuple[RefStore, Session]]:
    """The session, readable for as long as the block lasts, and the store that gives its texts."""
    stores = [store for store in workspace.stores if isinstance(store, RefStore)]
    if not stores:
        names = ", ".join(workspace.names)
        raise SettingsError(f"{names} has no refs; leave out REF to export the conversation")
    if len(stores) == 1 and not workspace.vault.source and (session := stores[0].find(name)):
        yield stores[0], session
        return
    listed = [each for each in _listed(workspace, progress) if each.store in stores]
    chosen = resolve(name, listed, "session with refs")
    with opened(chosen.session) as session:
        yield next(store for store in stores if store is chosen.store), session


def protected() -> Iterator[str]:
    """The folders and files of every store and of the vault, which no export may overwrite."""
    workspace = Workspace()
    yield from (paths.data_dir(), paths.config_dir(), *workspace.vault.folders)
    shared = os.path.expanduser("~"), native.temp_dir()
    for root in (root for store in workspace.stores for root in store.roots):
        if not any(is_within(folder, root.path) for folder in shared):
            yield root.path
    for each in _listed(workspace, no_progress):  # these may lie elsewhere, behind a link
        yield from (file.path for file in each.session.files)
        yield from (archive.path for archive in each.archives)
