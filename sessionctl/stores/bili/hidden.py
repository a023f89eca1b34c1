"""What sessions need that cannot be read now: in quarantine, damaged, or under a missing key."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.model import File, Policy, Problem, Reason, Session
from sessionctl.model.errors import DamagedError
from sessionctl.state import known
from sessionctl.state.cache import FactCache
from sessionctl.stores.bili import codec, names
from sessionctl.stores.bili.db import index
from sessionctl.stores.bili.parts import Parts
from sessionctl.stores.bili.tree import Tree
from sessionctl.system import jsontext

_TOPIC = "billion-context-lineage"
# Inside a message its quotes would be escaped, so this matches only the field itself.
_PARENT = re.compile(rb'"derivedFromSessionId"\s*:\s*("(?:[^"\\]|\\.){1,4096}")')
#: Why a record that the proxy can read may be closed to us.
_LOCKED = ("key-missing", "key-wrong", "inaccessible")
_QUARANTINED = Reason("quarantined", "a copy of it is in quarantine, and may be healthy")
_MAYBE_QUARANTINED = Reason("quarantined", "a database in quarantine may need its content store")


class Parents(Struct, frozen=True, array_like=True, tag=True):
    keys: tuple[str, ...]


def read_parents(path: str, key: bytes | None) -> Parents:
    """Needs no valid record, so it serves one that is cut short."""
    quoted = _PARENT.findall(codec.read_json(path, key))
    return Parents(tuple(names.key_of(jsontext.decode(text, jsontext.ANY)) for text in quoted))


class Hidden:
    """Lineage is remembered between runs, as keys only, for a run that cannot read the child."""

    def __init__(self, parts: Mapping[str, Parts], secret: bytes | None) -> None:
        self._parts, self._secret = parts, secret
        self._remembered = known.recall(_TOPIC, list[str])
        self._unplaced: File | None = None  # the newest record whose parent nobody has seen
        self._learnt: set[str] = set()  # keys whose hidden record could be searched
        self.parents: dict[str, tuple[str, ...]] = {}  # by the key of a hidden record
        self.quarantined: set[str] = set()
        self.anyone = False  # any session may have a copy in a quarantined database

    def read(self, tree: Tree, cache: FactCache) -> None:
        closed = [(key, file) for key, parts in self._parts.items() for file in parts.damaged]
        closed += [*tree.quarantined, *tree.linked]
        self.quarantined.update(key for key, _ in tree.quarantined)
        reader = partial(read_parents, key=self._secret)
        found = cache.read("parents", [file for _, file in closed], reader, Parents)
        for (key, file), seen in zip(closed, found, strict=True):
            self._add(key, () if isinstance(seen, Problem) else seen.keys)
            readable = key in self._parts and self._parts[key].id is not None
            locked = isinstance(seen, Problem) and seen.code in _LOCKED
            if locked and not readable and key not in self._remembered:
                self._cannot_place(file)
            elif not locked:
                self._learnt.add(key)
        for file in tree.quarantined_databases:
            self._read_database(file)

    def _add(self, key: str, parents: Sequence[str]) -> None:
        every = {*self.parents.get(key, ()), *parents, *self._remembered.get(key, ())}
        self.parents[key] = tuple(sorted(every))

    def _cannot_place(self, file: File) -> None:
        if not self._unplaced or file.mtime_ns > self._unplaced.mtime_ns:
            self._unplaced = file

    def _read_database(self, file: File) -> None:
        try:
            for session_id, parent in index.lineage_in_quarantine(file.path):
                key = names.key_of(session_id)
                self.quarantined.add(key)
                self._add(key, [names.key_of(parent)] if parent else [])
        except DamagedError:
            self.anyone = True
            self._cannot_place(file)
            for key in self._remembered.keys() - self._parts.keys():
                self._add(key, [])

    def remember(self, *, complete: bool) -> None:
        """`complete` says that a session which was not seen is really gone."""
        now = {
            key: parents
            for key, parents in self._remembered.items()
            if not complete or key in self._parts or key in self.quarantined
        }
        for key, parts in self._parts.items():
            # Under a key, that a session has no parent is worth knowing too.
            if parts.parents or (self._secret and parts.copies):
                now[key] = sorted({*parts.parents})
        now |= {key: [*self.parents[key]] for key in self._learnt if self._secret}
        known.remember(_TOPIC, now, self._remembered)

    def needed(self) -> frozenset[str]:
        return frozenset(p for key in self.quarantined for p in self.parents.get(key, ()))

    def __bool__(self) -> bool:
        return bool(self.parents or self.anyone)

    def applied_to(self, session: Session, parts: Parts, policy: Policy | None) -> Session:
        key, exempt = session.key, session.exempt
        # A copy in quarantine has no content store of its own.
        if key in self.quarantined and (parts.companions or session.stored_results):
            exempt = exempt or _QUARANTINED
        elif self.anyone and parts.companions:
            exempt = exempt or _MAYBE_QUARANTINED
        elif policy and (child := self._possible_child(session, policy)):
            exempt = Reason("ancestor", f"{child.path} cannot be read, and may descend from it")
        needs = (*session.needs, *self.parents.get(key, ()))
        return replace(session, exempt=exempt, needs=tuple(dict.fromkeys(needs)))

    def _possible_child(self, session: Session, policy: Policy) -> File | None:
        """Only for a session that might go otherwise, and so has no summaries to offer a child.

        A child that is idle too loses by that only if it is the link to a grandparent.
        """
        stays = session.exempt or session.problem or session.compressed
        if stays or session.orphan or session.last_activity > policy.cutoff:
            return None
        child = self._unplaced
        return child if child and (child.mtime > policy.cutoff or session.needs) else None
