import json

import pytest
from msgspec.structs import replace

from sessionctl.model import no_progress
from sessionctl.model.errors import SessionctlError
from sessionctl.stores import open_store
from sessionctl.stores.rows import upkeep
from tests.support.agent_databases import (
    SECRET,
    attached,
    drop,
    opencode,
    opencode_database,
    rows,
    sql,
    unpacked,
    week,
)

A, B = "ses_a", "ses_b"
BULK = "x" * 300_000


def scanned(**settings):
    snapshot = open_store("opencode").scan(week(**settings), no_progress)
    return snapshot, {session.id: session for session in snapshot.inventory.sessions}


def collect(**settings):
    snapshot, _ = scanned(**settings)
    return snapshot.guard([], collecting=True).finish([], bool)


def said(session, **options):
    entries = open_store("opencode").conversation(session, scanned()[1].values, **options)
    return [(entry.role, entry.text) for entry in entries]


def with_events(path):
    return {key for (key,) in sql(path, "SELECT aggregate_id FROM event")}


def test_a_session_and_its_sub_agent(home):
    opencode(home, A), opencode(home, B, prompt="Look it up", parent=A)
    parent, helper = scanned()[1].values()
    assert (parent.title, parent.project) == ("Run it", "/code/app")
    assert (parent.needs, helper.helper_of) == ((B,), A)
    assert said(parent) == [
        ("user", "Run it"),
        ("assistant", '{"run":"make"}'),
        ("tool", "all green"),
        ("assistant", "Done."),
    ]
    assert ("parent", "Look it up") in said(parent, subagents=True)


def test_a_session_of_the_newer_api(home):
    path = opencode(home, A)
    sql(path, "DELETE FROM part; DELETE FROM message")
    assert scanned()[1][A].empty
    answer = json.dumps({"content": [{"type": "text", "text": "Hello."}]})
    insert = "INSERT INTO session_message VALUES (?1, 'ses_a', ?1, ?2, 1, 1, ?3)"
    sql(path, insert, "assistant", 2, answer), sql(path, insert, "user", 1, '{"text": "Hi"}')
    insert = "INSERT INTO session_input VALUES (?1, 'ses_a', json_object('text', ?1), 1, ?2, 2)"
    sql(path, insert, "Hi", 1), sql(path, insert, "Queued", None)
    assert said(scanned()[1][A]) == [("user", "Hi"), ("assistant", "Hello."), ("user", "Queued")]


def test_a_damaged_part_is_said_and_hides_no_other(home):
    path = opencode(home, A)
    sql(path, "UPDATE part SET data = '{' WHERE data LIKE '%shell%'")
    assert [role for role, _ in said(scanned()[1][A])] == ["user", "note", "assistant"]


def test_a_copy_reads_the_same_and_holds_no_credential(home):
    path = opencode(home, A)
    before, (snapshot, found) = rows(path), scanned()
    dialogue, (packed, fingerprint) = said(found[A]), unpacked(snapshot, found[A], home / "copy")
    assert drop(snapshot, found[A], fingerprint) is None
    assert {row[0] for row in rows(path)} == {"credential", "project"}
    assert SECRET.encode() not in (home / "copy/opencode.db").read_bytes()
    assert said(packed) == dialogue
    open_store("opencode").restore_rows(packed, dry_run=False)
    assert rows(path) == before


def test_a_restore_on_a_new_machine_brings_the_project(home):
    path = opencode(home, A)
    snapshot, found = scanned()
    packed = replace(unpacked(snapshot, found[A], home / "copy")[0], project="/srv/app")
    for file in path.parent.iterdir():
        file.unlink()
    with pytest.raises(SessionctlError, match="start OpenCode once"):
        open_store("opencode").restore_rows(packed, dry_run=True)
    sql(opencode_database(home), "DELETE FROM project")
    open_store("opencode").restore_rows(packed, dry_run=False)
    assert sql(path, "SELECT directory, path FROM session") == [("/srv/app", "srv/app")]
    assert sql(path, "SELECT id FROM project") == [("global",)]


