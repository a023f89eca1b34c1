"""One scan of the proxy's storage, and what can be asked of it afterwards."""

from collections.abc import Mapping, Sequence
from typing import Any

from sessionctl.model import Compaction, LooseFile, Policy, Progress, RelatedFiles, Session, Survey
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.bili import findings, guard, names, traces, usage
from sessionctl.stores.bili.db import layout
from sessionctl.stores.bili.reader import reading
from sessionctl.stores.bili.roots import Roots
from sessionctl.stores.bili.scan import Scan
from sessionctl.stores.bili.verify import check_hashes
from sessionctl.stores.optional import Trace
from sessionctl.stores.rows import copying


class BiliSnapshot:
    def __init__(
        self, roots: Roots, key: bytes | None, policy: Policy | None, progress: Progress
    ) -> None:
        self._scan = Scan(roots, key, policy)
        self.inventory = self._scan.run(progress)

    def ids(self) -> Mapping[str, str | None]:
        """Every session's key, with its id where something readable gives that."""
        return self._scan.ids()

    def survey(self, verify: bool, progress: Progress) -> Survey:
        database = usage.database(self._scan)
        files = usage.files_by_root(self._scan.roots, self._scan.problems)
        found = list(findings.check_all(self._scan, files, database))
        if verify:
            found += check_hashes(self._scan, self.inventory, progress)
        return Survey(files, found, database)

    def forecast(
        self, sessions: Sequence[Session], policy: Policy, *, collecting: bool
    ) -> Sequence[Compaction]:
        return guard.forecast(self._scan, sessions, policy, collecting)

    def guard(self, sessions: Sequence[Session], *, collecting: bool) -> guard.BiliGuard:
        return guard.BiliGuard(self._scan, sessions, collecting)

    def copy_rows(self, session: Session, folder: str) -> str:
        if session.row_bytes is None:
            return ""
        return copying.copy_rows([layout.at(self._scan.roots.database)], [session.id], folder)

    def traces(self, sessions: Sequence[Session]) -> Sequence[Trace]:
        return traces.find(self._scan, self.inventory, sessions)

    def details(self, session: Session) -> Mapping[str, Any]:
        details: dict[str, Any] = {"compressed": session.compressed, "tokens": int(session.tokens)}
        if session.row_bytes is not None and self._scan.index and not session.archive:
            exclusive = self._scan.index.ledger.exclusive({session.id})
            details |= {"exclusiveBytes": exclusive, "sharedBytes": session.row_bytes - exclusive}
        try:
            with reading(session, self._scan.roots.database, self._scan.key) as reader:
                stored = reader.stored_refs()
                plain = filter(names.REF.fullmatch, reader.message_refs() - stored)
                return details | {"storedRefs": sorted(stored), "messageRefs": sorted(plain)}
        except SessionctlError as error:
            return details | {"refsError": str(error)}

    def related_files(
        self, sessions: Sequence[Session], progress: Progress
    ) -> Mapping[str, RelatedFiles]:
        """A file that another session may own as well is copied, and stays until both have gone."""
        claimed: dict[str, list[LooseFile]] = {session.key: [] for session in sessions}
        for loose in self.inventory.loose_files:
            for key in claimed.keys() & loose.claimed_by:
                claimed[key].append(loose)
        return {
            key: RelatedFiles(
                files=tuple(loose.file for loose in files),
                folders=tuple(self.inventory.folders.keys() & {f.folder or "" for f in files}),
                shared_with={
                    loose.file.path: frozenset(loose.claimed_by)
                    for loose in files
                    if len(loose.claimed_by) > 1
                },
                confidential=bool(self._scan.key),
            )
            for key, files in claimed.items()
        }
