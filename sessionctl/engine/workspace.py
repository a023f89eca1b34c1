"""The stores, the vault and our own state, opened once for a command."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeVar

from msgspec.structs import replace

from sessionctl import stores
from sessionctl.engine import homes
from sessionctl.engine.protect import Protection
from sessionctl.engine.sessions import Listed
from sessionctl.model import DAY, Hold, Policy, Problem, Progress, Session, no_progress
from sessionctl.model.errors import NotFoundError, SessionctlError, SettingsError, explain
from sessionctl.model.units import parse_size, parsed
from sessionctl.state import paths, pins, restores, volumes
from sessionctl.state.restores import Restore
from sessionctl.state.settings import Limits, Settings, TidyRules
from sessionctl.stores.optional import ConfiguredStore
from sessionctl.stores.protocol import Snapshot, Store
from sessionctl.system.processes import OpenFiles
from sessionctl.system.shell import quote
from sessionctl.vault.catalog import Archive, Vault

T = TypeVar("T")

#: A program that starts an absent session afresh is given this long before tidy archives one.
_PATIENT = TidyRules(archive_after=365 * DAY)


def is_home_of(store: Store, home: str | None) -> bool:
    """`home` is as a manifest has it. The first format does not say."""
    if home is None or home == paths.portable(store.home):
        return True
    return os.path.realpath(os.path.expanduser(home)) == os.path.realpath(store.home)


class Scanned:
    """One home of one store, with the archives that came from it."""

    def __init__(self, workspace: "Workspace", store: Store, snapshot: Snapshot) -> None:
        self._workspace, self.store, self.snapshot = workspace, store, snapshot
        self.inventory = snapshot.inventory

    @property
    def vault(self) -> Vault:
        return self._workspace.vault

    @cached_property
    def is_present(self) -> bool:
        return any(os.path.isdir(root.path) for root in self.store.roots)

    @cached_property
    def in_place(self) -> dict[str, Session]:
        """By key."""
        return {session.key: session for session in self.inventory.sessions}

    def is_from_here(self, archive: Archive) -> bool:
        return is_home_of(self.store, archive.head.home)

    @cached_property
    def copies(self) -> dict[str, list[Archive]]:
        """By session key, the latest last. A store's first home lists those of unknown homes."""
        siblings = [store for store in self._workspace.stores if store.name == self.store.name]
        archives = self.vault.archives(self.store.name)
        owners = {
            home: next((store for store in siblings if is_home_of(store, home)), None)
            for home in {archive.head.home for archive in archives}
        }
        found: dict[str, list[Archive]] = {}
        for archive in archives:
            if (owners[archive.head.home] or siblings[0]) is self.store:
                for about in archive.head.sessions:
                    found.setdefault(about.key, []).append(archive)
        for copies in (copies for copies in found.values() if len(copies) > 1):
            copies.sort(key=lambda archive: (bool(owners[archive.head.home]), archive.rank))
        return found

    @cached_property
    def restores(self) -> dict[str, Restore]:
        return restores.load(self.store.name)

    @cached_property
    def listed(self) -> list[Listed]:
        """Every session, in place, archived or put aside. Leftovers alone are no session."""
        sessions = {s.key: s for s in self.inventory.sessions if not s.orphan}
        for key, copies in self.copies.items():
            if key not in sessions:
                about = next(about for about in copies[-1].head.sessions if about.key == key)
                sessions[key] = copies[-1].session(about)
        found = []
        for key, session in sessions.items():
            restore = self.restores.get(key)
            moved = (
                replace(session, project=restore.project) if restore and restore.project else None
            )
            copies = self.copies.get(key, [])
            found.append(
                Listed(self.store, moved or session, copies, restore.time if restore else 0)
            )
        return found

    @property
    def leftovers(self) -> list[Listed]:
        """Companions without a transcript or record, where no archive has the session either."""
        orphans = (s for s in self.inventory.sessions if s.orphan and s.key not in self.copies)
        return [Listed(self.store, session) for session in orphans]

    def protection(self, now: float, *, for_good: Iterable[str] | None = None) -> Protection:
        """With `for_good`, archived sessions keep what they need too, but for these keys' own."""
        name, workspace = self.store.name, self._workspace
        holds, needed = list(self.inventory.holds), set(self.inventory.needed)
        if for_good is not None:
            by_archives, doubts = workspace.vault.needed(name, for_good)
            needed |= by_archives
            holds += [
                Hold(
                    "archive-unreadable",
                    f"{doubt}; the session in it may need any other",
                    f"Put it back from a backup, or move it out of there: {quote(doubt.path)}",
                )
                for doubt in doubts[:1]
            ]
        pinned = {pin.id for pin in workspace.pins if pin.store == name}
        return Protection(now, pinned, holds, needed, self.restores, workspace.open_files)