def test_a_backup_fits_a_session_that_has_lost_its_events_since(home):
    path = opencode(home, A)
    before, (snapshot, found) = rows(path), scanned()
    packed, _ = unpacked(snapshot, found[A], home / "copy")
    collect()
    open_store("opencode").restore_rows(packed, dry_run=False)
    assert rows(path) == before


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ("INSERT INTO session_share VALUES ('ses_a', 'hush')", "shared"),
        ("UPDATE session SET time_updated = time_updated + 1", "changed"),
        ("UPDATE message SET time_created = time_created + 1", "changed"),
        ("INSERT INTO session (id, project_id, parent_id) VALUES ('c', 0, 'ses_a')", "ancestor"),
    ],
)
def test_what_happens_after_the_scan_keeps_a_session(home, change, objection):
    path = opencode(home, A)
    snapshot, found = scanned()
    sql(path, change)
    assert drop(snapshot, found[A]) == objection


def test_a_shared_session_is_known_to_stay(home):
    sql(opencode(home, A), "INSERT INTO session_share VALUES ('ses_a', 'hush')")
    assert scanned()[1][A].unarchivable.code == "shared"


def test_a_spill_belongs_to_every_session_that_names_it(home, agents):
    spill = agents.file(".local/share/opencode/tool-output/tool_1a", b"all of it")
    for key in (A, B):
        opencode(home, key, result="Full output saved to: /old/opencode/tool-output/tool_1a\n")
    snapshot, found = scanned()
    related = snapshot.related_files([found[A]], no_progress)[A]
    assert related.shared_with == {str(spill): {A, B}}
    assert ("tool", "all of it") in said(found[A])


@pytest.mark.parametrize(
    "reason",
    [
        "UPDATE session SET time_updated = unixepoch() * 1000 WHERE id = 'ses_b'",
        "UPDATE session SET workspace_id = 'remote' WHERE id = 'ses_b'",
        "UPDATE event_sequence SET owner_id = 'remote' WHERE aggregate_id = 'ses_b'",
        "UPDATE event SET type = 'session.next.step.1' WHERE aggregate_id = 'ses_b' AND seq = 0",
    ],
)
@pytest.mark.parametrize("after_the_scan", [False, True])
def test_gc_drops_only_events_that_repeat_an_idle_session(home, reason, after_the_scan):
    path = opencode(home, A) and opencode(home, B)
    guard = after_the_scan and scanned()[0].guard([], collecting=True)
    sql(path, reason)
    before = rows(path)
    (guard or scanned()[0].guard([], collecting=True)).finish([], bool)
    assert rows(path) == {row for row in before if not (row[0] == "event" and row[2] == A)}


def test_gc_leaves_events_of_other_types(home):
    path = opencode(home, A)
    sql(path, "UPDATE event SET type = 'message.removed.1' WHERE seq = 0")
    collect()
    assert sql(path, "SELECT type FROM event") == [("message.removed.1",)]


def test_gc_writes_nothing_to_a_schema_that_it_does_not_know(home):
    path = opencode(home, A)
    sql(path, "CREATE TABLE once AS SELECT zeroblob(100000); DROP TABLE once")
    sql(path, "CREATE TRIGGER t DELETE ON event BEGIN DELETE FROM part; END")
    assert collect(vacuum=True) == ([], [])
    assert with_events(path) == {A}


def test_no_archive_is_planned_from_a_schema_that_is_not_known(home, ctl):
    sql(opencode(home, A), "CREATE TRIGGER t DELETE ON event BEGIN DELETE FROM part; END")
    assert ctl.kept("archive", A, "--dry-run") == {A: "database-schema"}


def test_gc_drops_no_event_if_the_schema_has_changed_since_the_scan(home):
    path = opencode(home, A)
    guard = scanned()[0].guard([], collecting=True)
    sql(path, "CREATE TRIGGER t DELETE ON event BEGIN DELETE FROM part; END")
    guard.finish([], bool)
    assert with_events(path) == {A}


