"""Every file of the proxy's by kind, and the state of its database."""

import os
from typing import Any

from sessionctl.model import HOUR, UNRECOGNISED, File, Problem
from sessionctl.stores.bili import logs, names, retrieve
from sessionctl.stores.bili.roots import Roots
from sessionctl.stores.bili.scan import Scan
from sessionctl.stores.locating import walk_roots
from sessionctl.system.database import size_on_disk

_SECRETS = ("root-ca-key.pem", ".summary-credentials.json")
_CACHED = ("models-dev.json", ".update-", ".owner-update-", ".install-backoff", "sqlite/")


def kind_of(roots: Roots, root: str, folder: str, name: str) -> str:
    top, _, below = folder.partition("/")
    relative = f"{folder}/{name}" if folder else name
    if name.endswith(_SECRETS):
        return "secret"
    if root in ("sessions", "cold"):
        return "backup" if top in ("archive", "backups") else names.classify(name)[0]
    if top == "retrieve":
        return retrieve.kind_of(below, name)
    if top == "ca" and name.endswith(".pem"):
        return "certificate"
    if relative == os.path.basename(roots.config_file):
        return "settings"
    return "cache" if relative.startswith(_CACHED) else logs.state_kind(relative)


def files_by_root(roots: Roots, unreadable: list[Problem]) -> dict[str, list[File]]:
    dumps = {file.path: (root, file) for root, file in logs.dump_files(roots, unreadable)}
    files: dict[str, list[File]] = {root.name: [] for root in roots.all}
    for root, listing in walk_roots(roots.main, unreadable):
        for name, status in listing.files:
            file = listing.file(name, status, kind_of(roots, root.name, listing.relative, name))
            if file.kind == UNRECOGNISED:
                _, file = dumps.pop(file.path, ("", file))
            files[root.name].append(file)
    for name, file in dumps.values():
        if name in files:
            files[name].append(file)
    return files


def _apparent_mode(scan: Scan) -> str:
    """No table records the mode, so it is inferred from which copies were written last."""
    parts = scan.parts.values()
    in_rows = max((p.row.saved_at for p in parts if p.row), default=0)
    in_files = max((facts.saved_at for p in parts for _, facts in p.copies), default=0)
    if in_files > in_rows + HOUR:
        return "legacy"
    return "full or shadow" if in_files and in_files > in_rows - HOUR else "sqlite"


def database(scan: Scan) -> dict[str, Any] | None:
    if not scan.index:
        return None
    main, wal = size_on_disk(scan.roots.database)
    return {
        "path": scan.roots.database,
        "bytes": main,
        "walBytes": wal,
        "freePages": scan.index.free_pages,
        "freeBytes": scan.index.space.free,
        "unreferencedBlobs": scan.index.ledger.unreferenced_blobs,
        "unreferencedBytes": scan.index.ledger.unreferenced_bytes,
        "incrementalVacuum": scan.index.space.incremental,
        "storageMode": _apparent_mode(scan),
    }
