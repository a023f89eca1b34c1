"""Putting an archive's files and rows back: never over another, and never outside the store."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from sessionctl.model import DAY, PRIMARY_KINDS, ROWS, File, Policy, Retention, Session
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.state import volumes
from sessionctl.stores.optional import LinkingStore, MovableStore, RowStore
from sessionctl.stores.protocol import Store
from sessionctl.system.files import digest_of, is_link, look
from sessionctl.system.writing import (
    PARTIAL,
    create_private,
    discard,
    flush_to_disk,
    make_folders,
    publish,
    sync_folder,
)
from sessionctl.vault import container, unpack
from sessionctl.vault.manifest import About, Manifest, Packed, Placed


class PutBack(Struct):
    targets: dict[Packed, str] = {}
    written: int = 0  # bytes; files already in place are not counted
    refreshed: int = 0  # files given the present time in place of their own
    altered: list[str] = []  # files whose bytes differ from the packed ones
    left_out: list[str] = []  # notes on rows that had no database to go to
    retentions: list[Retention] = []  # the sweeps that could take some of it


def _partial(target: str) -> str:
    """The same on every run, so that the next one replaces what a killed one left."""
    folder, name = os.path.split(target)
    return os.path.join(folder, f".{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}{PARTIAL}")


def _hashed(chunks: Iterable[bytes], digest: "hashlib._Hash") -> Iterator[bytes]:
    for chunk in chunks:
        digest.update(chunk)
        yield chunk


class Restorer:
    """For one archive. `projects` has the new project of each session that moves, by key."""

    def __init__(
        self, store: Store, manifest: Manifest, projects: Mapping[str, str], policy: Policy
    ) -> None:
        self._store, self._manifest, self._projects, self._policy = (
            store,
            manifest,
            projects,
            policy,
        )
        self._abouts = {about.key: about for about in manifest.sessions}
        self._movable = store if isinstance(store, MovableStore) else None
        self._missing: list[Packed] = []
        self._rows: dict[str, list[File]] = {}
        self._folders_used: set[str] = set()
        self.result = PutBack()
        for packed in (packed for packed in manifest.files if packed.kind != ROWS):
            root, relative = self._place(packed)
            self.result.targets[packed] = os.path.join(root, *relative.split("/"))

    def _about(self, placed: Placed) -> About:
        helper = placed.helper if isinstance(placed, Packed) else None
        return self._abouts[helper or self._manifest.session.key]

    def _move(self, about: About) -> tuple[str, str] | None:
        """Even in the same project, a program may want the files elsewhere on a new machine."""
        return (
            (about.project, self._projects.get(about.key, about.project)) if about.project else None
        )

    def _place(self, placed: Placed) -> tuple[str, str]:
        store, is_folder = self._store, not isinstance(placed, Packed)
        root = next((root for root in store.roots if root.name == placed.root), None)
        if root is None:
            raise DamagedError(
                f"it needs the {placed.root!r} root of {store.title}, which is not set up"
            )
        if root.source != "default" or volumes.is_away(root.path):
            volumes.require_mounted(root.path)
        relative, move = placed.path, self._move(self._about(placed))
        if self._movable and move and store.accepts(root.name, relative, folder=is_folder):
            relative = self._movable.moved_path(root.name, relative, *move)
        escapes = {"", ".", ".."}.intersection(relative.split("/"))
        if escapes or not store.accepts(root.name, relative, folder=is_folder):
            raise DamagedError(
                f"{placed.member} is not a place where {store.title} keeps a session"
            )
        return root.path, relative

    def _make_folder(self, placed: Placed) -> str:
        """A folder itself, or the one that a file goes in."""
        top, relative = self._place(placed)
        parts = relative.split("/")[: -1 if isinstance(placed, Packed) else None]
        self._folders_used |= {os.path.join(top, *parts[:n]) for n in range(len(parts) + 1)}
        for depth in range(len(parts), 0, -1):
            path, store = os.path.join(top, *parts[:depth]), self._store
            linked = (
                isinstance(store, LinkingStore) if is_link(path) and os.path.isdir(path) else False
            )
            if linked and cast(LinkingStore, store).follows_link(
                placed.root, "/".join(parts[:depth])
            ):
                return make_folders(path, parts[depth:])
        return make_folders(top, parts)

    def _is_due(self, packed: Packed) -> bool:
        """Whether a sweep that goes by mtime would take it at once."""
        session = self._about(packed).as_session((), "")
        retention = self._store.retention(session, packed.kind, self._policy)
        self.result.retentions += [retention] if retention else []
        if not retention or not retention.by_mtime:
            return False
        return packed.mtime_ns / 1e9 + retention.max_age <= self._policy.now + DAY

    def _stage(self, packed: Packed, chunks: Iterator[bytes]) -> None:
        target, digest, content = self.result.targets[packed], hashlib.sha256(), chunks
        if self._movable and (move := self._move(self._about(packed))):
            content = self._movable.moved_bytes(packed.path, packed.kind, chunks, *move)
        content, due = (
            chunks if content is chunks else _hashed(content, digest),
            self._is_due(packed),
        )
        if os.path.lexists(target):
            for _ in content:
                pass
            expected = packed.sha256 if content is chunks else digest.hexdigest()
            if not look(target) or digest_of(target) != expected:
                raise SessionctlError(
                    f"{target} exists and differs from the archived file, so nothing was "
                    "restored. Move it aside, then restore again."
                )
            return
        self._make_folder(packed)
        self._missing.append(packed)
        with create_private(partial := _partial(target)) as file:
            file.writelines(content)
            file.flush()
            if not due:
                os.utime(partial, ns=(packed.mtime_ns, packed.mtime_ns))
            os.chmod(partial, packed.mode & 0o777)
            flush_to_disk(file)
            self.result.written += file.tell()
        self.result.refreshed += due
        if content is not chunks and digest.hexdigest() != packed.sha256:
            self.result.altered.append(target)

    def _files_of(self, key: str) -> Iterator[File]:
        for packed in self._manifest.files_of(key):
            if packed.kind != ROWS:
                yield File(self.result.targets[packed], packed.kind, packed.size, packed.mtime_ns)

    def _row_sessions(self) -> list[Session]:
        """Parents first."""
        return [
            replace(
                about.as_session((*self._files_of(key), *self._rows[key]), ""),
                project=self._projects.get(key, about.project),
            )
            for key, about in self._abouts.items()
            if key in self._rows
        ]

    def _publish(self) -> None:
        """Companions, rows, then records with the winner first: no record is ever without them."""
        store, sessions, targets = self._store, self._row_sessions(), self.result.targets

        def put_rows(dry_run: bool) -> list[str]:
            if isinstance(store, RowStore):
                return [note for s in sessions for note in store.restore_rows(s, dry_run=dry_run)]
            raise DamagedError(f"it has rows, and {store.title} has no database")

        def put_files(primary: bool) -> None:
            for packed in reversed(self._missing):
                if (packed.kind in PRIMARY_KINDS) == primary:
                    publish(_partial(targets[packed]), targets[packed])

        if sessions:
            put_rows(dry_run=True)
        put_files(primary=False)
        self.result.left_out = put_rows(dry_run=False) if sessions else []
        put_files(primary=True)

    def _finish(self) -> None:
        for folder in reversed(self._manifest.folders):
            path = self._make_folder(folder)
            os.chmod(path, folder.mode & 0o777)
            if not self.result.refreshed:
                os.utime(path, ns=(folder.mtime_ns, folder.mtime_ns))
        for _, project in set(filter(None, map(self._move, self._manifest.sessions))):
            if self._movable:
                self._movable.register_project(project)
        # Each name must be on disk before the archive, perhaps the only other copy, is dropped.
        for path in self._folders_used | {*map(os.path.dirname, self.result.targets.values())}:
            sync_folder(path)

    def run(self, path: str, tick: Callable[[int], None]) -> PutBack:
        """Raises OSError or SessionctlError. Nothing gets its name before every hash matched."""
        for folder in self._manifest.folders:
            self._place(folder)
        row_bytes = sum(packed.size for packed in self._manifest.files if packed.kind == ROWS)
        with ExitStack() as stack:
            for target in self.result.targets.values():
                stack.callback(_clear, _partial(target))
            scratch = stack.enter_context(unpack.scratch_folder(row_bytes)) if row_bytes else ""
            with container.reading(path, tick) as contents:
                if contents.manifest != self._manifest:
                    raise DamagedError("it is not the archive that was listed")
                for packed, chunks in contents.files():
                    if packed.kind != ROWS:
                        self._stage(packed, chunks)
                    elif packed.size:
                        file = unpack.write_below(scratch, packed, chunks)
                        self._rows.setdefault(self._about(packed).key, []).append(file)
            self._publish()
        self._finish()
        return self.result


def _clear(partial: str) -> None:
    with suppress(OSError):
        discard(partial)
