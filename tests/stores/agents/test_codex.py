import os
import time

import pytest
from msgspec.structs import replace

from sessionctl.model import Reason, no_progress
from sessionctl.stores import open_store
from sessionctl.system.locks import is_locked
from tests.support.agent_databases import (
    attached,
    codex_databases,
    codex_rows,
    drop,
    rows,
    sql,
    unpacked,
    week,
)
from tests.support.agents import uid
from tests.support.running import holding_lock, tree
from tests.support.scanning import scan, sessions

A, B, REWOUND = uid(1), uid(2), uid(3)


@pytest.fixture
def codex(home):
    return home / ".codex"


def rewind(agents, key, **meta):
    path = agents.codex(key, first=9, history_base={"thread_id": key}, **meta)
    return path.rename(path.with_name(f"{path.stem}_{REWOUND}.jsonl"))


def collect(**settings):
    snapshot = open_store("codex").scan(week(**settings), no_progress)
    return snapshot.guard([], collecting=True).finish([], bool)


def test_a_fork_needs_the_thread_whose_rollout_it_names(agents):
    agents.codex(A), rewind(agents, A), agents.codex(B, history_base={"thread_id": REWOUND})
    found = sessions("codex")
    assert found[B].needs == (A,)
    assert found[A].needs == ()


def test_the_rows_of_every_rollout_go_and_come_back(agents, codex, home):
    codex_rows(codex, B, agents.codex(B))
    others = rows(*codex_databases(codex))
    codex_rows(codex, A, agents.codex(A)), codex_rows(codex, A, rewind(agents, A), "Named")
    before, snapshot, session = rows(*codex_databases(codex)), scan("codex"), sessions("codex")[A]
    packed, fingerprint = unpacked(snapshot, session, home / "copy")
    assert drop(snapshot, session, fingerprint) is None
    assert rows(*codex_databases(codex)) == others
    assert not open_store("codex").restore_rows(packed, dry_run=False)
    assert rows(*codex_databases(codex)) == before
    assert sessions("codex")[A].title == "Named"


def test_rows_are_fitted_to_another_home_and_project(agents, codex, home):
    rollout = agents.codex(A)
    codex_rows(codex, A, rollout)
    sql(codex / "state_5.sqlite", "UPDATE threads SET thread_section_id = 'only-here'")
    packed, _ = unpacked(scan("codex"), sessions("codex")[A], home / "copy")
    store, moved = open_store("codex", str(home / "work")), replace(packed, project="/srv/app")
    (note,) = store.restore_rows(moved, dry_run=False)
    assert "state_5.sqlite" in note
    state = codex_databases(home / "work")[0]
    store.restore_rows(moved, dry_run=False, packed_in=str(codex))
    assert sql(state, "SELECT rollout_path, cwd, thread_section_id FROM threads") == [
        (str(home / "work" / rollout.relative_to(codex)), "/srv/app", None)
    ]
    assert store.resume_command(moved).arguments == ["codex", "resume", A, "-C", "/srv/app"]


def test_a_stale_path_comes_back_to_the_same_home_as_it_was(agents, codex, home):
    codex_rows(codex, A, home / "former" / agents.codex(A).relative_to(codex))
    before, snapshot, session = rows(*codex_databases(codex)), scan("codex"), sessions("codex")[A]
    packed, _ = unpacked(snapshot, session, home / "copy")
    drop(snapshot, session)
    open_store("codex").restore_rows(packed, dry_run=False, packed_in=str(codex))
    assert rows(*codex_databases(codex)) == before


def test_a_pin_set_after_the_scan_keeps_the_thread(agents, codex):
    codex_rows(codex, A, agents.codex(A))
    snapshot, session = scan("codex"), sessions("codex")[A]
    sql(codex / "state_5.sqlite", "UPDATE threads SET is_pinned = 1")
    assert drop(snapshot, session) == "pinned"


