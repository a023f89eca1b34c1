"""The rows layer, on a made-up program that has every feature of the real ones."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessionctl.model import Session
from sessionctl.model.errors import SessionctlError
from sessionctl.stores.rows.copying import copy_rows
from sessionctl.stores.rows.guard import RowGuard
from sessionctl.stores.rows.layout import Database, Layout, Shared, Table
from sessionctl.stores.rows.restoring import restore_rows
from sessionctl.stores.rows.schema import Schema
from sessionctl.system.database import reading
from tests.support.agent_databases import create, rows, sql

LAYOUT = Layout(
    (
        Table("chat", "id", "title seen", required=True, volatile="seen"),
        Table("turn", "session_id", "blob", serial="id"),
        Table("fact", "turn", "value", parent="turn"),
    ),
    Shared("blob", "hash", "turn.blob", count="uses", columns="bytes"),
    others="secret",
)
SCHEMA = """
CREATE TABLE chat (id TEXT PRIMARY KEY, title, seen);
CREATE TABLE turn (id INTEGER PRIMARY KEY, session_id TEXT, blob TEXT);
CREATE TABLE fact (turn INTEGER, value, PRIMARY KEY (turn, value)) WITHOUT ROWID;
CREATE TABLE blob (hash TEXT PRIMARY KEY, uses INTEGER, bytes);
CREATE TABLE secret (value);
INSERT INTO chat VALUES ('a', 'first', 1), ('b', 'second', 1);
INSERT INTO turn VALUES (1, 'b', 'both'), (2, 'a', 'both'), (3, 'a', 'own');
INSERT INTO fact VALUES (1, 'of b'), (3, 'of a');
INSERT INTO blob VALUES ('both', 2, x'00'), ('own', 1, x'01');
INSERT INTO secret VALUES ('hush');
"""


class Program:
    def __init__(self, folder):
        self.path, self.copy = create(folder / "live/chats.db", SCHEMA), folder / "chats.db"
        self.database = Database(str(self.path), LAYOUT, "chats.db")

    def pack(self):
        self.copy.unlink(missing_ok=True)
        return copy_rows([self.database], ["a"], str(self.copy.parent))

    def drop(self, fingerprint=None):
        guard, session = RowGuard([self.database]), Session("test", "a", "a", 0, row_bytes=1)
        with guard.transaction():
            if not (why := guard.objection(session, fingerprint)):
                guard.drop_rows(session)
        guard.finish([], bool)
        return why and why.code

    def archive(self):
        assert self.drop(self.pack()) is None

    def restore(self, dry_run=False):
        restore_rows([(self.database, str(self.copy))], ["a"], dry_run=dry_run)


@pytest.fixture
def program(home):
    return Program(home)


def test_only_the_sessions_rows_go_and_they_come_back(program):
    before = rows(program.path)
    program.archive()
    assert rows(program.path) == {
        ("chat", "b", "second", 1),
        ("turn", 1, "b", "both"),
        ("fact", 1, "of b"),
        ("blob", "both", 1, b"\0"),
        ("secret", "hush"),
    }
    assert b"hush" not in program.copy.read_bytes()
    program.restore()
    assert rows(program.path) == before


@settings(max_examples=15)
@given(st.none() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.binary(), st.booleans())
def test_any_value_keeps_its_bytes_and_its_class(tmp_path_factory, value, as_text):
    program = Program(tmp_path_factory.mktemp("values"))
    sql(program.path, f"UPDATE chat SET title = {'CAST(? AS TEXT)' if as_text else '?'}", value)
    exactly = "SELECT typeof(title), iif(typeof(title) = 'text', hex(title), title) FROM chat"
    before = sql(program.path, exactly)
    program.archive()
    program.restore()
    assert sql(program.path, exactly) == before


def test_equal_rows_give_equal_bytes(program):
    first = program.pack(), program.copy.read_bytes()
    program.drop()
    program.restore()
    sql(program.path, "DELETE FROM chat WHERE id = 'b'; UPDATE blob SET uses = 7; VACUUM")
    assert (program.pack(), program.copy.read_bytes()) == first


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ("UPDATE chat SET title = 'other'", "changed"),
        ("UPDATE chat SET title = CAST(title AS BLOB)", "changed"),
        ("INSERT INTO fact VALUES (2, 'new')", "changed"),
        ("UPDATE chat SET seen = 2", None),
        ("UPDATE chat SET title = 'other' WHERE id = 'b'", None),
    ],
)
def test_rows_go_only_if_they_are_those_that_were_copied(program, change, objection):
    fingerprint = program.pack()
    sql(program.path, change)
    assert program.drop(fingerprint) == objection


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ("CREATE TABLE prices (cents); CREATE INDEX i ON chat (title)", None),
        ("ALTER TABLE chat ADD mood DEFAULT calm", None),
        ("ALTER TABLE chat ADD mood DEFAULT 0; UPDATE chat SET mood = id = 'b'", None),
        ("ALTER TABLE chat ADD mood DEFAULT 0; UPDATE chat SET mood = id = 'a'", "unknown-data"),
        ("ALTER TABLE fact ADD more; UPDATE fact SET more = 1 WHERE turn = 1", None),
        ("ALTER TABLE fact ADD more; UPDATE fact SET more = 1 WHERE turn = 3", "unknown-data"),
        ("CREATE TABLE `a b` (session_id); INSERT INTO `a b` VALUES ('b')", None),
        ("CREATE TABLE `a b` (session_id); INSERT INTO `a b` VALUES ('a')", "unknown-data"),
        ("CREATE TABLE note (about REFERENCES Chat (id))", "database-schema"),
        ("CREATE TRIGGER t DELETE ON chat BEGIN DELETE FROM secret; END", "database-schema"),
        ("ALTER TABLE turn RENAME session_id TO chat_id", "database-schema"),
        ("DROP TABLE chat", "database-schema"),
    ],
)
def test_a_newer_schema_holds_only_what_it_touches(program, change, objection):
    sql(program.path, change)
    assert program.drop() == objection


def test_unknown_data_is_found_for_all_sessions_at_once(program):
    sql(program.path, "ALTER TABLE fact ADD more; UPDATE fact SET more = 1 WHERE turn = 1")
    with reading(str(program.path)) as db:
        assert Schema(db, LAYOUT).unknown_data().keys() == {"b"}


@pytest.mark.parametrize(
    "pointer",
    [
        "CREATE TABLE saved (text REFERENCES blob (hash)); INSERT INTO saved VALUES ('own')",
        "CREATE TABLE saved (text); UPDATE blob SET uses = 2 WHERE hash = 'own'",
    ],
)
def test_a_shared_row_stays_for_an_unknown_pointer(program, pointer):
    sql(program.path, pointer)
    program.drop()
    assert sql(program.path, "SELECT uses FROM blob WHERE hash = 'own'") == [(1,)]


def test_a_count_that_is_too_low_loses_no_shared_row(program):
    sql(program.path, "UPDATE blob SET uses = 1")
    program.drop()
    assert sql(program.path, "SELECT hash, uses FROM blob") == [("both", 1)]


def test_rows_move_aside_when_their_numbers_are_taken(program):
    program.archive()
    sql(program.path, "INSERT INTO turn VALUES (3, 'c', NULL); INSERT INTO fact VALUES (3, 'of c')")
    program.restore()
    program.restore()
    joined = sql(program.path, "SELECT session_id, value FROM turn JOIN fact ON turn = id")
    assert sorted(joined) == [("a", "of a"), ("b", "of b"), ("c", "of c")]


def test_restoring_again_or_in_a_dry_run_changes_nothing(program):
    before = rows(program.path)
    program.archive()
    away = rows(program.path)
    program.restore(dry_run=True)
    assert rows(program.path) == away
    program.restore()
    program.restore()
    assert rows(program.path) == before


def test_a_column_added_meanwhile_takes_its_default(program):
    program.archive()
    sql(program.path, "ALTER TABLE chat ADD mood NOT NULL DEFAULT 'calm'")
    program.restore()
    assert ("chat", "a", "first", 1, "calm") in rows(program.path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("INSERT INTO chat VALUES ('a', 'another', 1)", "other rows"),
        ("ALTER TABLE chat DROP title", "no column chat.title"),
        ("DROP TABLE fact", "no column fact"),
        ("UPDATE chat SET title = 'first'; CREATE UNIQUE INDEX i ON chat (title)", "UNIQUE"),
        ("CREATE TRIGGER t INSERT ON chat BEGIN DELETE FROM secret; END", "unknown trigger"),
    ],
)
def test_a_restore_that_does_not_fit_changes_nothing(program, change, cause):
    program.archive()
    sql(program.path, change)
    before = rows(program.path)
    with pytest.raises(SessionctlError, match=cause):
        program.restore()
    assert rows(program.path) == before


def test_a_copy_brings_nothing_but_the_sessions_own_rows(program):
    before = rows(program.path)
    program.archive()
    sql(
        program.copy,
        """INSERT INTO chat VALUES ('c', 'planted', 1); INSERT INTO fact VALUES (1, 'planted');
        INSERT INTO blob VALUES ('planted', 1, 1); UPDATE blob SET bytes = 2 WHERE hash = 'both';
        CREATE TABLE secret (value); INSERT INTO secret VALUES ('planted')""",
    )
    program.restore()
    assert rows(program.path) == before


def test_a_copy_with_a_view_is_refused(program):
    program.archive()
    sql(program.copy, "DROP TABLE fact; CREATE VIEW fact AS SELECT 3 AS turn, 1 AS value")
    with pytest.raises(SessionctlError, match="plain tables"):
        program.restore()


def test_a_copy_that_is_no_database_is_refused(program):
    program.copy.write_bytes(b"junk" * 2000)
    with pytest.raises(SessionctlError, match="not a database"):
        program.restore()


def test_a_schema_that_changes_between_two_transactions_is_noticed(program):
    guard, session = RowGuard([program.database]), Session("test", "a", "a", 0, row_bytes=1)
    with guard.transaction():
        assert guard.objection(session, None) is None
    sql(program.path, "CREATE TRIGGER t DELETE ON chat BEGIN DELETE FROM secret; END")
    with guard.transaction():
        assert guard.objection(session, None).code == "database-schema"
    guard.finish([], bool)


def test_no_row_is_put_under_a_parent_that_is_there_already(program):
    program.pack()
    sql(program.path, "DELETE FROM fact WHERE turn = 3; UPDATE turn SET id = 9 WHERE id = 3")
    with pytest.raises(SessionctlError, match="other rows"):
        program.restore()


def test_a_restore_replaces_no_row_even_where_its_table_would(program):
    program.archive()
    sql(
        program.path,
        """DROP TABLE chat; CREATE TABLE chat (id, title UNIQUE ON CONFLICT REPLACE, seen);
        INSERT INTO chat VALUES ('b', 'first', 1)""",
    )
    with pytest.raises(SessionctlError, match="UNIQUE"):
        program.restore()


def test_a_restore_makes_no_database(program):
    program.archive()
    program.path.unlink()
    with pytest.raises(SessionctlError, match="start its program"):
        program.restore()
    assert not program.path.exists()
