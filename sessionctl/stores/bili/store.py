"""The proxy's side of the Store protocol.

gc reads no conversation and the export of a ref scans nothing, so each imports only its own half.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from sessionctl.model import Entry, Policy, Progress, Retention, Root, Session, no_progress
from sessionctl.stores.bili import codec, exports, lookup, names, retrieve, roots
from sessionctl.stores.bili.db import archived
from sessionctl.stores.bili.reader import reading
from sessionctl.stores.bili.snapshot import BiliSnapshot
from sessionctl.stores.optional import RefText


class BiliStore:
    name = title = roots.NAME
    variables: Sequence[str] = (*roots.PATH_VARIABLES, roots.BACKEND_VARIABLE)
    starts_afresh = True

    def __init__(self, home: str | None = None) -> None:
        self._roots, self._key = roots.locate(home), codec.read_key()
        self.roots: Sequence[Root] = self._roots.all
        self.home = self._roots.sessions.path

    def scan(self, policy: Policy | None, progress: Progress) -> "BiliSnapshot":
        return BiliSnapshot(self._roots, self._key, policy, progress)

    def gc_settings(self) -> Mapping[str, tuple[str, object]]:
        path, config = roots.read_config()
        age, tokens = roots.gc_settings(path, config)
        return {
            "older_than": (f"sessions.gc.maxAgeDays in {path}", age),
            "max_tokens": (f"sessions.gc.maxTokens in {path}", tokens),
        }

    def is_confidential(self, session: Session) -> bool:
        """Without the key, nothing that is encrypted can be read in the first place."""
        return self._key is not None

    def key_of(self, session_id: str) -> str:
        return names.key_of(session_id)

    def find(self, session_id: str) -> Session | None:
        return lookup.find(self._roots, session_id)

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        with reading(session, self._roots.database, self._key) as reader:
            yield from reader.conversation()

    def text(self, session: Session, ref: str) -> RefText:
        with reading(session, self._roots.database, self._key) as reader:
            return reader.ref_text(names.normal_ref(ref))

    def export(self, session: Session, ref: str, data: bytes) -> str:
        def ids() -> Mapping[str, str | None]:
            return self.scan(None, no_progress).ids()

        return exports.write(self._roots.state.path, session, names.normal_ref(ref), data, ids)

    def restore_rows(self, session: Session, *, dry_run: bool) -> Sequence[str]:
        archived.restore(self._roots, session, dry_run=dry_run)
        return ()

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        top, _, below = relative.partition("/")
        if root == "state" and top == "retrieve":
            if folder:
                return retrieve.is_session_folder(below)
            parent, _, name = below.rpartition("/")
            return retrieve.kind_of(parent, name) in ("export", "image-spill")
        is_part = names.classify(os.path.basename(relative))[0] in ("record", "companion")
        return root in ("sessions", "cold") and not folder and is_part and "/" not in below

    def retention(self, session: Session, kind: str, policy: Policy) -> Retention | None:
        stays = session.compressed or session.fork or session.tokens > policy.max_tokens
        return None if stays else Retention("sessionctl gc", policy.max_age)
