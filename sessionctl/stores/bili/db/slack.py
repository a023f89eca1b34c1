"""Space in index.db that no session uses: blobs that nothing refers to, and free pages."""

import errno
from collections.abc import Callable

from sessionctl.stores.bili.db import worth_a_rewrite
from sessionctl.stores.rows import deleting
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import database
from sessionctl.system.database_writer import Writer

_STEP_BYTES = 8 << 20
_BYTES_PER_BLOB = 4096  # what even the smallest costs to remove


def _miscounted(schema: Schema) -> list[tuple[str, int]]:
    """Hash and size. This takes no write lock, so each is counted again before it is touched."""
    pointers = " UNION ALL ".join(
        f"SELECT {database.quoted(column)} AS key FROM {schema.name(table)}"
        for table, column in schema.pointers
    )
    query = f"""
        SELECT hash, ifnull(CAST(byte_len AS INT), 0) FROM content
        LEFT JOIN (SELECT key, count(*) AS uses FROM ({pointers}) GROUP BY key) ON key = hash
        WHERE typeof(hash) = 'text' AND (uses IS NULL OR uses IS NOT refcount)"""
    return list(database.select(schema.db, query))


def repair_blobs(writer: Writer, schema: Callable[[], Schema], stopped: Callable[[], bool]) -> None:
    """Set each count from the real references, and drop the blobs that have none.

    Not beside a table or column that we do not know, which may refer to any of them.
    """

    def understood() -> bool:
        now = schema()
        return bool(now.pointers and not now.additions and not now.obstacles)

    def step() -> bool:
        chosen, load = {}, 0
        while pending and load < _STEP_BYTES:
            key, size = pending.pop()
            chosen[key], load = 0, load + size + _BYTES_PER_BLOB
        if not understood():
            return False
        deleting.release(schema(), chosen)
        return bool(pending)

    if pending := _miscounted(schema()) if understood() else []:
        writer.in_turns(step, stopped)


def vacuum(
    writer: Writer, has_company: Callable[[], bool], stopped: Callable[[], bool], *, tidying: bool
) -> None:
    """A full vacuum is one long write lock, so it gives way as soon as a proxy appears.

    When `tidying`, nobody asked for one in particular, and going without is no failure.
    """
    space = database.space(writer.db)
    if tidying and not worth_a_rewrite(space.used, space.free):
        return
    try:
        if not has_company():
            writer.vacuum(lambda: stopped() or has_company())
    except OSError as error:
        if not tidying or error.errno != errno.ENOSPC:
            raise
    if not tidying and not stopped() and database.space(writer.db).free and has_company():
        cause = "a full vacuum would shut the proxy out; stop it, then: sessionctl gc --vacuum"
        raise OSError(errno.EBUSY, cause, writer.path)
