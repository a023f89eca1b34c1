"""Editing a session's paths after its project has moved. Every other byte stays as it was."""

import json
import os
import re
from collections.abc import Callable, Iterator

#: A path's separator as JSON has it.
SLASH = r"(?:/|\\\\)"


def dashed(path: str) -> str:
    """A dash for each UTF-16 unit, as JavaScript counts them, that is no ASCII letter or digit."""
    return re.sub(r"[^A-Za-z0-9]", lambda other: "--" if other[0] > "\uffff" else "-", path)


def in_folder(relative: str, top: str, name: str) -> str:
    """`top/name/...` for `top/anything/...`, and any other path as it is."""
    parts = relative.split("/")
    return "/".join([top, name, *parts[2:]]) if parts[0] == top and parts[1:] else relative


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    begun: list[bytes] = []
    for chunk in chunks:
        ended, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield b"".join([*begun, ended, newline])
            begun.clear()
        begun.append(rest)
    yield b"".join(begun)


def _edited(
    chunks: Iterator[bytes], pattern: str, edit: Callable[[re.Match[bytes]], bytes]
) -> Iterator[bytes]:
    compiled = re.compile(pattern.encode())
    return (compiled.sub(edit, lines) for lines in _whole_lines(chunks))


def with_project(chunks: Iterator[bytes], key: str, old: str, new: str) -> Iterator[bytes]:
    """Each JSON field `key` that names `old`, or a folder in it, now names `new`."""

    def edit(field: re.Match[bytes]) -> bytes:
        try:
            path = json.loads(field[2])
        except ValueError:
            return field[0]
        below = path.removeprefix(old)
        if not path.startswith(old) or below[:1] not in ("", "/", "\\"):
            return field[0]
        moved = new + below.replace(below[:1], os.sep) if below else new
        return field[1] + json.dumps(moved, ensure_ascii=False).encode(errors="backslashreplace")

    return _edited(chunks, rf'("{key}" ?: ?)("(?:[^"\\\n]|\\.)*+")', edit)


def with_folder(chunks: Iterator[bytes], top: str, name: str, below: str) -> Iterator[bytes]:
    """Each path `top/anything/below` becomes `top/name/below`. `below` is a pattern."""
    pattern = rf"({top}{SLASH})[A-Za-z0-9-]++(?={SLASH}{below})"
    return _edited(chunks, pattern, lambda path: path[1] + name.encode())
