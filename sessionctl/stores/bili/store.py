"""The proxy's side of the Store protocol. Each job is imported when it is first asked for."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sessionctl.errors import SessionctlError
from sessionctl.model import (
    Belongings,
    Compaction,
    Entry,
    Inventory,
    Keep,
    Policy,
    Progress,
    Root,
    Session,
    Survey,
    Threat,
    no_progress,
)
from sessionctl.stores.bili import codec, names, roots
from sessionctl.stores.protocol import Keeper, RefStore, RefText

if TYPE_CHECKING:
    from sessionctl.stores.bili.reader import Reader
    from sessionctl.stores.bili.scan import Scan


class BiliStore:
    name = roots.NAME
    title = "billion-context"
    variables: Sequence[str] = (*roots.PATH_VARIABLES, roots.BACKEND_VARIABLE)
    restore_note = (
        "Restore a billion-context session before you resume it, or the proxy starts it afresh."
    )
    reads_ancestors = False
    _scan: "Scan"

    def __init__(self) -> None:
        self._roots = roots.locate()
        self._key = codec.read_key()
        self.roots: Sequence[Root] = self._roots.all
        self.refs: RefStore | None = self

    def scan(self, policy: Policy | None, progress: Progress) -> Inventory:
        from sessionctl.stores.bili.scan import Scan

        self._scan = Scan(self._roots, self._key, policy)
        return self._scan.run(progress)

    def key_of(self, session_id: str) -> str:
        return names.key_of(session_id)

    def find(self, session_id: str) -> Session | None:
        from sessionctl.stores.bili import lookup

        return lookup.find(self._roots, session_id)

    def survey(self, inventory: Inventory, verify: bool, progress: Progress) -> Survey:
        from sessionctl.stores.bili import census, findings

        database = census.database(self._scan)
        files = census.files_by_root(self._roots, self._scan.problems)
        found = list(findings.check_all(self._scan, files, database))
        if verify:
            from sessionctl.stores.bili.verify import check_hashes

            found += check_hashes(self._scan, inventory, progress)
        return Survey(files, found, database)

    def forecast(self, sessions: Sequence[Session], policy: Policy) -> Compaction | None:
        from sessionctl.stores.bili import keeper

        return keeper.forecast(self._scan, sessions, policy)

    def keeper(self, sessions: Sequence[Session], policy: Policy) -> Keeper:
        from sessionctl.stores.bili.keeper import BiliKeeper

        return BiliKeeper(self._scan, sessions, policy)

    def _reading(self, session: Session) -> AbstractContextManager["Reader"]:
        from sessionctl.stores.bili.reader import reading

        return reading(session, self._roots.database, self._key)

    def details(self, session: Session) -> Mapping[str, Any]:
        details: dict[str, Any] = {"compressed": session.compressed, "tokens": int(session.tokens)}
        if session.row_bytes is not None and self._scan.index:
            exclusive = self._scan.ledger.exclusive({session.id})
            details |= {"exclusiveBytes": exclusive, "sharedBytes": session.row_bytes - exclusive}
        try:
            with self._reading(session) as reader:
                stored = reader.stored_refs()
                plain = filter(names.REF.fullmatch, reader.message_refs() - stored)
                return details | {"storedRefs": sorted(stored), "messageRefs": sorted(plain)}
        except SessionctlError as error:
            return details | {"refsError": str(error)}

    def conversation(self, session: Session, needed: Sequence[Session]) -> Iterator[Entry]:
        with self._reading(session) as reader:
            yield from reader.conversation()

    def text(self, session: Session, ref: str) -> RefText:
        with self._reading(session) as reader:
            return reader.ref_text(names.normal_ref(ref))

    def export(self, session: Session, ref: str, data: bytes) -> str:
        from sessionctl.stores.bili import exports

        def ids() -> Mapping[str, str | None]:
            self.scan(None, no_progress)
            return self._scan.ids()

        return exports.write(self._roots.state.path, session, names.normal_ref(ref), data, ids)

    def archive_refusal(self, session: Session) -> Keep | None:
        from sessionctl.system.shell import quote

        if session.row_bytes is not None:
            command = f"bili sessions archive {quote(session.id)}"
            return Keep("database", f"it has rows in index.db; use the proxy's own: {command}")
        if session.problem and session.problem.code in ("place", "inaccessible"):
            return Keep("unreadable", str(session.problem))
        return None

    def belongings(
        self, inventory: Inventory, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, Belongings]:
        found = {session.key: Belongings(confidential=bool(self._key)) for session in sessions}
        for extra in inventory.extras:
            if extra.owner in found and extra.claimed_by == (extra.owner,):
                before = found[extra.owner]
                folders = {*before.folders, extra.folder or ""} & inventory.folders.keys()
                found[extra.owner] = replace(
                    before, files=(*before.files, extra.file), folders=tuple(folders)
                )
        return found

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        from sessionctl.stores.bili import retrieve

        top, _, below = relative.partition("/")
        if root == "state" and top == "retrieve":
            if folder:
                return retrieve.is_session_folder(below)
            parent, _, name = below.rpartition("/")
            return retrieve.kind_of(parent, name) in ("export", "image-spill")
        is_part = names.classify(os.path.basename(relative))[0] in ("record", "companion")
        return root in ("sessions", "cold") and not folder and is_part and "/" not in below

    def threat(self, session: Session, kind: str, policy: Policy) -> Threat | None:
        collectable = not session.compressed and session.tokens <= policy.max_tokens
        if collectable or kind == "image-spill":
            return Threat("sessionctl gc", policy.max_age)
        return None
