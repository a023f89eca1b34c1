"""Content stores, which hold the originals of tool results, and the proxy's token estimate."""

import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import msgspec
import regex

from sessionctl.stores.bili import codec
from sessionctl.system import jsontext

_ASCII = bytes(range(128))
STUB = "📦 [acp-stored #"


class StoredEntry(msgspec.Struct, rename="camel"):
    hash: str
    raw_id: Any = None


class ContentStore(msgspec.Struct, rename="camel"):
    version: Literal[1]
    by_hash: dict[str, str]
    by_ref: dict[str, StoredEntry]

    def texts(self, current_refs: Mapping[str, str]) -> dict[str, str]:
        """By ref. A load can renumber refs and leave the keys here stale, so `current_refs`,
        from message id to ref, overrules them."""
        by_key, renumbered = {}, {}
        for key, entry in self.by_ref.items():
            if entry.hash in self.by_hash:
                current = current_refs.get(entry.raw_id) if isinstance(entry.raw_id, str) else None
                if current and current.startswith("m"):
                    renumbered[current] = self.by_hash[entry.hash]
                else:
                    by_key[key] = self.by_hash[entry.hash]
        return by_key | renumbered


class StoreFacts(msgspec.Struct, frozen=True, array_like=True, tag=True):
    tokens: int
    refs: tuple[str, ...]
    digests: tuple[str, ...]  # of the texts that a ref reaches, computed and not taken on trust
    altered: tuple[str, ...]  # refs whose text is missing or does not match its hash


DECODER = msgspec.json.Decoder(ContentStore)


@cache
def _narrow() -> Any:
    return regex.compile(r"[^\p{Script=Han}\u3040-\u30ff\uac00-\ud7af]+")


def estimate_tokens(utf8: bytes) -> int:
    """One token per Han, kana or hangul character, and one per four UTF-16 units of the rest."""
    beyond_ascii = utf8.translate(None, _ASCII) if not utf8.isascii() else b""
    wide, units = 0, len(utf8) - len(beyond_ascii)
    if beyond_ascii:
        text = beyond_ascii.decode(errors="replace")
        narrow = "".join(_narrow().findall(text))
        wide, units = len(text) - len(narrow), units + len(narrow.encode("utf-16-le")) // 2
    return wide + (units + 3) // 4


def facts_of(store: ContentStore) -> StoreFacts:
    tokens, digests = 0, {}
    for claimed, text in store.by_hash.items():
        utf8 = text.encode()
        tokens += estimate_tokens(utf8)
        digests[claimed] = hashlib.sha256(utf8).hexdigest()
    entries = store.by_ref.items()
    return StoreFacts(
        tokens,
        tuple(store.by_ref),
        tuple({digests[entry.hash] for _, entry in entries if entry.hash in digests}),
        tuple(ref for ref, entry in entries if digests.get(entry.hash) != entry.hash),
    )


def read(path: str, key: bytes | None) -> ContentStore:
    return jsontext.decode(codec.read_json(path, key), DECODER)


def read_facts(path: str, key: bytes | None) -> StoreFacts:
    return facts_of(read(path, key))