class Workspace:
    """`names` are stores, or "all". With `source`, its archives stand in for our own."""

    def __init__(
        self,
        names: Sequence[str] | None = None,
        default: Sequence[str] = stores.EVERY,
        source: str | None = None,
    ) -> None:
        self.names = stores.select(names, default)
        self.open_files = OpenFiles()
        #: Stores that could not be opened or scanned. One of several stops no other.
        self.failed: list[Problem] = []
        # Each refers back to us, so a command ends without freeing a scan's objects one by one.
        self._latest_scan: list[Scanned] = []
        if source is not None and not os.path.isdir(os.path.expanduser(source)):
            error = NotFoundError if source.strip() else SettingsError
            raise error(f"--from: {source!r} is not a folder")
        self._source = source and os.path.abspath(os.path.expanduser(source))

    @cached_property
    def settings(self) -> Settings:
        return Settings(stores.EVERY, stores.AGENTS)

    @cached_property
    def pins(self) -> frozenset[pins.Pin]:
        return pins.load(stores.EVERY)

    @cached_property
    def vault(self) -> Vault:
        return Vault(self.settings.archive_to.value, self._source)

    def trying(self, name: str, work: Callable[[], T]) -> T | None:
        """Work on one store. If it fails among several, that is noted and the result is None."""
        try:
            return work()
        except (SessionctlError, OSError) as error:
            if self.names == [name]:
                raise
            if name in self.names:
                self.failed.append(Problem(name, explain(error), "store"))
            return None

    @cached_property
    def stores(self) -> list[Store]:
        """Each home of each store: the one that the environment chooses, then those configured."""
        found: dict[tuple[str, str], Store] = {}
        for name in self.names:
            for home in (None, *self.settings.homes.get(name, ())):
                if store := self.trying(name, partial(stores.open_store, name, home)):
                    found.setdefault((name, os.path.realpath(store.home)), store)
        volumes.note({root.path for store in found.values() for root in store.roots})
        return list(found.values())

    def limits(self, older_than: str | None = None, max_tokens: str | None = None) -> Limits:
        """The proxy's own settings count for every store, and a fault in them only for its own."""
        own, (name,) = self.settings.limits(older_than, max_tokens), stores.DEFAULT

        def with_proxy() -> Limits:
            opened = [store for store in self.stores if store.name == name]
            if name in self.names and not opened:
                return own
            proxy = opened[0] if opened else stores.open_store(name)
            layer = proxy.gc_settings() if isinstance(proxy, ConfiguredStore) else {}
            return self.settings.limits(older_than, max_tokens, layer)

        if (limits := self.trying(name, with_proxy)) is None:
            self.stores[:] = [store for store in self.stores if store.name != name]
        return limits or own

    def policy(
        self,
        older_than: str | None = None,
        max_tokens: str | None = None,
        logs: bool = False,
        max_size: str | None = None,
        vacuum: bool = False,
    ) -> Policy:
        """From gc's flags as people type them."""
        limits = self.limits(older_than, max_tokens)
        size = None if max_size is None else parsed("--max-size", max_size, parse_size)
        logs = logs or size is not None
        return Policy(
            time.time(), limits.max_age.value, limits.max_tokens.value, logs, size, vacuum
        )

    def destination(self, to: str | None = None) -> str:
        """Where new archives go. Raises if that would be under a bare mount point."""
        if to is not None and not to.strip():
            raise SettingsError("--to: the folder's name is empty")
        folder = os.path.abspath(os.path.expanduser(to)) if to else self.settings.archive_to.value
        if folder != paths.archives_dir() or volumes.is_away(folder):
            volumes.require_mounted(folder)
        return folder

    def tidy_rules(self, store: Store, flags: Mapping[str, str | None] = {}) -> TidyRules:
        defaults = _PATIENT if store.starts_afresh else TidyRules()
        return self.settings.tidy(store.name, defaults, flags)

    def scan(self, policy: Policy | None, progress: Progress = no_progress) -> list[Scanned]:
        """Without a policy, only what a list of sessions needs."""
        found = self._latest_scan = []
        for store in self.stores:
            if snapshot := self.trying(store.name, partial(store.scan, policy, progress)):
                found.append(Scanned(self, store, snapshot))
        for name in self.names:
            if len(siblings := [each for each in found if each.store.name == name]) > 1:
                apart = homes.apart([each.inventory for each in siblings])
                for each, inventory in zip(siblings, apart, strict=True):
                    each.inventory = inventory
        return found

    def listed(self, scanned: Iterable[Scanned], *, removed: bool | None = False) -> list[Listed]:
        """`removed` chooses those that `rm` put aside, the others, or with None both."""
        found = [listed for each in scanned for listed in each.listed]
        if self._source:
            found = [listed for listed in found if listed.archives]
        return found if removed is None else [each for each in found if each.removed == removed]

    def problems(self, scanned: Iterable[Scanned]) -> list[Problem]:
        """The files that a listing could not read."""
        found = [problem for each in scanned for problem in each.inventory.problems]
        found += [problem for name in self.names for problem in self.vault.unreadable(name)]
        return list(dict.fromkeys(found))
