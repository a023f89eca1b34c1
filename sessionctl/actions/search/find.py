"""Finding sessions by what was said, in every store and archive."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from sessionctl.actions.resume import command_line
from sessionctl.actions.search import index
from sessionctl.actions.search.copies import Copy, copies_of
from sessionctl.actions.search.query import Match, Query, SlowPatternError, passages
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Problem, Progress, Session, no_progress
from sessionctl.model.errors import SessionctlError, SettingsError, explain
from sessionctl.stores.optional import ResumableStore
from sessionctl.stores.searchable import RemnantStore
from sessionctl.system.parallel import parallel_map

#: A store with this much in the index takes longer to search than starting another process.
_LARGE_INDEX = 2_000_000


class Hit(Struct, frozen=True):
    session: Session
    matches: Sequence[Match]
    source: str = "session"  # or "older-copy", "prompt-history" or "saved-chat"
    path: str | None = None  # of any other source than the session
    resume: str | None = None  # the command line that carries on with it


class Results(Struct, frozen=True):
    hits: Sequence[Hit]  # the newest first
    unread: Sequence[Problem]  # what could not be searched


def _read(query: Query, copy: Copy) -> list[Match] | Problem:
    try:
        with copy.opened(tools=query.tools) as session:
            return query.excerpts(copy.passages(session, tools=query.tools))
    except (OSError, SessionctlError) as error:
        return Problem(copy.listed.session.id, explain(error), "unreadable")


class _StoreSearch:
    """A search of each home of one store."""

    def __init__(
        self, workspace: Workspace, query: Query, selection: Selection, progress: Progress
    ) -> None:
        self._workspace, self._query, self._selection = workspace, query, selection
        self._progress, self._source = progress, workspace.vault.source
        self._homes = workspace.scan(None, progress)

    def _answers(self) -> Iterator[index.Answer]:
        chosen = self._selection.apply(self._workspace.listed(self._homes))
        if self._query.tools or self._source:
            copies = (copy for listed in chosen for copy in copies_of(listed))
            yield from ((copy, None) for copy in copies if copy.archive or not self._source)
            return
        for home in self._homes:
            yield from index.Index(home, chosen).answers(self._query, self._progress)

    def _hits(self, matching: Iterable[tuple[Copy, list[Match]]]) -> Iterator[Hit]:
        """One a session, from the latest of its copies that match."""
        ranked = sorted(matching, key=lambda pair: pair[0].rank)
        resumable = any(isinstance(home.store, ResumableStore) for home in self._homes)
        for copy, matches in {id(pair[0].listed): pair for pair in ranked}.values():
            session, path = copy.listed.session, copy.archive.path if copy.archive else None
            name = f"{session.id}@{copy.listed.store.home}" if self._homes[1:] else session.id
            can_resume = resumable and not session.orphan
            resume = command_line("resume", name, self._source) if can_resume else None
            if path == session.archive:
                yield Hit(session, matches, resume=resume)
            else:
                yield Hit(session, matches, "older-copy", path, resume)

    def _sessions(self) -> Iterator[Hit | Problem]:
        answers = list(self._answers())
        unknown = sorted((c for c, matches in answers if matches is None), key=lambda c: -c.size)
        read = parallel_map(
            partial(_read, self._query),
            unknown,
            lambda done, total: self._progress("Searching", done, total),
            worth_it=sum([copy.size for copy in unknown]) > index.WORTH_A_FORK,
        )
        pairs = [*answers, *zip(unknown, read, strict=True)]
        yield from self._hits((c, found) for c, found in pairs if isinstance(found, list) and found)
        yield from (found for found in read if isinstance(found, Problem))

    def _remnants(self, home: Scanned, shown: set[Match]) -> Iterator[Hit | Problem]:
        """A prompt that names no session is left out if it has been `shown` in one."""
        if self._source or not isinstance(home.store, RemnantStore):
            return
        for found in home.store.remnants({e.session.id for e in home.listed if not e.removed}):
            if isinstance(found, Problem):
                yield found
            elif self._selection.apply([Listed(home.store, found.session)]):
                said = passages(found.entries, tools=self._query.tools)
                if matches := self._query.excerpts(said, but=() if found.session.id else shown):
                    shown.update(matches)
                    yield Hit(found.session, matches, found.source, found.path)

    def run(self) -> Iterator[Hit | Problem]:
        workspace = self._workspace
        yield from (found := list(self._sessions()))
        shown = {match for each in found if isinstance(each, Hit) for match in each.matches}
        for home in self._homes:
            yield from self._remnants(home, shown)
        yield from (p for p in workspace.problems(self._homes) if p.code in ("away", "folder"))
        yield from (p for name in workspace.names for p in workspace.vault.unreadable(name))


def search(
    workspace: Workspace, query: Query, selection: Selection, progress: Progress = no_progress
) -> Results:
    """Stores that are already indexed are searched side by side, as scanning them is most of it."""
    source, main = workspace.vault.source, os.getpid()

    def in_store(name: str) -> list[Hit | Problem]:
        shown = progress if os.getpid() == main else no_progress
        try:
            return list(
                _StoreSearch(Workspace([name], source=source), query, selection, shown).run()
            )
        except (SessionctlError, OSError) as error:
            if workspace.names == [name]:
                raise
            return [Problem(name, explain(error), "store")]

    sizes = {name: 0 if query.tools or source else index.size_of(name) for name in workspace.names}
    names = sorted(sizes, key=lambda name: -sizes[name])
    large = sum(size > _LARGE_INDEX for size in sizes.values())
    try:
        by_store = parallel_map(in_store, names, lambda *_: None, worth_it=large > 1)
    except SlowPatternError:
        advice = "avoid a repeat within a repeat, and a leading .*"
        raise SettingsError(f"--regex: the pattern takes too long; {advice}") from None
    found = [each for of_store in by_store for each in of_store]
    hits = [each for each in found if isinstance(each, Hit)]
    hits.sort(key=lambda hit: -hit.session.last_activity)
    return Results(hits, list(dict.fromkeys(each for each in found if isinstance(each, Problem))))
