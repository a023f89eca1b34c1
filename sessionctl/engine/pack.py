"""Savers whose copies are archives."""

import hashlib
import os
import stat
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from math import inf
from typing import BinaryIO

from msgspec.structs import replace

from sessionctl.engine.saving import Made, memory_for
from sessionctl.engine.workspace import Scanned
from sessionctl.model import ROWS, Copy, File, Purpose, Removal
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.state import paths, volumes
from sessionctl.stores.optional import RowSnapshot
from sessionctl.system.files import if_unchanged, is_within
from sessionctl.system.writing import PARTIAL, discard, sync_folder
from sessionctl.vault import catalog, container, writing
from sessionctl.vault import manifest as manifests
from sessionctl.vault.catalog import Archive
from sessionctl.vault.container import Tick
from sessionctl.vault.manifest import Manifest, Packed, Placed
from sessionctl.vault.stamps import Stamps, stamp_of

_LABELS = {"archive": "Archiving", "backup": "Backing up", "trash": "Putting aside"}

#: Member -> size -> the hash of that many of its first bytes.
_Beginnings = dict[str, dict[int, str]]


def expiry(purpose: Purpose, keep_removed: float) -> float | None:
    return time.time() + keep_removed if purpose == "trash" and keep_removed < inf else None


def digests(chunks: Iterable[bytes], cuts: Collection[int]) -> dict[int, str]:
    """By size, the SHA-256 of the whole and of each beginning that has one of these sizes."""
    digest, found, position = hashlib.sha256(), {}, 0
    pending = sorted(set(cuts), reverse=True)
    for chunk in chunks:
        while pending and pending[-1] < position + len(chunk):
            beginning = digest.copy()
            beginning.update(chunk[: pending[-1] - position])
            found[pending.pop()] = beginning.hexdigest()
        digest.update(chunk)
        position += len(chunk)
    return found | {position: digest.hexdigest()}


def _contains(beginnings: _Beginnings, older: Manifest) -> bool:
    """Each of its files is there, equal or grown at its end."""
    return all(beginnings.get(p.member, {}).get(p.size) == p.sha256 for p in older.files)


def _write_large(target: BinaryIO, manifest: Manifest, files: Sequence[File], tick: Tick) -> None:
    """The files are read a second time, and may have changed since they were hashed."""
    try:
        writing.write_verified(target, manifest, (writing.chunks_of(f, tick) for f in files), tick)
    except DamagedError:
        if all(map(if_unchanged, files)):
            raise
        raise writing.ChangedError(target.name) from None


class _ArchiveSaver:
    def __init__(
        self, store: str, folder: str, purpose: Purpose, keep_removed: float = inf
    ) -> None:
        self.label, self.folder = _LABELS[purpose], folder
        writing.prepare_folder(folder)
        volumes.note([os.path.dirname(folder)])
        self._store, self._purpose, self._keep_removed = store, purpose, keep_removed
        self._manifests: dict[str, Manifest] = {}
        self._own_folder = os.path.join(paths.archives_dir(), store)

    def _point_to(self, copy: Copy) -> None:
        if os.path.dirname(copy.path) != self._own_folder:
            catalog.point_to(copy.path, self._manifests[copy.path])

    def commit(self, copies: Sequence[Copy]) -> None:
        for folder in {os.path.dirname(copy.path) for copy in copies if copy.new_files}:
            sync_folder(folder)
        catalog.remember_needs(self._store, ((c.path, self._manifests[c.path]) for c in copies))
        for copy in copies:
            with suppress(OSError):  # on a full disk it may fit only once the originals are gone
                self._point_to(copy)

    def settle(self, copy: Copy) -> None:
        self._point_to(copy)
        del self._manifests[copy.path]

    def withdraw(self, copy: Copy) -> None:
        for file in copy.new_files:
            discard(file.path)
            discard(catalog.pointer_path(file.path, self._store))


