"""Which sessions go together, and which sessions and files go before which. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sessionctl.model import PRIMARY_KINDS, File, Kept, Reason, Removal, Session

#: By whether gc says it.
NEEDED = {
    True: Reason("ancestor", "a session that stays descends from it"),
    False: Reason("needed", "a session that stays needs it"),
}

#: A session, then its sub-agents.
Family = tuple[Session, ...]
#: A file, with the id to report it under.
Owned = tuple[File, str | None]


def families(wanted: Iterable[Session], sessions: Sequence[Session]) -> list[Family]:
    """Each wanted session with all its sub-agents. One that is wanted too is not listed twice."""
    helpers = defaultdict(list)
    for session in sessions:
        if session.helper_of:
            helpers[session.helper_of].append(session)
    found: dict[str, Family] = {}
    taken: set[str] = set()
    for first in wanted:
        if first.key not in taken:
            family = {first.key: first}
            pending = list(helpers.get(first.key, ()))
            for helper in pending:
                if helper.key not in family:
                    family[helper.key] = helper
                    found.pop(helper.key, None)
                    pending += helpers.get(helper.key, ())
            taken.update(family)
            found[first.key] = tuple(family.values())
    return list(found.values())


def dependants_first(
    candidates: Sequence[Family], sessions: Iterable[Session], needed: Collection[str]
) -> tuple[list[tuple[Family, tuple[str, ...]]], list[Family]]:
    """Those whose every dependant goes before them, with the keys of these; and the others.

    The others are needed by something that stays, or lie on a loop. `needed` stay in any case.
    """
    first_of = {session.key: family[0].key for family in candidates for session in family}
    dependants = {first_of[key]: {""} for key in needed if key in first_of}
    for session in sessions:
        for key in session.needs:
            if (first := first_of.get(key)) and first != first_of.get(session.key):
                dependants.setdefault(first, set()).add(session.key)
    blocked = {family[0].key: family for family in candidates if family[0].key in dependants}
    waiting = {key: set(keys) for key, keys in dependants.items()}
    order = [family for family in candidates if family[0].key not in blocked]
    for family in order if blocked else ():
        for session in family:
            for first in [first_of.get(key, "") for key in session.needs]:
                if first in blocked:
                    waiting[first].discard(session.key)
                    order += [] if waiting[first] else [blocked.pop(first)]
    after = [(family, tuple(dependants.get(family[0].key, ()))) for family in order]
    return after, list(blocked.values())


def kept_as_needed(blocked: Iterable[Family], sessions: Sequence[Session]) -> list[Kept]:
    """With the name of a session that needs each, where one is in sight."""
    users = defaultdict(list)
    for session in sessions:
        for key in session.needs:
            users[key].append(session)
    kept = []
    for family in blocked:
        keys = {session.key for session in family}
        user = next((u for s in family for u in users[s.key] if u.key not in keys), None)
        who = f"session {user.id}" if user else "a session that is archived or out of sight"
        kept += [Kept(session, Reason("needed", f"{who} needs it")) for session in family]
    return kept


def files_in_order(removal: Removal) -> tuple[list[Owned], list[Owned], list[Owned]]:
    """The files that go before the rows, those after, and those that others may still use."""
    first: list[Owned] = [(file, removal.owner) for file in removal.files]
    rest: list[Owned] = []
    shared: dict[str, Owned] = {}
    for index, session in enumerate(removal.sessions):
        files = session.files
        if removal.related:
            related = removal.related[index]
            files = (*related.files, *files)
            shared |= {
                file.path: (file, session.id)
                for file in files
                if len(related.shared_with.get(file.path, ())) > 1
            }
        owned = [(file, session.id) for file in files if file.path not in shared]
        cut = len(owned)
        while cut and owned[cut - 1][0].kind not in PRIMARY_KINDS:
            cut -= 1
        if not cut and session.row_bytes is None:
            cut = len(owned)
        first += owned[:cut]
        rest += owned[cut:]
    return first, rest, list(shared.values())
