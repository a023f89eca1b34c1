"""How a store says which rows are a session's. Lists of names are separated by spaces."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from sessionctl.model import Reason


class Table(Struct, frozen=True):
    """A table whose rows each belong to one session."""

    name: str
    owner: str  # the column with the session's id, or with the `serial` of a row of `parent`
    columns: str | None = None  # the others that we know; None if any may come and go
    relied_on: str = ""  # further columns, without which the database must not be written
    required: bool = False  # nor without this table
    volatile: str = ""  # columns that its program changes without the session changing
    serial: str | None = None  # a row number, which may be another once the row is put back
    parent: str | None = None


class Shared(Struct, frozen=True):
    """A table whose rows sessions point at. A copy takes them along."""

    name: str
    key: str
    pointers: str  # each as table.column
    count: str | None = None  # the column that counts pointers. Without one, no row ever goes
    columns: str | None = None
    packed_as: Mapping[str, str] = {}  # column -> SQL, for values that are no part of a session


class Layout(Struct, frozen=True):
    tables: Sequence[Table]  # parents first
    shared: Shared | None = None
    others: str = ""  # tables that we know and leave alone
    keeping: Mapping[str, Reason] = {}  # tables in which a row keeps its session where it is
    session_columns: str = "session_id"  # what gives an unknown table away as holding sessions
    foreign_keys: str = ""  # the known ones to or from `tables`, as table.column
    triggers: str = ""  # those known to do no harm


class Database(Struct, frozen=True):
    path: str
    layout: Layout
    name: str  # of its rows' file in an archive
