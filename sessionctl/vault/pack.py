"""Writing one session's archive: write, sync, read back, and only then give it its name."""

import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress

from sessionctl.model import File, RelatedFiles, Session
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.stores.protocol import Store
from sessionctl.system.files import digest_of, is_within
from sessionctl.system.writing import PARTIAL, create_private, flush_to_disk, publish, sync_folder
from sessionctl.vault import container
from sessionctl.vault import manifest as manifests
from sessionctl.vault.catalog import SUFFIX, Archive
from sessionctl.vault.manifest import Manifest, Packed, Placed


def files_of(session: Session, belongings: RelatedFiles) -> list[File]:
    """In removal order. The session's own go last, so that a killed run can be run again."""
    return [*belongings.files, *session.files]


def _placed(store: Store, path: str, *, folder: bool) -> tuple[str, str, int, int]:
    for root in sorted(store.roots, key=lambda root: -len(root.path)):
        if is_within(path, root.path):
            relative = path[len(root.path) + 1 :].replace(os.sep, "/")
            if store.accepts(root.name, relative, folder=folder):
                status = os.lstat(path)
                return root.name, relative, stat.S_IMODE(status.st_mode), status.st_mtime_ns
    raise SessionctlError(f"{path} is not in a place that it could be restored to")


def _describe(store: Store, session: Session, belongings: RelatedFiles) -> Manifest:
    return Manifest(
        manifests.FORMAT,
        manifests.VERSION,
        time.time(),
        manifests.about(session, confidential=belongings.confidential),
        tuple(
            Packed(
                *_placed(store, file.path, folder=False), file.kind, file.size, digest_of(file.path)
            )
            for file in files_of(session, belongings)
        ),
        tuple(Placed(*_placed(store, path, folder=True)) for path in sorted(belongings.folders)),
    )


def _already_holds(earlier: Archive, manifest: Manifest, folder: str, tick: container.Tick) -> bool:
    """True after `--copy`, and after a run that was killed while it removed the originals."""
    held = {(packed.member, packed.mode, packed.sha256) for packed in earlier.manifest.files}
    wanted = {(packed.member, packed.mode, packed.sha256) for packed in manifest.files}
    if os.path.dirname(earlier.path) != folder or not wanted <= held:
        return False
    with suppress(OSError, DamagedError):
        return container.verify(earlier.path, tick) == earlier.manifest
    return False


def pack(
    store: Store,
    session: Session,
    belongings: RelatedFiles,
    folder: str,
    earlier: Sequence[Archive],
    tick: container.Tick,
) -> tuple[Archive, int]:
    """A verified archive of the session, and how many bytes were written for it."""
    manifest = _describe(store, session, belongings)
    if earlier and _already_holds(earlier[-1], manifest, folder, tick):
        return earlier[-1], 0
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", session.id)[:60].lstrip("-")
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(manifest.created_at))
    path = os.path.join(folder, f"{readable}.{stamp}-{os.urandom(3).hex()}{SUFFIX}")
    partial = f"{path}{PARTIAL}"
    try:
        with create_private(partial) as file:
            sources = [source.path for source in files_of(session, belongings)]
            container.write(file, manifest, sources, tick)
            flush_to_disk(file)
            size = file.tell()
        if container.verify(partial, tick) != manifest:
            raise DamagedError("its manifest did not read back as written")
        publish(partial, path)
    except DamagedError as error:
        raise SessionctlError(
            f"the archive failed its check, so nothing was removed: {error}"
        ) from None
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        with suppress(OSError):
            os.unlink(partial)
    sync_folder(folder)
    return Archive(path, manifest), size


def prepare_folder(folder: str) -> None:
    """Make it, and clear what killed runs left half written. The caller holds the lock."""
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    for name in os.listdir(folder):
        if name.endswith(SUFFIX + PARTIAL):
            os.unlink(os.path.join(folder, name))
    for parent in (os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))):
        with suppress(PermissionError):
            sync_folder(parent)
