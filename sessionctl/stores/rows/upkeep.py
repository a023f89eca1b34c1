"""Keeping an agent's database small: rows that nothing needs, free pages, and the WAL."""

import errno
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from msgspec import Struct

from sessionctl.model import Compaction, Finding, Policy
from sessionctl.model.units import size_text
from sessionctl.stores.rows.contents import Contents
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import database, database_users
from sessionctl.system.database_writer import Writer
from sessionctl.system.files import volume_of

_LARGE_WAL = 5_000_000  # SQLite starts it afresh at about 4 MB, unless something is in the way
_WORTH_A_REWRITE = 0.1  # of the file
_WORTH_MENTIONING = 10_000_000
# Agents wait 5 s for a lock and then fail a prompt. This much takes a fraction of that.
_QUICK_REWRITE = 30_000_000
_QUICK_MOVE = 200_000_000
_ROWS_A_STEP = 50


def too_slow_to_move(path: str, size: int) -> str | None:
    """Why this many bytes of rows cannot go or come in one transaction. Have no connection open."""
    if size <= _QUICK_MOVE or (pid := database_users.attached(path)) is None:
        return None
    who = database_users.described(pid)
    return f"{who} is using {path}, and would wait too long for {size_text(size)} of rows; close it"


class Surplus(Struct, frozen=True):
    """Rows that gc may drop. The condition is tested again as they go."""

    table: str
    condition: str
    cases: Mapping[str, Mapping[str, Any]]  # its bindings, by a name such as a session's id
    sizes: Mapping[str, int]  # bytes in pages, by the same names


class Upkeep:
    """What one run does to one database, besides dropping sessions."""

    def __init__(self, contents: Contents, policy: Policy | None, surplus: Surplus | None) -> None:
        self.contents, self.database = contents, contents.database
        self._path, self._space = contents.database.path, contents.space
        self._vacuum = bool(policy and policy.vacuum and not contents.obstacles)
        self._tidying = bool(policy and policy.tidying)
        self.surplus = surplus if surplus and surplus.cases else None
        self._asked_to_shrink = bool(policy and (policy.logs or policy.vacuum))
        self._large_wal = contents.wal_size >= _LARGE_WAL
        self._shrinks = contents.space.incremental and not contents.obstacles

    @property
    def is_due(self) -> bool:
        """Whether gc has anything to do short of a rewrite."""
        loose = self._asked_to_shrink and self._shrinks and self._space.free
        return bool(self.surplus or self._large_wal or loose)

    def _wants_rewrite(self, used: int, free: int, collecting: bool) -> bool:
        if not self._vacuum or self._space.incremental or not free:
            return False
        return free >= (used + free) * _WORTH_A_REWRITE if self._tidying else collecting

    def _who_would_wait(self, used: int) -> int | None:
        quick = used <= _QUICK_REWRITE and not self._tidying
        return None if quick else database_users.attached(self._path)

    def forecast(self, ids: Collection[str], collecting: bool) -> Compaction | None:
        """For a run that also drops the rows of these ids. None if it would write nothing."""
        contents, surplus = self.contents, self.surplus.sizes if self.surplus else {}
        inside = contents.in_pages(contents.size_of(ids))
        if collecting:
            inside += sum(size for name, size in surplus.items() if name not in ids)
        elif self._tidying:  # its first step has collected already
            inside -= sum(surplus.get(each, 0) for each in ids)
        counted_already = self._tidying and not collecting
        used, free = self._space.used - inside, self._space.free + inside
        rewrites = (
            self._wants_rewrite(used, free, collecting)
            and self._who_would_wait(used) is None
            and volume_of(self._path)[2] >= 2 * used
        )
        if not (inside or rewrites or (collecting and self.is_due)):
            return None
        shrinks = rewrites or self._shrinks
        if counted_already:
            return Compaction(self._path, inside, inside if shrinks else 0)
        if self._large_wal and database_users.in_transaction(self._path) is not None:
            return Compaction(self._path, inside, 0)
        after = used if shrinks else used + free
        return Compaction(
            self._path, inside, max(contents.file_size + contents.wal_size - after, 0)
        )

    def trim(
        self, writer: Writer, schema: Callable[[], Schema], stopped: Callable[[], bool]
    ) -> None:
        if not (surplus := self.surplus):
            return
        cases = list(surplus.cases.values())
        chosen = f"SELECT rowid FROM {surplus.table} WHERE {surplus.condition} LIMIT {_ROWS_A_STEP}"

        def step() -> bool:
            if schema().obstacles:
                return False
            writer.db.execute(f"DELETE FROM {surplus.table} WHERE rowid IN ({chosen})", cases[-1])
            if writer.db.changes() < _ROWS_A_STEP:
                cases.pop()
            return bool(cases)

        writer.in_turns(step, stopped)

    def rewrite(self, collecting: bool, stopped: Callable[[], bool]) -> Compaction | None:
        """A full vacuum, if one is called for. Have no connection open. Fails with OSError."""
        if not self._vacuum or stopped():
            return None
        with database.reading(self._path) as db:
            space = database.space(db)
        if not self._wants_rewrite(space.used, space.free, collecting):
            return None
        if (pid := self._who_would_wait(space.used)) is not None:
            if self._tidying:
                return None
            who = database_users.described(pid)
            raise OSError(errno.EBUSY, f"not vacuumed: {who} is using it, and would have to wait")
        writer = Writer(self._path)
        try:
            writer.vacuum(stopped)
        except OSError as error:
            if not (self._tidying and error.errno == errno.ENOSPC):
                raise
        finally:
            compaction = writer.close()
        return compaction

    def blocked_wal(self) -> str | None:
        """Who keeps a large WAL from being emptied, in words. Have no connection open."""
        size = database.size_on_disk(self._path)[1]
        pid = database_users.in_transaction(self._path) if size >= _LARGE_WAL else None
        if pid is None:
            return None
        who = database_users.described(pid)
        return f"{who} keeps a transaction open, so its WAL of {size_text(size)} cannot be emptied"

    def findings(self, store: str) -> Iterator[Finding]:
        path, space, collect = self._path, self._space, f"sessionctl gc --store {store}"
        if blocked := self.blocked_wal():
            fix = f"Close that program, then: {collect}"
            yield Finding("wal-blocked", "warning", f"{path}: {blocked}", fix)
        elif self._large_wal:
            message = f"{path} has a WAL of {size_text(self.contents.wal_size)}"
            yield Finding("large-wal", "info", message, collect)
        if obstacles := self.contents.obstacles:
            message = f"{path} is only read, for its schema has changed: {obstacles[0]}"
            yield Finding("database-schema", "warning", message, "Upgrade sessionctl.")
        elif space.free >= max(_WORTH_MENTIONING, space.used * _WORTH_A_REWRITE):
            first = "" if space.incremental else "Close its program, then: "
            message = f"{path} has {size_text(space.free)} of free pages"
            yield Finding("database-free-space", "info", message, f"{first}{collect} --vacuum")
