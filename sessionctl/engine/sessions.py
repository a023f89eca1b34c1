"""Every session there is, on disk or archived, and which one the user means."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from sessionctl.model import Session
from sessionctl.model.errors import AmbiguousError, NotFoundError
from sessionctl.state import paths
from sessionctl.stores.optional import RefStore
from sessionctl.stores.protocol import Store
from sessionctl.vault.catalog import Archive
from sessionctl.vault.unpack import unpacked

_CANDIDATES_SHOWN = 10


class Listed(Struct, frozen=True, gc=False):
    """A session with all its copies. `session.archive` is set when it is in those alone."""

    store: Store
    session: Session
    archives: Sequence[Archive] = ()  # the latest last
    restored_at: float = 0

    @property
    def removed(self) -> bool:
        """`rm` has put it aside."""
        return bool(self.session.archive) and self.archives[-1].head.purpose == "trash"

    @property
    def last_active(self) -> float:
        return max(self.session.last_activity, self.restored_at)


def _has_id(listed: Listed, query: str) -> bool:
    session, store = listed.session, listed.store
    if session.id == query:
        return True
    nameless = session.id == session.key and hasattr(store, "key_of")
    return nameless and isinstance(store, RefStore) and store.key_of(query) == session.key


def _matches(query: str, listed: Sequence[Listed]) -> list[Listed]:
    title = " ".join(query.split()).casefold()
    return (
        [each for each in listed if _has_id(each, query)]
        or [each for each in listed if query in (each.session.label, each.session.key)]
        or [each for each in listed if title and (each.session.title or "").casefold() == title]
        or [each for each in listed if query and each.session.id.startswith(query)]
        or [each for each in listed if query and (each.session.label or "").startswith(query)]
    )


def resolve(query: str, listed: Sequence[Listed], what: str = "session") -> Listed:
    """An exact id, else a unique label, title or start of an id. `ID@HOME` picks among homes."""
    matches = _matches(query, listed)
    if not matches and "@" in query:
        name, _, home = query.partition("@")
        homed = [each for each in listed if paths.portable(each.store.home) == paths.portable(home)]
        matches = _matches(name, homed)
    # A sub-agent may bear its parent's title.
    keys = {match.session.key for match in matches}
    titled = [
        m for m in matches if m.session.id.startswith(query) or m.session.helper_of not in keys
    ]
    if len(matches := titled or matches) == 1:
        return matches[0]
    if not matches:
        advice = "sessionctl list shows what there is, and sessionctl search finds what was said"
        raise NotFoundError(f"no {what} matches {query!r}; {advice}")
    twins = len({(match.store.name, match.session.id) for match in matches}) < len(matches)

    def line(match: Listed) -> str:
        name = match.session.id + f"@{paths.portable(match.store.home)}" * twins
        return f"  {match.store.name}  {name!r}  {match.session.title or ''}"[:150]

    lines = list(map(line, matches[:_CANDIDATES_SHOWN]))
    if len(matches) > _CANDIDATES_SHOWN:
        lines.append(f"  and {len(matches) - _CANDIDATES_SHOWN:,} more")
    advice = "give more of the id, or --store"
    raise AmbiguousError(
        "\n".join([f"{query!r} matches {len(matches):,} sessions; {advice}:", *lines])
    )


def needed_by(first: Listed, listed: Sequence[Listed]) -> list[Listed]:
    """Every session that `first` needs, directly or not, the nearest first."""
    if not first.session.needs:
        return []
    others = {each.session.key: each for each in listed if each.store is first.store}
    others.pop(first.session.key, None)
    found = [first]
    for each in found:
        found += [others.pop(key) for key in each.session.needs if key in others]
    return found[1:]


@contextmanager
def readable(session: Session, kinds: Collection[str] | None = None) -> Iterator[Session]:
    """With files that can be opened. If it is archived, those of these kinds are unpacked."""
    if session.archive:
        with unpacked(session.archive, session.key, kinds) as opened:
            yield opened
    else:
        yield session
