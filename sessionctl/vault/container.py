"""The .tar.zst itself. Members are only ever streamed; tarfile never extracts for us."""

import hashlib
import tarfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import IO, Any, cast

import zstandard

from sessionctl.model.errors import DamagedError
from sessionctl.system.files import CHUNK
from sessionctl.vault import manifest as manifests
from sessionctl.vault.manifest import Manifest, Packed

# 64 MiB reaches across repeated images. Above 128 MiB plain zstd would ask for --long.
WINDOW_LOG = 26
#: Up to this many bytes are packed and checked in memory, and need no long-range search.
SMALL = 8 << 20

_MAX_HEADER = 1 << 19

#: Called with a count of bytes as they pass. It may raise to stop the work.
Tick = Callable[[int], None]


class _Watched:
    """A stream that reports its reads, and refuses to give more than `allowance`."""

    def __init__(self, stream: Any, tick: Tick) -> None:
        self._stream, self._tick = stream, tick
        self.seek, self.tell = stream.seek, stream.tell
        self.allowance: float = _MAX_HEADER

    def read(self, size: int = -1) -> bytes:
        self.allowance -= size
        if size < 0 or self.allowance < 0:
            raise DamagedError("a tar header is larger than any that we write")
        data: bytes = self._stream.read(size)
        self._tick(len(data))
        return data


def _header(name: str, size: int, mode: int, mtime: int) -> bytes:
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.mtime = size, mode, mtime
    return header.tobuf()


def compressor(size: int, *, quick: bool = False) -> zstandard.ZstdCompressor:
    """For about this many bytes. `quick` takes a third less time, and writes 4% more."""
    # Higher levels gain a few percent on transcripts, in three times the time.
    level, tables = (1, {"hash_log": 16, "min_match": 7}) if quick else (3, {})
    parameters = zstandard.ZstdCompressionParameters.from_level(
        level,
        source_size=size,
        window_log=min(WINDOW_LOG, max(size.bit_length(), 17)),
        enable_ldm=size > SMALL,
        ldm_hash_rate_log=9,  # what repeats from afar is long: an image, or a whole file
        ldm_min_match=256,
        write_checksum=True,
        write_content_size=True,
        **tables,
    )
    return zstandard.ZstdCompressor(compression_params=parameters)


def _is_rewritten_nightly(manifest: Manifest) -> bool:
    return manifest.purpose == "backup"


def _tar(manifest: Manifest, text: bytes, sources: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    yield _header(manifests.NAME, len(text), 0o600, int(manifest.created_at))
    yield text + bytes(-len(text) % tarfile.BLOCKSIZE)
    for packed, chunks in zip(manifest.files, sources, strict=True):
        yield _header(packed.member, packed.size, packed.mode, packed.mtime_ns // 10**9)
        yield from chunks
        yield bytes(-packed.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def write(target: IO[bytes], manifest: Manifest, sources: Iterable[Iterable[bytes]]) -> None:
    """`sources` are the bytes of each of `manifest.files`."""
    text = manifests.encode(manifest)
    total = len(text) + sum(packed.size + 1024 for packed in manifest.files)
    packer = compressor(total, quick=_is_rewritten_nightly(manifest))
    with packer.stream_writer(target, closefd=False) as stream:
        for piece in _tar(manifest, text, sources):
            stream.write(piece)


class _Codecs(threading.local):
    """Setting one up takes longer than packing a small session, and threads cannot share it."""

    def __init__(self) -> None:
        self.compress = {quick: compressor(SMALL, quick=quick).compress for quick in (False, True)}
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def write_small(target: IO[bytes], manifest: Manifest, sources: Iterable[Iterable[bytes]]) -> None:
    """Write and read back. `sources` are the very bytes that were hashed, so comparing will do."""
    text = manifests.encode(manifest)
    tar = b"".join(_tar(manifest, text, sources))
    target.write(_codecs.compress[_is_rewritten_nightly(manifest)](tar))
    target.flush()
    with _damage_reported(), open(target.name, "rb", buffering=0) as written:
        if _codecs.decompress(written.read()) != tar or manifests.decode(text) != manifest:
            raise DamagedError("it did not read back as written")


class Contents:
    def __init__(self, stream: _Watched) -> None:
        self._stream, self._tar = stream, tarfile.TarFile(fileobj=cast(IO[bytes], stream))
        first = self._next()
        if not first or first.name != manifests.NAME or first.size > manifests.MAX_BYTES:
            raise DamagedError("not a sessionctl archive")
        self.manifest = manifests.decode(b"".join(self._chunks(first)))

    def _next(self) -> tarfile.TarInfo | None:
        """tarfile would hold all that a forged header says is its own."""
        self._stream.allowance = _MAX_HEADER
        header = self._tar.next()
        self._stream.allowance = inf
        return header

    def _chunks(self, header: tarfile.TarInfo) -> Iterator[bytes]:
        source = self._tar.extractfile(header) if header.isreg() and not header.issparse() else None
        if source is None:
            raise DamagedError(f"{header.name} is not a regular file")
        return iter(lambda: source.read(CHUNK), b"")

    def _checked(self, header: tarfile.TarInfo, packed: Packed) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for chunk in self._chunks(header):
            digest.update(chunk)
            yield chunk
        if digest.hexdigest() != packed.sha256:
            raise DamagedError(f"{packed.member} does not match its hash")

    def files(self) -> Iterator[tuple[Packed, Iterator[bytes]]]:
        """Each file's bytes. They are checked against the manifest, read by the caller or not."""
        for packed in self.manifest.files:
            header = self._next()
            if not header or (header.name, header.size) != (packed.member, packed.size):
                raise DamagedError(f"{packed.member} is missing or has the wrong size")
            chunks = self._checked(header, packed)
            yield packed, chunks
            for _ in chunks:
                pass
        if extra := self._next():
            raise DamagedError(f"{extra.name} is not in its manifest")
        # zstd compares its own checksum only on reaching the end, past tar's padding.
        self._stream.read(CHUNK)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zstandard.ZstdError, ValueError, RecursionError) as error:
        raise DamagedError(f"not a readable .tar.zst ({error})") from None


@contextmanager
def reading(path: str, tick: Tick = lambda _: None) -> Iterator[Contents]:
    """Raises OSError or DamagedError, inside the block too."""
    decompressor = zstandard.ZstdDecompressor()
    with _damage_reported(), open(path, "rb") as file, decompressor.stream_reader(file) as stream:
        yield Contents(_Watched(stream, tick))


def verify(path: str, tick: Tick = lambda _: None) -> Manifest:
    with reading(path, tick) as contents:
        for _ in contents.files():
            pass
        return contents.manifest
