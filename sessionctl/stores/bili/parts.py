"""The copies of one session, and the facts that they add up to."""

from msgspec import Struct

from sessionctl.model import File, Problem, Reason, Session
from sessionctl.stores.bili import records
from sessionctl.stores.bili.content import StoreFacts
from sessionctl.stores.bili.db.rows import RowFacts
from sessionctl.stores.bili.records import RecordFacts
from sessionctl.stores.bili.roots import NAME


class Parts(Struct, gc=False):
    """Everything found so far under one session key."""

    copies: tuple[tuple[File, RecordFacts], ...] = ()
    damaged: tuple[File, ...] = ()
    companions: tuple[File, ...] = ()
    stores: tuple[StoreFacts, ...] = ()  # inline and in companions
    parents: tuple[str, ...] = ()  # keys
    row: "RowFacts | None" = None
    row_bytes: int | None = None
    row_store: StoreFacts | None = None
    store_unknown: bool = False
    unknown_data: Reason | None = None
    problem: Problem | None = None

    @property
    def id(self) -> str | None:
        return self.row.id if self.row else self.copies[0][1].id if self.copies else None

    @property
    def stored_results(self) -> bool:
        """A companion that has not been read is taken to hold some."""
        if len(self.companions) > len(self.stores) or (self.row and self.row.stored_results):
            return True
        return any(store and store.refs for store in (*self.stores, self.row_store))

    def _unarchivable(self) -> Reason | None:
        if self.problem and self.problem.code in ("place", "inaccessible", "row"):
            return Reason("unreadable", str(self.problem))
        # Its text is not in its rows, or those do not tell when it was last used.
        if self.row and (self.row.archived or self.row.egress):
            return self.row.exempt
        return self.unknown_data

    def session(self, key: str, held: Reason | None) -> Session:
        copies = records.winner_last(self.copies) if len(self.copies) > 1 else self.copies
        files: tuple[File, ...] = ()
        views: list[RecordFacts | RowFacts] = []
        for file, facts in copies:
            files += (file,)
            views.append(facts)
        files += self.damaged + self.companions
        if row := self.row:
            views.append(row)
        last = max([file.mtime_ns for file in files]) / 1e9 if files else 0.0
        title = label = None
        exempt = self.unknown_data
        tokens, compressed, fork, empty = 0.0, False, False, bool(views)
        for view in views:
            last, tokens = max(last, view.saved_at), max(tokens, view.tokens)
            title, label = view.title or title, view.label or label
            compressed, fork = compressed or view.compressed, fork or view.fork
            exempt, empty = view.exempt or exempt, empty and view.empty
        stored_results = bool(self.companions or self.stores or row) and self.stored_results
        # The row's store mirrors the companions, so the two are not added up.
        stored = sum([store.tokens for store in self.stores]) if self.stores else 0
        return Session(
            NAME,
            views[-1].id if views else key,
            key,
            last,
            files,
            title=title,
            label=label,
            row_bytes=self.row_bytes,
            tokens=tokens + max(stored, self.row_store.tokens if self.row_store else 0),
            compressed=compressed,
            fork=fork,
            orphan=not views and not self.damaged,
            empty=empty and not (compressed or fork or exempt or stored_results or self.problem),
            stored_results=stored_results,
            needs=self.parents,
            in_use=(row and row.pinned) or held,
            problem=self.problem,
            exempt=exempt,
            unarchivable=self._unarchivable(),
            archived=bool(row and row.archived),
        )
