"""The databases of OpenCode, Codex and Copilot CLI, cut down to the columns that matter."""

import json
import time
from contextlib import closing

import apsw
from msgspec.structs import replace

from sessionctl.model import ROWS, Policy
from sessionctl.system.files import look
from tests.support.agents import Agents, lines, stamp
from tests.support.running import bystander

SECRET = "not-a-real-token"
OPENCODE = ".local/share/opencode/opencode.db"
COPILOT = ".copilot/session-store.db"

_OPENCODE = f"""
CREATE TABLE project (id text PRIMARY KEY, worktree text NOT NULL, commands text,
    time_created integer NOT NULL, time_updated integer NOT NULL);
CREATE TABLE session (id text PRIMARY KEY, project_id text NOT NULL REFERENCES project(id),
    workspace_id text, parent_id text, directory text, path text, title text,
    time_created integer, time_updated integer, time_archived integer);
CREATE TABLE message (id text PRIMARY KEY, session_id text REFERENCES session(id),
    time_created integer, time_updated integer, data text);
CREATE TABLE part (id text PRIMARY KEY, message_id text REFERENCES message(id), session_id text,
    time_created integer, time_updated integer, data text);
CREATE TABLE session_message (id text PRIMARY KEY, session_id text REFERENCES session(id),
    type text, seq integer, time_created integer, time_updated integer, data text);
CREATE TABLE session_input (id text PRIMARY KEY, session_id text REFERENCES session(id),
    prompt text, admitted_seq integer, promoted_seq integer, time_created integer);
CREATE TABLE session_share (session_id text PRIMARY KEY REFERENCES session(id), secret text);
CREATE TABLE event_sequence (aggregate_id text PRIMARY KEY, seq integer, owner_id text);
CREATE TABLE event (id text PRIMARY KEY, aggregate_id text REFERENCES event_sequence, seq integer,
    type text, data text);
CREATE TABLE credential (id text PRIMARY KEY, value text);
CREATE UNIQUE INDEX event_seq ON event (aggregate_id, seq);
CREATE INDEX event_type ON event (aggregate_id, type, seq);
CREATE INDEX message_session ON message (session_id, time_created, id);
CREATE INDEX part_message ON part (message_id, id);
CREATE INDEX part_session ON part (session_id);
CREATE INDEX session_parent ON session (parent_id);
INSERT INTO credential VALUES ('key', '{SECRET}');
INSERT INTO project VALUES ('global', '/', '{SECRET}', 1, 1);
"""
_COPILOT = """
CREATE TABLE sessions (id TEXT PRIMARY KEY, cwd TEXT, summary TEXT);
CREATE TABLE turns (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT REFERENCES sessions(id),
    turn_index INTEGER, user_message TEXT);
CREATE VIRTUAL TABLE search_index USING fts5(content, session_id UNINDEXED);
"""
_CODEX = {
    "state_5": """
        CREATE TABLE thread_sections (id TEXT PRIMARY KEY, name TEXT);
        CREATE TABLE threads (id TEXT PRIMARY KEY, rollout_path TEXT, cwd TEXT, name TEXT,
            is_pinned DEFAULT 0, thread_section_id TEXT REFERENCES thread_sections(id));""",
    "thread_history_1": "CREATE TABLE thread_items (thread_id TEXT, item_json TEXT);",
    "turn_metadata_1": """
        CREATE TABLE turns (id INTEGER PRIMARY KEY, rollout TEXT);
        CREATE TABLE facts (turn INTEGER REFERENCES turns(id), item_id TEXT);""",
    "logs_2": "CREATE TABLE logs (id INTEGER PRIMARY KEY, ts INTEGER, feedback_log_body TEXT);",
}


def sql(path, statements, *values):
    with closing(apsw.Connection(str(path))) as db:
        db.set_busy_timeout(5000)
        return db.execute(statements, values).fetchall()


def create(path, schema, incremental=False):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        sql(path, f"PRAGMA auto_vacuum = {2 * incremental}; PRAGMA journal_mode = WAL; {schema}")
    return path


def rows(*paths):
    """Every row, as (table, *cells)."""
    listed = "SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual')"
    return {
        (table, *row)
        for path in paths
        for (table,) in sql(path, f"{listed} AND name NOT LIKE 'sqlite%'")
        for row in sql(path, f"SELECT * FROM {table}")
    }


def attached(path, statements="SELECT * FROM sqlite_schema"):
    """Another process, which keeps a connection open after running these."""
    code = "import apsw\ndb = apsw.Connection(sys.argv[1])\ndb.execute(sys.argv[2]).fetchall()"
    return bystander(code, path, statements)


def week(**settings):
    return Policy(time.time(), 7 * 86_400, 1_000_000, **settings)


