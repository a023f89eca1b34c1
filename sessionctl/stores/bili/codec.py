"""The framing around records and companions: plain, zstd or AES-256-GCM."""

import base64
import os
import re
from collections.abc import Iterator

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from sessionctl.model.errors import DamagedError, SettingsError
from sessionctl.stores.transcripts.sources import lent_bytes
from sessionctl.system.files import CHUNK

KEY_VARIABLE = "BILI_ENCRYPTION_KEY"
#: Twice the longest string that Node can build, and so well above any record it has written.
MAX_DECODED = 1_000_000_000

_ENCRYPTED, _COMPRESSED = b"BILIENC1", b"BILIZSTD1"
_VERSION, _ZSTD_MODE = 1, 1
_NONCE, _CIPHERTEXT, _TAG_SIZE = slice(10, 22), 22, 16
_ZSTD_BODY = 11
# zstd expands at most 32,768-fold, so one feed yields at most 32 MiB.
_FEED = 1024
_TRUSTED_SIZE = 32 << 20


def read_key() -> bytes | None:
    text = os.environ.get(KEY_VARIABLE, "").strip()
    if not text:
        return None
    key = b""
    if re.fullmatch(r"(?:[0-9a-fA-F]{2})+", text):
        key = bytes.fromhex(text)
    elif re.fullmatch(r"[A-Za-z0-9+/]{43}=?", text):
        key = base64.b64decode(text[:43] + "=")
    if len(key) != 32:
        raise SettingsError(f"{KEY_VARIABLE}: not 32 bytes as 64 hex digits or standard base64")
    return key


def _check_size(size: int) -> None:
    if size > MAX_DECODED:
        raise DamagedError(f"larger than the limit of {MAX_DECODED:,} bytes of JSON")


def _check_header(data: bytearray, magic: bytes, least: int) -> bool:
    """Whether the body is zstd."""
    if len(data) < least:
        raise DamagedError(f"{magic.decode()} frame is cut short")
    if data[len(magic)] != _VERSION:
        raise DamagedError(f"{magic.decode()} frame has unknown version {data[len(magic)]}")
    return data[len(magic) + 1] == _ZSTD_MODE


def _decrypt_in_place(data: bytearray, key: bytes | None) -> None:
    if key is None:
        raise DamagedError(f"encrypted, and {KEY_VARIABLE} is not set", "key-missing")
    mode = modes.GCM(bytes(data[_NONCE]), bytes(data[-_TAG_SIZE:]))
    decryptor = Cipher(algorithms.AES(key), mode).decryptor()
    del data[-_TAG_SIZE:], data[:_CIPHERTEXT]
    with memoryview(data) as view:
        for start in range(0, len(data), CHUNK):
            view[start : start + CHUNK] = decryptor.update(view[start : start + CHUNK])
    try:
        decryptor.finalize()
    except InvalidTag:
        raise DamagedError("encrypted with another key, or damaged", "key-wrong") from None


def _inflated(body: bytearray) -> Iterator[bytes]:
    stream, view = zstandard.ZstdDecompressor().decompressobj(), memoryview(body)
    try:
        for start in range(0, len(body), _FEED):
            yield stream.decompress(view[start : start + _FEED])
    except zstandard.ZstdError as error:
        raise DamagedError(str(error)) from None
    if not stream.eof or stream.unused_data:
        raise DamagedError("zstd stream is cut short or has bytes after its end")


def _decompress(body: bytearray) -> bytearray:
    """A large result is measured before it is kept, so a bomb costs time but no memory."""
    data, size = bytearray(), 0
    for piece in _inflated(body):
        size += len(piece)
        _check_size(size)
        if size <= _TRUSTED_SIZE:
            data += piece
    if size > _TRUSTED_SIZE:
        data.clear()
        for piece in _inflated(body):
            if not data and piece.lstrip()[:1] not in b"{":
                raise DamagedError("zstd stream does not hold a JSON object")
            data += piece
    return data


def _read(path: str) -> bytearray:
    if (lent := lent_bytes(path)) is not None:
        return bytearray(lent)
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(size)
        data = bytearray(size)
        del data[file.readinto(data) :]
    return data


def read_json(path: str, key: bytes | None) -> bytearray:
    """The JSON text inside a file. Raises OSError or DamagedError."""
    data = _read(path)
    if data.startswith(_ENCRYPTED):
        compressed = _check_header(data, _ENCRYPTED, _CIPHERTEXT + _TAG_SIZE)
        _decrypt_in_place(data, key)
    elif data.startswith(_COMPRESSED):
        compressed = _check_header(data, _COMPRESSED, _ZSTD_BODY)
        del data[:_ZSTD_BODY]
    else:
        return data
    return _decompress(data) if compressed else data