def test_the_forecast_is_close(home):
    opencode(home, A, result=BULK), opencode(home, B, age=1, result=BULK)
    (forecast,) = scanned(vacuum=True)[0].forecast([], week(vacuum=True), collecting=True)
    (done,), _ = collect(vacuum=True)
    assert done.shrunk > 550_000
    assert forecast.shrunk == pytest.approx(done.shrunk, rel=0.05)


@pytest.mark.parametrize(("tidying", "failures"), [(True, 0), (False, 1)])
def test_no_long_vacuum_runs_beside_opencode(home, monkeypatch, tidying, failures):
    monkeypatch.setattr(upkeep, "_QUICK_REWRITE", 1000)
    path = opencode(home, A, result=BULK)
    with attached(path):
        (done,), problems = collect(vacuum=True, tidying=tidying)
    assert done.freed_inside > 550_000
    assert done.shrunk == 0
    assert len(problems) == failures


def test_tidy_rewrites_the_file_only_for_a_gain(home):
    opencode(home, A, result=BULK[:9000]), opencode(home, B, age=1, result=BULK)
    assert collect(vacuum=True, tidying=True)[0][0].shrunk == 0
    assert collect(vacuum=True)[0][0].shrunk > 0


def test_a_channels_database_counts_and_somebodys_copy_does_not(home):
    path = opencode(home, A)
    path.rename(path.with_name("opencode-dev.db"))
    opencode(home, B).rename(path.with_name("opencode-backup.db"))
    assert scanned()[1].keys() == {A}


def test_a_variable_moves_the_database(home, monkeypatch):
    opencode(home, A).rename(home / "moved.db")
    monkeypatch.setenv("OPENCODE_DB", str(home / "moved.db"))
    snapshot, found = scanned()
    assert found.keys() == {A}
    assert str(home / "moved.db") in [
        f.path for f in snapshot.survey(False, no_progress).files["databases"]
    ]


def test_a_damaged_database_is_a_doubt(home):
    opencode(home, A).write_bytes(b"damaged" * 1000)
    assert [hold.code for hold in scanned()[0].inventory.holds] == ["database-unreadable"]


def test_a_huge_session_neither_goes_nor_comes_beside_opencode(home, monkeypatch):
    monkeypatch.setattr(upkeep, "_QUICK_MOVE", 100_000)
    path = opencode(home, A, result=BULK) and opencode(home, B)
    snapshot, found = scanned()
    packed, _ = unpacked(snapshot, found[A], home / "copy")
    with attached(path):
        assert drop(snapshot, found[A]) == "database-in-use"
        assert drop(snapshot, found[B]) is None
        with pytest.raises(SessionctlError, match="wait too long"):
            open_store("opencode").restore_rows(packed, dry_run=True)
    assert drop(snapshot, found[A]) is None


def readable(path, text):
    return any(text.encode() in file.read_bytes() for file in path.parent.glob("opencode.db*"))


def test_rows_that_go_are_overwritten(ctl, home):
    path = opencode(home, "ses_a", result="my secret " * 5000)
    ctl("archive", "ses_a")
    assert not readable(path, "my secret")


def test_purging_an_archived_session_says_how_to_clear_what_gc_left_in_free_pages(ctl, home):
    path = opencode(home, "ses_a", result="my secret " * 5000)
    ctl("gc", "--store", "opencode"), ctl("archive", "ses_a")
    survives = ctl.json("rm", "ses_a", "--purge", "--yes")["survives"]
    (what,) = [trace["what"] for trace in survives if trace["path"] == str(path)]
    ctl(*what.partition("sessionctl ")[2].split())
    assert not readable(path, "my secret")


def test_a_database_without_its_table_of_sessions_is_not_taken_for_empty(home, ctl):
    opencode(home, A)
    sql(opencode_database(home), "ALTER TABLE session RENAME TO conversation")
    assert "database-unreadable" in ctl.findings("--store", "opencode", status=None)
