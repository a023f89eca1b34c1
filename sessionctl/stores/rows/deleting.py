"""Deleting a session's rows, inside a Writer's transaction."""

from collections import Counter
from collections.abc import Mapping

from sessionctl.stores.rows.schema import IN_IDS, Schema, bound
from sessionctl.system.database import quoted


def delete(schema: Schema, ids: list[str]) -> Counter[str]:
    """Returns how many pointers to each counted row went. `release` them before the commit."""
    released: Counter[str] = Counter()
    if schema.shared and schema.shared.count:
        released.update(key for (key,) in schema.db.execute(schema.pointed_at(), bound(ids)))
    for table in reversed(schema.tables):
        schema.db.execute(f"DELETE {schema.rows_of(table)}", bound(ids))
    return released


def release(schema: Schema, released: Mapping[str, int]) -> None:
    """Set the counts from the pointers that are left, and delete the rows that have none.

    Without indexes this reads every table that has pointers, so let sessions share one call.
    """
    if not released or not schema.shared or not schema.shared.count:
        return
    db, keys = schema.db, bound(list(released))
    name, key, count = schema.name(schema.shared.name), schema.shared.key, schema.shared.count
    left: Counter[str] = Counter()
    for table, column in schema.pointers:
        pointers = f"{quoted(column)}, count(*) FROM {schema.name(table)} WHERE {quoted(column)}"
        left.update(dict(db.execute(f"SELECT {pointers} {IN_IDS} GROUP BY 1", keys)))
    if schema.additions:  # one of them may hold pointers too, which only the stored count knows
        stored = f"SELECT {key}, CAST({count} AS INT) FROM {name} WHERE {key} {IN_IDS}"
        left |= Counter({k: (uses or 0) - released[k] for k, uses in db.execute(stored, keys)})
    db.executemany(f"UPDATE {name} SET {count} = ?2 WHERE {key} = ?1", left.items())
    unused = [each for each in released if not left[each]]
    db.execute(f"DELETE FROM {name} WHERE {key} {IN_IDS}", bound(unused))
