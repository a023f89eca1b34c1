"""Writes the proxy's files into a scratch home."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sessionctl.model import DAY
from sessionctl.stores.bili import names


def as_javascript(value: object) -> bytes:
    """JSON as JSON.stringify writes it: compact, with a lone surrogate as an escape."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def write(path: Path, data: bytes, age_days: float) -> Path:
    """The file's folder gets the same age."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    when = time.time() - age_days * DAY
    os.utime(path, (when, when))
    os.utime(path.parent, (when, when))
    return path


def record(
    session_id: str,
    age_days: float = 30,
    *,
    texts: Sequence[str] = ("hello",),
    title: str | None = None,
    tokens: int = 1000,
    requests: int = 1,
    summary: str | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A record in the envelope form. With a `summary`, it has been compressed."""
    head = {"version": 3, "savedAt": int((time.time() - age_days * DAY) * 1000), "id": session_id}
    numbered = list(enumerate(texts, 1))
    block = {"blockId": "b1", "active": True, "summary": summary, "effectiveMessageIds": ["r0"]}
    originals = {"one": None, "full": {"text": "[user]\nWhat came before.", "count": 1}}
    payload = {
        "meta": {"protocol": "openai", "upstreamOrigin": "https://api.example.com", "title": title},
        "stats": {"requests": requests, "contextTokens": tokens},
        "messages": [
            {
                "id": f"r{n}",
                "role": "user" if n % 2 else "assistant",
                "contentType": "text",
                "text": text,
            }
            for n, text in numbered
        ],
        "metadata": {"rawInputTokens": tokens, **(metadata or {})},
        "state": {
            "blocks": [block] if summary else [],
            "messageRefs": {
                "byRaw": {f"r{n}": f"m{n:05d}" for n, _ in numbered},
                "byRef": {f"m{n:05d}": f"r{n}" for n, _ in numbered},
            },
            "nextBlockId": 2 if summary else 1,
        },
        "blockContents": {"b1": originals} if summary else {},
    }
    return head | {"payload": head | payload}


def content_store(texts: Mapping[str, str]) -> dict[str, Any]:
    """`texts` by ref."""
    return {
        "version": 1,
        "byHash": {names.sha(text): text for text in texts.values()},
        "byRef": {
            ref: {"hash": names.sha(text), "rawId": f"r{int(ref[1:])}", "kind": "tool result"}
            for ref, text in texts.items()
        },
    }


class ProxyHome:
    """The proxy's default layout below a home folder."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.sessions = home / ".local/share/billion-context/sessions"
        self.state = home / ".local/state/billion-context"
        self.retrieve = self.state / "retrieve"

    def path(
        self, session_id: str, suffix: str = ".json", place: str = "openai/api.example.com_"
    ) -> Path:
        return self.sessions / f"{place}{names.key_of(session_id)}{suffix}"

    def session(self, session_id: str, age_days: float = 30, **fields: Any) -> Path:
        document = record(session_id, age_days, **fields)
        return write(self.path(session_id), as_javascript(document), age_days)

    def companion(self, session_id: str, texts: Mapping[str, str], age_days: float = 30) -> Path:
        path = self.path(session_id, names.COMPANION_SUFFIX)
        return write(path, as_javascript(content_store(texts)), age_days)

    def export(self, session_id: str, ref: str, text: str, age_days: float = 30) -> Path:
        path = self.retrieve / names.folder_of(session_id) / f"{ref}.txt"
        return write(path, text.encode(), age_days)

    def spill(self, session_id: str, size: int = 100, age_days: float = 30) -> Path:
        path = self.retrieve / names.IMAGES / names.folder_of(session_id) / "m00002-0123abcd.png"
        return write(path, bytes(size), age_days)

    def dump(self, number: int, size: int = 100, age_days: float = 30) -> Path:
        path = self.state / "dumps" / f"req-{1_790_000_000_000 + number}-session.json"
        return write(path, b" " * size, age_days)
