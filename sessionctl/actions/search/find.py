"""Finding sessions by what was said, in every store and archive."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.actions.resume import command_line
from sessionctl.actions.search import index
from sessionctl.actions.search.copies import Copy, copies_of
from sessionctl.actions.search.query import Match, Query, passages
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed
from sessionctl.engine.workspace import Scanned, Workspace
from sessionctl.model import Problem, Progress, no_progress
from sessionctl.model.errors import DamagedError, SessionctlError, explain
from sessionctl.stores.searchable import RemnantStore
from sessionctl.system.parallel import parallel_map

#: How many excerpts are given of one session.
EXCERPTS = 3


class Hit(Struct, frozen=True):
    listed: Listed
    matches: Sequence[Match]
    source: str = "session"  # or "older-copy", "prompt-history" or "saved-chat"
    path: str | None = None  # of any other source than the session
    resume: str | None = None  # the command that carries on with it


class Results(Struct, frozen=True):
    hits: Sequence[Hit]  # the newest first
    unread: Sequence[Problem]  # what could not be searched


def _excerpts(matches: Iterable[Match]) -> list[Match]:
    return [match for match, _ in islice(groupby(matches), EXCERPTS)]


def _read(query: Query, copy: Copy) -> tuple[list[Match], Problem | None]:
    found: list[Match] = []
    try:
        with copy.opened(tools=query.tools) as session:
            found = _excerpts(query.matches(copy.passages(session, tools=query.tools)))
    except (OSError, SessionctlError) as error:
        session = copy.listed.session
        return found, Problem(f"{session.store} {session.id}", explain(error), "unreadable")
    return found, None


def _from_shard(
    query: Query, path: str, copies: Sequence[Copy]
) -> Iterator[tuple[Copy, list[Match] | None]]:
    """Each copy that matches, and with None each that the shard cannot answer for."""
    damaged = False
    with index.reading(path) as shard:
        known = index.by_mark(shard.table)
        for copy in copies:
            indexed = known.get((copy.listed.session.key, copy.mark))
            if not indexed or indexed.blocks is None:
                yield copy, None
                continue
            try:
                if blocks := shard.having(indexed.blocks, query.words):
                    yield copy, _excerpts(query.matches(shard.passages(blocks)))
            except (OSError, DamagedError):
                damaged = True
                yield copy, None
    if damaged:
        index.drop(path)


def _from_index(
    query: Query, scanned: Sequence[Scanned], chosen: Sequence[Listed], progress: Progress
) -> Iterator[tuple[Copy, list[Match] | None]]:
    shards, wanted = index.by_shard(scanned), set(map(id, chosen))
    index.refresh(scanned, shards, chosen, progress)
    for path, copies in shards.items():
        if copies := [copy for copy in copies if id(copy.listed) in wanted]:
            yield from _from_shard(query, path, copies)


def _hits(matching: Iterable[tuple[Copy, Sequence[Match]]]) -> list[Hit]:
    """One a session, from the latest of its copies that match."""
    best: dict[int, Hit] = {}
    for copy, matches in sorted(matching, key=lambda pair: pair[0].rank):
        archive = copy.archive.path if copy.archive else None
        current = archive == copy.listed.session.archive
        hit = (
            Hit(copy.listed, matches)
            if current
            else Hit(copy.listed, matches, "older-copy", archive)
        )
        best[id(copy.listed)] = hit
    return list(best.values())


def _with_resume_lines(
    hits: Iterable[Hit], everything: Sequence[Listed], source: str | None
) -> Iterator[Hit]:
    bearers = Counter([each.session.id for each in everything])
    for hit in hits:
        store, name = hit.listed.store, hit.listed.session.id
        if bearers[name] > 1:
            name += f"@{store.home}"
        able = hasattr(store, "resume_command")  # isinstance on a protocol is slow
        yield replace(hit, resume=command_line("resume", name, source)) if able else hit


def _remnants(query: Query, each: Scanned, selection: Selection) -> Iterator[Hit | Problem]:
    if isinstance(each.store, RemnantStore):
        known = {listed.session.id for listed in each.listed if not listed.removed}
        for found in each.store.remnants(known):
            if isinstance(found, Problem):
                yield found
            elif matches := _excerpts(query.matches(passages(found.entries, tools=query.tools))):
                for listed in selection.apply([Listed(each.store, found.session)]):
                    yield Hit(listed, matches, found.source, found.path)


def search(
    workspace: Workspace, query: Query, selection: Selection, progress: Progress = no_progress
) -> Results:
    scanned = workspace.scan(None, progress)
    everything, foreign = workspace.listed(scanned), workspace.vault.source
    chosen = selection.apply(everything)
    answers: list[tuple[Copy, list[Match] | None]]
    if query.tools or foreign:
        copies = (copy for listed in chosen for copy in copies_of(listed))
        answers = [(copy, None) for copy in copies if copy.archive or not foreign]
    else:
        answers = list(_from_index(query, scanned, chosen, progress))
    unknown = sorted((c for c, matches in answers if matches is None), key=lambda c: -c.size)
    read = parallel_map(
        partial(_read, query),
        unknown,
        lambda done, total: progress("Searching", done, total),
        worth_it=sum([copy.size for copy in unknown]) > index.WORTH_A_FORK,
    )
    answers += zip(unknown, [matches for matches, _ in read], strict=True)
    hits = _hits((copy, matches) for copy, matches in answers if matches)
    hits = list(_with_resume_lines(hits, everything, foreign))
    others = [] if foreign else [r for each in scanned for r in _remnants(query, each, selection)]
    hits += [other for other in others if isinstance(other, Hit)]
    unread = [
        *workspace.failed,
        *(p for p in workspace.problems(scanned) if p.code in ("away", "folder")),
        *(problem for name in workspace.names for problem in workspace.vault.unreadable(name)),
        *(problem for _, problem in read if problem),
        *(other for other in others if isinstance(other, Problem)),
    ]
    hits.sort(key=lambda hit: -hit.listed.session.last_activity)
    return Results(hits, list(dict.fromkeys(unread)))