class Packer(_ArchiveSaver):
    """Packs each session with its sub-agents, rows and related files."""

    def __init__(
        self, scanned: Scanned, destination: str, purpose: Purpose, keep_removed: float = inf
    ) -> None:
        store = scanned.store
        super().__init__(store.name, os.path.join(destination, store.name), purpose, keep_removed)
        self._scanned, self._home = scanned, paths.portable(store.home)
        self._roots = sorted(store.roots, key=lambda root: -len(root.path))
        self._anywhere = {*scanned.in_place, *scanned.copies}
        self._found_equal: dict[str, str] = {}
        # A nightly backup would otherwise bring back what rm put aside, once the undo expires.
        own = scanned.vault.folders if purpose == "trash" else ()
        self._replaces_in = {self.folder, *(os.path.join(folder, store.name) for folder in own)}

    def _placed(self, path: str, *, folder: bool) -> tuple[str, str, int, int]:
        for root in self._roots:
            if is_within(path, root.path):
                relative = path[len(root.path) + 1 :].replace(os.sep, "/")
                if self._scanned.store.accepts(root.name, relative, folder=folder):
                    try:
                        status = os.lstat(path)
                    except FileNotFoundError:
                        raise writing.ChangedError(path) from None
                    return root.name, relative, stat.S_IMODE(status.st_mode), status.st_mtime_ns
        raise SessionctlError(f"{path} is not in a place that it could be restored to")

    def _sources(
        self, removal: Removal, stack: ExitStack, rows: dict[str, str]
    ) -> Iterator[tuple[File, Packed]]:
        """Each file with its entry, as yet without a hash. Rows are copied to files first."""
        snapshot, seen = self._scanned.snapshot, set()
        for session, related in zip(removal.sessions, removal.related, strict=True):
            helper = None if session is removal.sessions[0] else session.key
            for file in (*related.files, *session.files):
                if file.path not in seen:
                    seen.add(file.path)
                    place = self._placed(file.path, folder=False)
                    yield file, Packed(*place, file.kind, file.size, "", helper)
            if session.row_bytes is not None and isinstance(snapshot, RowSnapshot):
                folder = stack.enter_context(tempfile.TemporaryDirectory(PARTIAL, dir=self.folder))
                rows[session.key] = snapshot.copy_rows(session, folder)
                inside = hashlib.sha256(session.key.encode()).hexdigest()[:16]
                when = int(session.last_activity) * 10**9
                for name in sorted(os.listdir(folder)):
                    file = writing.written(os.path.join(folder, name), ROWS)
                    place = ROWS, f"{inside}/{name}", 0o600, min(when, 2**63 - 1)
                    yield file, Packed(*place, ROWS, file.size, "", helper)

    def _manifest(self, removal: Removal, files: Sequence[Packed]) -> Manifest:
        confidential = any(related.confidential for related in removal.related)
        session, *helpers = (
            manifests.about(s, tuple({*s.needs} - self._anywhere), confidential=confidential)
            for s in removal.sessions
        )
        folders = sorted({path for related in removal.related for path in related.folders})
        folders = list(filter(os.path.isdir, folders))  # collecting may have emptied some
        copies = [a for s in removal.sessions for a in self._scanned.copies.get(s.key, ())]
        return Manifest(
            manifests.FORMAT,
            manifests.VERSION,
            time.time(),
            session,
            tuple(files),
            tuple(Placed(*self._placed(path, folder=True)) for path in folders),
            tuple(helpers),
            self._purpose,
            expiry(self._purpose, self._keep_removed),
            self._home,
            1 + max((archive.head.generation for archive in copies), default=0),
            stamp_of(removal.sessions),
        )

    def _earlier(self, removal: Removal) -> list[tuple[Archive, Manifest]]:
        """Its readable copies in our folder, which may be reused or replaced."""
        found = []
        for archive in self._scanned.copies.get(removal.sessions[0].key, ()):
            ours = os.path.dirname(archive.path) in self._replaces_in
            if ours and self._scanned.is_from_here(archive):
                with suppress(SessionctlError):
                    found += [(archive, archive.manifest())] if archive.file else []
        return found

    def _already_holds(self, archive: Archive, older: Manifest, new: Manifest, tick: Tick) -> bool:
        """True of an unchanged backup, and after a run that was killed among its removals."""
        latest = archive is self._scanned.copies[new.session.key][-1]
        held = {(packed.member, packed.mode, packed.sha256) for packed in older.files}
        equal = all((packed.member, packed.mode, packed.sha256) in held for packed in new.files)
        if not (latest and equal) or "trash" in (older.purpose, new.purpose):
            return False
        with suppress(OSError, DamagedError):
            return container.verify(archive.path, lambda _: tick(0)) == older
        return False

    def write(self, removal: Removal, tick: Tick, syncs: ExitStack) -> Made:
        rows: dict[str, str] = {}
        with ExitStack() as stack, memory_for(removal.size):
            sources, earlier = list(self._sources(removal, stack, rows)), self._earlier(removal)
            cuts = defaultdict(list)
            for packed in (packed for _, older in earlier for packed in older.files):
                cuts[packed.member].append(packed.size)
            small = sum(file.size for file, _ in sources) <= container.SMALL
            read = (writing.chunks_of(file, lambda _: tick(0)) for file, _ in sources)
            held = [list(chunks) if small else chunks for chunks in read]
            beginnings = {
                packed.member: digests(chunks, cuts[packed.member])
                for chunks, (_, packed) in zip(held, sources, strict=True)
            }
            files = [replace(p, sha256=beginnings[p.member][p.size]) for _, p in sources]
            manifest = self._manifest(removal, files)
            if earlier and self._already_holds(*earlier[-1], manifest, tick):
                archive, self._manifests[archive.path] = earlier[-1]
                self._found_equal[archive.path] = manifest.stamp
                tick(removal.size)
                return lambda: Copy(archive.path, rows=rows)
            path = writing.new_path(self.folder, manifest)
            target = syncs.enter_context(writing.creating(path))
            if small:
                container.write_small(target, manifest, held)
                tick(removal.size)
            else:
                _write_large(target, manifest, [file for file, _ in sources], tick)
        self._manifests[path] = manifest
        replaced = [
            file
            for archive, older in earlier
            if older.purpose != "trash" and _contains(beginnings, older)
            for file in archive.files
        ]
        return lambda: Copy(path, (writing.written(path, "archive"),), rows, tuple(replaced))

    def commit(self, copies: Sequence[Copy]) -> None:
        super().commit(copies)
        stamps = {c.path: self._found_equal[c.path] for c in copies if not c.new_files}
        if stamps and self._purpose == "backup":
            Stamps(self._store).renew(stamps)


class Repacker(_ArchiveSaver):
    """Packs archives anew: as trash beside the old one, or as backups in `folder`."""

    def write(self, removal: Removal, tick: Tick, syncs: ExitStack) -> Made:
        source = (removal.files or removal.sessions[0].files)[0].path
        folder = os.path.dirname(source) if self._purpose == "trash" else self.folder
        try:
            with memory_for(removal.size * 10), container.reading(source) as contents:
                manifest = replace(
                    contents.manifest,
                    version=manifests.VERSION,
                    created_at=time.time(),
                    purpose=self._purpose,
                    expires_at=expiry(self._purpose, self._keep_removed),
                )
                path = writing.new_path(folder, manifest)
                target = syncs.enter_context(writing.creating(path))
                chunks = (chunks for _, chunks in contents.files())
                writing.write_verified(target, manifest, chunks, lambda _: tick(0))
        except DamagedError as error:
            raise SessionctlError(f"{source}: {error}") from None
        tick(removal.size)
        self._manifests[path] = manifest
        return lambda: Copy(path, (writing.written(path, "archive"),))
