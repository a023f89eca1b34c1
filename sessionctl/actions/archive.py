"""Carries out an archive plan: packs ahead on other threads, and removes on this one."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from msgspec import Struct

from sessionctl.engine.packing import OPEN, any_open
from sessionctl.engine.select import Selected
from sessionctl.engine.unlink import CHANGED, Remover, all_unchanged
from sessionctl.model import Kept, Policy, Problem, Progress, Reason, Session
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.state.audit import audit_log
from sessionctl.system.processes import open_files
from sessionctl.system.signals import deferred_stop
from sessionctl.vault import catalog, pack
from sessionctl.vault.catalog import Archive

# Each thread's compressor takes up to 100 MiB on a large session, and little on a small one.
_LARGE = 16 << 20
_OPEN_FILES_STALE_AFTER = 1.0  # seconds

_Packing = Future[tuple[Archive, int]]


class Archived(Struct, frozen=True):
    session: Session
    path: str
    written: int  # 0 when an earlier archive already held it
    left: tuple[str, ...]  # shared files that stayed in place


class Result(Struct):
    """Filled in as the work goes on."""

    archived: list[Archived] = []
    refused: list[Kept] = []
    failed: list[Problem] = []
    removed: int = 0  # bytes
    interrupted: bool = False


class _StoppedError(Exception):
    pass


class _Archiver:
    """For one store."""

    def __init__(
        self, selected: Selected, policy: Policy, destination: str, progress: Progress
    ) -> None:
        store = selected.store
        self._store, self._plan, self._progress = store, selected.plan, progress
        self._sessions = selected.sessions
        self._belongings = selected.snapshot.related_files(self._sessions, progress)
        self._guard = selected.snapshot.guard([], collecting=False)
        self._folder = os.path.join(destination, store.name)
        self._elsewhere = catalog.needs_pointers(store.name, self._folder)
        self._earlier = defaultdict(list)
        for archive in catalog.archives(store.name)[0]:
            self._earlier[archive.manifest.session.key].append(archive)
        self._gone: set[str] = set()
        self._open: tuple[float, dict[tuple[int, int], int]] = (-_OPEN_FILES_STALE_AFTER, {})
        self._passed = 0

    def _packings(
        self, stopped: Callable[[], bool]
    ) -> Iterator[tuple[Sequence[Session], list[_Packing]]]:
        """Each family once its packing has ended. Few run ahead, so little room is needed."""

        def tick(size: int) -> None:
            self._passed += size
            if stopped():
                raise _StoppedError

        def start(session: Session) -> _Packing:
            related_files, earlier = self._belongings[session.key], self._earlier[session.key]
            return pool.submit(
                pack.pack, self._store, session, related_files, self._folder, earlier, tick
            )

        total = 2 * sum(session.size for session in self._sessions)  # written, then read back
        threads = 2 if any(session.size > _LARGE for session in self._sessions) else 4
        waiting = deque(self._plan.families)
        running: deque[tuple[Sequence[Session], list[_Packing]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            while running or (waiting and not stopped()):
                while waiting and len(running) < 2 * threads and not stopped():
                    family = waiting.popleft()
                    running.append((family, [start(session) for session in family]))
                while running and wait(running[0][1], timeout=0.1).not_done:
                    self._progress("Archiving", self._passed, total)
                self._progress("Archiving", self._passed, total)
                if running:
                    yield running.popleft()

    def _objection(self, family: Sequence[Session]) -> Reason | None:
        if time.monotonic() - self._open[0] >= _OPEN_FILES_STALE_AFTER:
            found = open_files()
            self._open = time.monotonic(), found
        with self._guard.transaction():
            for session in family:
                files = pack.files_of(session, self._belongings[session.key])
                if why := self._guard.objection(session, None):
                    return why
                if any_open(files, self._open[1]):
                    return OPEN
                if not all_unchanged(files):
                    return CHANGED
        return None

    def _remove_originals(self, session: Session, remover: Remover) -> tuple[str, ...] | None:
        """The shared files left in place, or None if one of the others would not go."""
        related_files, left = self._belongings[session.key], []
        for file in pack.files_of(session, related_files):
            if related_files.shared_with.get(file.path, frozenset()) - self._gone - {session.key}:
                left.append(file.path)
            elif remover.remove(file, session.store, session.id, "archived"):
                return None
        self._gone.add(session.key)
        remover.prune(related_files.folders)
        return tuple(left)

    def _remember(self, archive: Archive) -> None:
        if self._elsewhere:
            catalog.point_to(archive)

    def _settle(
        self, family: Sequence[Session], packed: list[tuple[Archive, int]], remover: Remover | None
    ) -> Iterator[Archived | Kept]:
        why = self._objection(family) if remover else None
        for session, (archive, written) in zip(family, packed, strict=True):
            left: tuple[str, ...] | None = ()
            if why:
                if written:
                    catalog.forget(archive)
                yield Kept(session, why)
                continue
            # On a full disk the pointer may fit only once the originals are gone.
            with suppress(OSError):
                self._remember(archive)
            if remover and (left := self._remove_originals(session, remover)) is None:
                why = Reason("needed", f"session {session.id} could not be removed whole")
                yield Kept(
                    session, Reason("failed", f"not all of it went; it is whole in {archive.path}")
                )
            yield Archived(session, archive.path, written, left or ())
            self._remember(archive)

    def run(self, remover: Remover | None, stopped: Callable[[], bool], result: Result) -> None:
        """Without a remover, the originals stay."""
        pack.prepare_folder(self._folder)
        for family, packings in self._packings(stopped):
            errors = [error for packing in packings if (error := packing.exception())]
            packed = [packing.result() for packing in packings if not packing.exception()]
            try:
                if errors:
                    for archive, written in packed:
                        if written:
                            catalog.forget(archive)
                    raise errors[0]
                for event in self._settle(family, packed, remover):
                    if isinstance(event, Kept):
                        result.refused.append(event)
                    else:
                        result.archived.append(event)
            except _StoppedError:
                pass
            except (OSError, SessionctlError) as error:
                result.failed.append(Problem(family[0].files[-1].path, explain(error)))


def carry_out(
    selected: Sequence[Selected], policy: Policy, destination: str, copy: bool, progress: Progress
) -> Result:
    """The caller has held the lock since before the scan."""
    result = Result(refused=[kept for each in selected for kept in each.plan.refused])
    archivers = [
        _Archiver(each, policy, destination, progress) for each in selected if each.sessions
    ]
    with deferred_stop() as stopped, audit_log() as audit:
        remover = Remover(audit)
        for archiver in archivers:
            archiver.run(None if copy else remover, stopped, result)
        result.failed += [Problem(failure.path, str(failure)) for failure in remover.failed]
        result.removed, result.interrupted = sum(item.bytes for item in remover.items), stopped()
    return result
