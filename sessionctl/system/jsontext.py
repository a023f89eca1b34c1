"""JSON as JavaScript writes it, where half an emoji is a lone `\\ud83d`."""

import json
import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import pyjson5

from sessionctl.model.errors import DamagedError

T = TypeVar("T")

ANY: "msgspec.json.Decoder[Any]" = msgspec.json.Decoder()

_MAX_SETTINGS_DEPTH = 64
_BACKSLASH = ord("\\")
_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(\\u[dD][c-fC-F][0-9a-fA-F]{2})?|[c-fC-F][0-9a-fA-F]{2})"
)


def _mend(data: bytearray) -> bool:
    """Turn each lone surrogate escape into U+FFFD, in place. True if there was one.

    That is what Node does when it hashes or saves such a string, and it keeps the length in
    UTF-16 units, so no hash, token count or folder name changes.
    """
    mended, position = False, 0
    while match := _SURROGATE.search(data, position):
        start = first = match.start()
        while first and data[first - 1] == _BACKSLASH:
            first -= 1
        if (start - first) % 2:  # its backslash is itself escaped, so this is plain text
            position = start + 2
            continue
        position = match.end()
        if not match[1]:
            data[start:position] = rb"\ufffd"
            mended = True
    return mended


def decode(data: bytes | bytearray | msgspec.Raw, decoder: "msgspec.json.Decoder[T]") -> T:
    """Decode and validate, or raise DamagedError. A bytearray may be mended in place."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            mendable = data if isinstance(data, bytearray) else bytearray(data)
            if not _mend(mendable):
                raise
            return decoder.decode(mendable)
    except RecursionError:
        raise DamagedError("JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise DamagedError("not valid UTF-8", "encoding") from None
    except msgspec.DecodeError as error:
        raise DamagedError(str(error)) from None


def ascii_line(value: Any) -> bytes:
    """Nothing in it can steer a terminal. The standard encoder escapes, but is ten times slower."""
    with suppress(UnicodeError):
        if (quick := msgspec.json.encode(value)).isascii() and b"\x7f" not in quick:
            return quick
    return json.dumps(value, default=msgspec.structs.asdict, separators=(",", ":")).encode()


def well_formed(text: str) -> str:
    """Lone surrogates as U+FFFD, which is how Node encodes them."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def read_object(path: str) -> dict[str, Any]:
    """A small file that a program wrote. Raises OSError or DamagedError."""
    with open(path, "rb") as file:
        value = decode(file.read(), ANY)
    if not isinstance(value, dict):
        raise DamagedError("not a JSON object")
    return value


def read_settings(path: str) -> dict[str, Any]:
    """A file that people edit: a BOM, comments and trailing commas are fine."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        value = pyjson5.decode(text, maxdepth=_MAX_SETTINGS_DEPTH) if text.strip() else {}
    except UnicodeDecodeError:
        raise DamagedError("not UTF-8 text; save it as UTF-8") from None
    except pyjson5.Json5NestingTooDeep:
        raise DamagedError(f"nested over {_MAX_SETTINGS_DEPTH} levels") from None
    except pyjson5.Json5Exception as error:
        near = re.search(r"near ([0-9]+)", str(error.message))
        line = f" near line {len(text[: int(near[1])].splitlines())}" if near else ""
        raise DamagedError(f"not valid JSON{line}") from None
    if not isinstance(value, dict):
        raise DamagedError("not a JSON object")
    return value


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None where the shape is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def number_or_none(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and abs(value) < 1e300 else None


def headline(value: Any) -> str | None:
    """A title: one short line."""
    return " ".join(value[:1000].split())[:200] or None if isinstance(value, str) else None
