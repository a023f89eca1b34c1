"""Which sessions name a spill file or a log. Often that is all that ties such a file to them."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct

from sessionctl.model import (
    File,
    Problem,
    Progress,
    Session,
)
from sessionctl.state.cache import FactCache
from sessionctl.stores.transcripts.sources import opened
from sessionctl.system.files import CHUNK

_REACH = 300  # bytes on each side of a marker


class Mentions(Struct, frozen=True, array_like=True, tag=True):
    names: frozenset[str]


class Naming(Struct, frozen=True):
    """Bytes that stand in every such path, and the part of the path that names the file."""

    markers: Sequence[bytes] = ()
    pattern: str = r"(?!)"


class Users(Struct, frozen=True):
    by_path: Mapping[str, set[str]]  # session ids
    unknown: set[str]  # sessions that cannot be read, and so may name anything


def _names_in(path: str, naming: Naming) -> Mentions:
    found, carried = set(), b""
    with opened(path) as file:
        while chunk := file.read(CHUNK):
            data = carried + chunk
            for marker in naming.markers:
                hit = -1
                while (hit := data.find(marker, hit + 1)) >= 0:
                    around = data[max(hit - _REACH, 0) : hit + _REACH].decode(errors="replace")
                    with_slashes = re.sub(r"\\{2,}|\\/", "/", around)  # Windows paths, in JSON
                    found.update(re.findall(naming.pattern, with_slashes))
            carried = data[-2 * _REACH :]
    return Mentions(frozenset(found))


def users_of(
    wanted: Sequence[File],
    sessions: Sequence[Session],
    naming: Naming,
    cache: FactCache,
    progress: Progress,
) -> Users:
    if not wanted:
        return Users({}, set())
    texts = [(s.id, f) for s in sessions for f in s.files if f.kind in ("transcript", "subagent")]
    files = [file for _, file in texts]
    read = cache.read("mentions", files, partial(_names_in, naming=naming), Mentions, progress)
    by_name, unknown = defaultdict(set), set()
    for (session_id, _), found in zip(texts, read, strict=True):
        if isinstance(found, Problem):
            unknown.add(session_id)
        else:
            for name in found.names:
                by_name[name].add(session_id)
    names = {f.path: re.findall(naming.pattern, f.path.replace(os.sep, "/")) for f in wanted}
    return Users({path: by_name[n[-1]] if n else set() for path, n in names.items()}, unknown)