def unpacked(snapshot, session, folder):
    """The session as it comes out of an archive, and the fingerprint of its rows."""
    folder.mkdir()
    fingerprint = snapshot.copy_rows(session, str(folder))
    copies = [look(str(path), ROWS) for path in sorted(folder.iterdir())]
    return replace(session, files=(*session.files, *copies)), fingerprint


def drop(snapshot, session, fingerprint=None):
    """Remove the session's rows as the engine does. Returns the code of any objection."""
    guard = snapshot.guard([session], collecting=False)
    try:
        with guard.transaction():
            if why := guard.objection(session, fingerprint):
                return why.code
            guard.drop_rows(session)
    finally:
        assert not guard.finish([], bool)[1]
    return None


def add_opencode_session(db, key, age, messages, parent=None):
    """`messages` are (role, parts). Each part has two events, as it is begun and ended."""
    when = int((time.time() - age * 86_400) * 1000)
    title = messages[0][1][0]["text"][:50] if messages else "New session"
    cells = "?, 'global', NULL, ?, '/code/app', 'code/app', ?, ?4, ?4, NULL"
    db.execute(f"INSERT INTO session VALUES ({cells})", (key, parent, title, when))
    seq = 0
    for number, (role, parts) in enumerate(messages):
        message = f"msg_{key}_{number:04}"
        values = (message, key, when, json.dumps({"role": role}))
        db.execute("INSERT INTO message VALUES (?, ?, ?3, ?3, ?4)", values)
        for data in map(json.dumps, parts):
            values = (f"prt_{key}_{seq:06}", message, key, when, data)
            db.execute("INSERT INTO part VALUES (?, ?, ?, ?4, ?4, ?5)", values)
            db.executemany(
                "INSERT INTO event VALUES (?, ?, ?, 'message.part.updated.1', ?)",
                [(f"evt_{key}_{n:06}", key, n, data) for n in (seq, seq + 1)],
            )
            seq += 2
    db.execute("INSERT INTO event_sequence VALUES (?, ?, NULL)", (key, seq))


def opencode_database(home):
    return create(home / OPENCODE, _OPENCODE)


def opencode(home, key, age=40, prompt="Run it", result="all green", parent=None):
    tool = {"type": "tool", "tool": "shell", "state": {"input": {"run": "make"}, "output": result}}
    injected = {"type": "text", "text": "BOOKKEEPING", "synthetic": True}
    messages = [
        ("user", [{"type": "text", "text": prompt}, injected]),
        ("assistant", [{"type": "step-start"}, tool, {"type": "text", "text": "Done."}]),
    ]
    with closing(apsw.Connection(str(opencode_database(home)))) as db, db:
        add_opencode_session(db, key, age, messages, parent)
    return home / OPENCODE


def copilot(home, key, age=40, prompt="Run it", more=()):
    """Returns the session's folder."""
    call = {"name": "shell", "arguments": {"run": "make"}}
    events = [
        {"type": "session.start", "data": {"context": {"cwd": "/code/app"}}},
        {"type": "user.message", "data": {"content": prompt, "transformedContent": "BOOKKEEPING"}},
        {"type": "system.message", "data": {"content": "BOOKKEEPING"}},
        {"type": "assistant.message", "data": {"content": "", "toolRequests": [call]}},
        {"type": "tool.execution_complete", "data": {"result": {"content": "all green"}}},
        {"type": "assistant.message", "data": {"content": "Done."}},
        *more,
    ]
    dated = [event | {"id": str(n), "timestamp": stamp(age)} for n, event in enumerate(events)]
    folder, write = f".copilot/session-state/{key}", Agents(home).file
    write(f"{folder}/events.jsonl", lines(dated), age)
    write(f"{folder}/workspace.yaml", f"cwd: /code/app\nname: |-\n  {prompt}\n".encode(), age)
    path = create(home / COPILOT, _COPILOT)
    sql(path, "INSERT INTO sessions VALUES (?, '/code/app', ?)", key, prompt)
    sql(path, "INSERT INTO turns VALUES (NULL, ?, 0, ?)", key, prompt)
    sql(path, "INSERT INTO search_index VALUES (?, ?)", prompt, key)
    return home / folder


def codex_databases(folder):
    return [create(folder / f"{n}.sqlite", schema, True) for n, schema in _CODEX.items()]


def codex_rows(folder, key, rollout, name=None):
    """A thread's rows, for the rollout at this path."""
    state, history, turns, _ = codex_databases(folder)
    insert = "REPLACE INTO threads (id, rollout_path, cwd, name) VALUES (?, ?, '/code/app', ?)"
    sql(state, insert, key, str(rollout), name)
    rollout_id = rollout.stem[-36:]
    sql(history, "INSERT INTO thread_items VALUES (?, '{}')", rollout_id)
    fact = "INSERT INTO facts VALUES (last_insert_rowid(), ?)"
    sql(turns, f"INSERT INTO turns VALUES (NULL, ?); {fact}", rollout_id, f"of {key}")
