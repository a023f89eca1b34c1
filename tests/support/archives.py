"""Looking at archives and settings from outside, and stepping in while an archive is written."""

import io
import json
import tarfile
from pathlib import Path

import zstandard

from sessionctl.state import paths
from sessionctl.vault import container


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
    """Run `action` when an archive has been read back, and nothing has been removed for it."""
    real = container.verify

    def verify(*arguments):
        manifest = real(*arguments)
        action()
        return manifest

    monkeypatch.setattr(container, "verify", verify)
