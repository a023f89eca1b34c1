"""The proxy's zstd and AES-GCM frames."""

import os

import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY = bytes(range(32))


def compressed(data):
    return b"BILIZSTD1\x01\x01" + zstandard.compress(data)


def encrypted(data, key=KEY, zstd=False):
    nonce, body = os.urandom(12), zstandard.compress(data) if zstd else data
    return b"BILIENC1\x01" + bytes([zstd]) + nonce + AESGCM(key).encrypt(nonce, body, None)


def rewrite(path, change):
    """Replace a file's bytes with `change(bytes)`, and keep its mtime."""
    status = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return path
