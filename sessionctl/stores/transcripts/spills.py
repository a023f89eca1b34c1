"""Tool results that an agent moved to a file, leaving a preview and a path."""

import glob
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from sessionctl.model import Entry, Session
from sessionctl.stores.transcripts.long_text import PIECE, in_pieces
from sessionctl.stores.transcripts.sources import opened
from sessionctl.system import native
from sessionctl.system.files import is_link


def _lies_in(root: str, path: str) -> bool:
    """In a temp folder that all can write to, another user could have planted it."""
    trusted = not os.stat(root).st_mode & stat.S_ISVTX or native.is_mine(path)
    return trusted and os.path.realpath(path).startswith(os.path.join(root, ""))


class Spills(Struct, frozen=True):
    """How one agent names its spill files.

    A transcript can name any path, and the home may have moved. So only the end of the path
    is taken from it, and is looked for among the store's own files.
    """

    preview: str  # a pattern that fits a preview, with the end of the path as its one group
    folder: str  # a glob, below a root, for the folders where such an end starts

    def _find(self, end: str, session: Session, roots: Sequence[str]) -> str | None:
        end = os.path.join(*re.split(r"[/\\]+", end))
        for file in session.files:
            if file.kind == "spill" and file.path.endswith(os.sep + end):
                return file.path
        for root in map(os.path.realpath, roots):  # a fork uses its parent's
            for path in glob.iglob(os.path.join(glob.escape(root), self.folder, end)):
                if os.path.isfile(path) and not is_link(path) and _lies_in(root, path):
                    return path
        return None

    def inlined(
        self, entries: Iterable[Entry], session: Session, roots: Sequence[str]
    ) -> Iterator[Entry]:
        """A result whose file is gone keeps its preview."""
        preview = re.compile(self.preview, re.S)
        for entry in entries:
            named = entry.kind == "tool-result" and preview.search(entry.text)
            if named and (path := self._find(named[1], session, roots)):
                with opened(path) as data, io.TextIOWrapper(data, "utf-8", "replace", "") as file:
                    yield from in_pieces(entry, iter(partial(file.read, PIECE), ""))
            else:
                yield entry
