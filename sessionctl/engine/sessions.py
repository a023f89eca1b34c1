"""Every session there is, on disk or archived, and which one the user means."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from sessionctl.model import Inventory, Problem, Progress, Session
from sessionctl.model.errors import SessionctlError
from sessionctl.stores import open_store
from sessionctl.stores.optional import RefStore
from sessionctl.stores.protocol import Store
from sessionctl.vault import catalog
from sessionctl.vault.catalog import Archive

_CANDIDATES_SHOWN = 10


class Known(Struct, frozen=True, gc=False):
    store: Store
    session: Session
    archives: Sequence[Archive] = ()  # oldest first


def in_store(store: Store, inventory: Inventory) -> tuple[list[Known], list[Problem]]:
    archives, problems = catalog.archives(store.name)
    by_key: dict[str, list[Archive]] = {}
    for archive in archives:
        by_key.setdefault(archive.manifest.session.key, []).append(archive)
    known = [Known(store, s, by_key.pop(s.key, ())) for s in inventory.sessions if not s.orphan]
    for copies in by_key.values():
        known.append(Known(store, copies[-1].manifest.as_session(copies[-1].path), copies))
    return known, [*inventory.problems, *problems]


def everything(names: Iterable[str], progress: Progress) -> tuple[list[Known], list[Problem]]:
    found = [
        in_store(store, store.scan(None, progress).inventory) for store in map(open_store, names)
    ]
    return [k for known, _ in found for k in known], [p for _, problems in found for p in problems]


def _has_id(known: Known, query: str) -> bool:
    session, refs = known.session, known.store
    nameless = session.id == session.key
    return session.id == query or bool(
        nameless and isinstance(refs, RefStore) and refs.key_of(query) == session.key
    )


def resolve(query: str, known: Sequence[Known], what: str = "session") -> Known:
    """An exact id, else a unique label, else a unique start of either."""
    matches = (
        [k for k in known if _has_id(k, query)]
        or [k for k in known if query in (k.session.label, k.session.key)]
        or [k for k in known if query and k.session.id.startswith(query)]
        or [k for k in known if query and (k.session.label or "").startswith(query)]
    )
    if len(matches) == 1:
        return matches[0]
    if not matches:
        raise SessionctlError(f"no {what} matches {query!r}; sessionctl list shows what there is")
    lines = [
        f"  {match.session.store}  {match.session.id!r}  {match.session.title or ''}"[:150]
        for match in matches[:_CANDIDATES_SHOWN]
    ]
    if len(matches) > _CANDIDATES_SHOWN:
        lines.append(f"  and {len(matches) - _CANDIDATES_SHOWN:,} more")
    advice = "give more of the id, or --store"
    raise SessionctlError(
        "\n".join([f"{query!r} matches {len(matches):,} sessions; {advice}:", *lines])
    )


def needed_by(first: Known, known: Sequence[Known]) -> list[Known]:
    """Every session that `first` needs, directly or not, the nearest first."""
    others = {k.session.key: k for k in known if k.store is first.store and k is not first}
    found = [first]
    for each in found:
        found += [others.pop(key) for key in each.session.needs if key in others]
    return found[1:]
