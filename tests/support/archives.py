"""Looking at archives and settings from outside, and stepping in while an archive is written."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

import zstandard

from sessionctl.state import paths
from sessionctl.vault import writing
from tests.support.agents import uid

A = uid(1)
TRANSCRIPT = f"projects/-code-app/{A}.jsonl"


def archives(folder):
    return sorted(Path(folder).rglob("*.tar.zst"))


def inflated(source):
    """Of a file, or of bytes."""
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    return zstandard.ZstdDecompressor().stream_reader(data).read()


def members(archive):
    """Each member's bytes by name, read with none of our code."""
    with tarfile.open(fileobj=io.BytesIO(inflated(archive))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def manifest_of(archive):
    return json.loads(members(archive)["manifest.json"])


def purposes(folder):
    return sorted(manifest_of(archive)["purpose"] for archive in archives(folder))


def configure(text):
    path = Path(paths.config_file())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def after_packing(monkeypatch, action):
    """Run `action` when a copy has got its name, and nothing has been removed for it."""
    real = writing.publish

    def publish(*arguments):
        real(*arguments)
        action()

    monkeypatch.setattr(writing, "publish", publish)


def manifest_for(path=TRANSCRIPT, root="home", mode=0o600, **changes):
    """Format version 1, written out by hand so that it stays readable in every later release."""
    entry = {
        "root": root,
        "path": path,
        "mode": mode,
        "mtimeNs": 1,
        "kind": "transcript",
        "size": 2,
    }
    return {
        "format": "sessionctl-archive",
        "version": 1,
        "createdAt": 1.5,
        "session": {"store": "claude", "id": A, "key": A, "lastActivity": 1},
        "files": [entry | {"sha256": hashlib.sha256(b"{}").hexdigest()}],
    } | changes


def forged(home, manifest, kind=tarfile.REGTYPE, extra=()):
    packed, (entry,) = io.BytesIO(), manifest["files"]
    members = [
        ("manifest.json", json.dumps(manifest).encode()),
        (f"{entry['root']}/{entry['path']}", b"{}"),
        *extra,
    ]
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for position, (name, data) in enumerate(members):
            header = tarfile.TarInfo(name)
            header.size, header.type = len(data), kind if position else tarfile.REGTYPE
            tar.addfile(header, io.BytesIO(data))
    path = home.parent / f"{home.name}.tar.zst"
    path.write_bytes(zstandard.compress(packed.getvalue()))
    return path
