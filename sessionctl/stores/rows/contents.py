"""What one read-only pass over a database finds."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sessionctl.stores.rows.layout import Database, Table
from sessionctl.stores.rows.schema import Schema
from sessionctl.system import database
from sessionctl.system.database import quoted

_MOST_OVERHEAD = 1.5  # beyond this, the pages hold something other than sessions


def _sizes(schema: Schema, table: Table) -> dict[str, int]:
    """In stored order, with no sorting, and no long value read: it suits a full, slow disk."""
    lengths = [f"ifnull(octet_length({quoted(c)}), 0)" for c in schema.columns[table.name]]
    query = f"SELECT {quoted(table.owner)}, {' + '.join(lengths)} FROM {schema.name(table.name)}"
    sizes: dict[str, int] = defaultdict(int)
    for owner, size in database.select(schema.db, query):
        sizes[owner] += size
    return dict(sizes)


class Contents:
    def __init__(self, source: Database, schema: Schema) -> None:
        self.database, self.obstacles = source, schema.obstacles
        self.space = database.space(schema.db)
        self.file_size, self.wal_size = database.size_on_disk(source.path)
        #: Why a session's rows must stay, by id.
        self.keeps = schema.unknown_data()
        #: The bytes of each id's values, by table and in all.
        self.by_table = {t.name: _sizes(schema, t) for t in schema.tables if not t.parent}
        self.sizes: Counter[str] = sum(map(Counter, self.by_table.values()), Counter())
        trees = schema.db.execute("SELECT count(*) FROM sqlite_schema WHERE rootpage").get
        #: Bytes in use, less what the tables and indexes would take if they were empty.
        self.filled: int = max(self.space.used - trees * schema.db.pragma("page_size"), 0)
        self._overhead = min(max(self.filled / (self.sizes.total() or 1), 1), _MOST_OVERHEAD)

    def size_of(self, ids: Iterable[str]) -> int:
        return sum(self.sizes[each] for each in ids)

    def in_pages(self, size: int) -> int:
        """An estimate of what values of this size take, with their indexes and slack."""
        return min(int(size * self._overhead), self.space.used)