def test_a_fork_made_after_the_scan_keeps_its_base(agents, codex):
    agents.codex(A)
    snapshot, session = scan("codex"), sessions("codex")[A]
    fork = agents.codex(B, history_base={"thread_id": A})
    os.renames(fork, codex / "sessions" / time.strftime("%Y/%m/%d") / fork.name)
    assert drop(snapshot, session) == "ancestor"


def test_the_writer_lock_is_held_to_the_end_and_leaves_no_file(agents, codex):
    agents.codex(A)
    before, guard = tree(codex), scan("codex").guard([], collecting=False)
    with guard.transaction():
        assert guard.objection(sessions("codex")[A], None) is None
        assert is_locked(str(codex / f"thread-writer-locks/{A}.lock"))
    assert tree(codex) == before
    assert not (codex / "thread-writer-locks").exists()


def test_a_lock_taken_at_the_last_moment_keeps_the_thread(agents):
    agents.codex(A)
    lock = agents.file(f".codex/thread-writer-locks/{A}.lock")
    guard, session = scan("codex").guard([], collecting=False), sessions("codex")[A]
    with guard.transaction(), holding_lock(lock):
        assert guard.objection(session, None).code == "live"
    assert lock.exists()


@pytest.mark.parametrize(
    ("version", "forked", "readable"),
    [
        ("0.137.0", False, True),
        ("1.0.0", True, True),
        ("0.152.0", True, True),
        ("0.151.9", True, False),
        ("0.137.0-alpha.2", False, False),
        ("0.136.0", False, False),
        ("0.99.0", False, False),
        (None, False, False),
    ],
)
def test_the_codex_that_wrote_last_must_read_it_compressed(agents, version, forked, readable):
    rollout = agents.codex(A, 40, cli_version="0.177.4")
    agents.codex(B, 10, cli_version=version, history_base={"thread_id": A} if forked else None)
    answer = scan("codex").compressible(sessions("codex")[A])
    if readable:
        assert [file.path for file in answer] == [str(rollout)]
    else:
        assert isinstance(answer, Reason)


@pytest.mark.parametrize(("age", "logs", "left"), [(1, True, 2), (40, True, 1), (40, False, 3)])
def test_old_log_rows_go_with_logs(agents, codex, age, logs, left):
    agents.codex(A, age)
    path = codex_databases(codex)[-1]
    for days in (0, 2, 8):
        sql(path, "INSERT INTO logs VALUES (NULL, ?, zeroblob(1e5))", time.time() - days * 86_400)
    size, (done, _) = path.stat().st_size, collect(logs=logs)
    assert sql(path, "SELECT count(*) FROM logs") == [(left,)]
    assert sum(each.shrunk for each in done) == size - path.stat().st_size
    assert (path.stat().st_size < size) == logs


GROW = "PRAGMA wal_autocheckpoint = 0; INSERT INTO logs VALUES (1, 9e9, zeroblob(6e6))"


def test_a_large_wal_is_folded_in_beside_codex(codex):
    path = codex_databases(codex)[-1]
    with attached(path, GROW):
        assert not collect()[1]
        assert os.path.getsize(f"{path}-wal") == 0
    assert sql(path, "SELECT length(feedback_log_body) FROM logs") == [(6_000_000,)]


def test_the_process_that_prevents_a_checkpoint_is_named(codex):
    path = codex_databases(codex)[-1]
    with attached(path, f"{GROW}; BEGIN; SELECT count(*) FROM logs") as reader:
        findings = {f.code: f for f in scan("codex").survey(False, no_progress).findings}
        (problem,) = collect()[1]
        assert os.path.getsize(f"{path}-wal") > 6_000_000
    for message in (findings["wal-blocked"].message, problem.error):
        assert f"process {reader.pid}" in message or "another process" in message


def test_free_pages_are_left_until_asked_for(codex):
    path = codex_databases(codex)[-1]
    sql(path, "INSERT INTO logs VALUES (1, 1, zeroblob(1e5)); DELETE FROM logs")
    assert collect() == ([], [])
    assert collect(vacuum=True)[0][0].shrunk > 90_000
