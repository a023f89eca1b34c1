"""Reading a chunk's fields, any of which may be absent, null or of the wrong type."""

from typing import Any

#: How many indexes that bring no output are remembered. OpenAI allows 128 choices.
SILENT_LIMIT = 1024


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def index_of(item: dict[str, Any]) -> int:
    index = item.get("index")
    return index if type(index) is int else 0


def as_bytes(text: str) -> bytes:
    """One buffer is a fraction of the size of many strings. Half an emoji may be in it."""
    return text.encode(errors="surrogatepass")


def as_text(data: bytearray) -> str:
    return data.decode(errors="surrogatepass")


def text_in(content: Any) -> tuple[str, str]:
    """The text and the reasoning in a `content` value, which may be a list of parts."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "", ""
    text, reasoning = [], []
    for part in content:
        if isinstance(part, dict) and part.get("type") == "thinking":
            inner = part.get("thinking")
            pieces = inner if isinstance(inner, list) else [inner]
            reasoning += [p.get("text") if isinstance(p, dict) else p for p in pieces]
        elif isinstance(part, dict) and part.get("type", "text") == "text":
            text.append(part.get("text"))
    return "".join(map(string, text)), "".join(map(string, reasoning))
