import os

import pytest
import yaml

from sessionctl.stores import open_store
from tests.support.agent_databases import COPILOT, copilot, drop, rows, sql, unpacked
from tests.support.agents import uid
from tests.support.running import dead_pid, holding_lock
from tests.support.scanning import scan, sessions

A, B = uid(1), uid(2)


@pytest.mark.parametrize(
    ("written", "title"),
    [
        (b"name: Plain", "Plain"),
        (b"name: 'It''s: quoted'", "It's: quoted"),
        (b"\xef\xbb\xbfname: |-\r\n  Two\r\n  lines\r\n", "Two lines"),
        (b"name: no", "no"),
        (b"name: [", "Run it"),
    ],
)
def test_the_title_is_the_workspaces_name(home, written, title):
    (copilot(home, A) / "workspace.yaml").write_bytes(written)
    assert sessions("copilot")[A].title == title


def test_a_sub_agent_and_injected_messages_are_not_the_user(home):
    more = [
        {"type": "user.message", "data": {"content": "Brief", "source": "agent"}, "agentId": "x"},
        {"type": "user.message", "data": {"content": "A skill's text", "source": "skill-pdf"}},
    ]
    copilot(home, A, more=more)
    entries = open_store("copilot").conversation(sessions("copilot")[A], list, subagents=True)
    assert [(entry.role, entry.text) for entry in entries] == [
        ("user", "Run it"),
        ("assistant", '{"run":"make"}'),
        ("tool", "all green"),
        ("assistant", "Done."),
        ("parent", "Brief"),
    ]


def test_rows_leave_the_full_text_index_and_return_to_it(home):
    copilot(home, A, prompt="apples"), copilot(home, B, prompt="pears")
    path, snapshot, session = home / COPILOT, scan("copilot"), sessions("copilot")[A]
    before, (packed, fingerprint) = rows(path), unpacked(snapshot, session, home / "copy")
    assert drop(snapshot, session, fingerprint) is None
    assert sql(path, "SELECT session_id FROM search_index('apples OR pears')") == [(B,)]
    open_store("copilot").restore_rows(packed, dry_run=False)
    assert rows(path) == before
    assert sql(path, "SELECT session_id FROM search_index('apples')") == [(A,)]


def test_it_is_live_by_its_lock_and_not_by_its_markers(home):
    folder = copilot(home, A)
    for kind in ("lock", "hold"):
        (folder / f"inuse.{os.getpid()}.{kind}").touch()
    assert not open_store("copilot").live()
    with holding_lock(folder / f"inuse.{os.getpid()}.hold"):
        assert open_store("copilot").live().keys() == {A}


def test_a_marker_without_a_lock_counts_by_its_pid(home):
    (copilot(home, A) / f"inuse.{os.getpid()}.lock").touch()
    (copilot(home, B) / f"inuse.{dead_pid()}.lock").touch()
    assert open_store("copilot").live().keys() == {A}


def test_a_move_changes_the_workspaces_folder_alone():
    store, new = open_store("copilot"), "C:\\new: #1"
    before = b"id: 1\ncwd: /old\n  folded\nname: |-\n  cwd: /old\n"
    path = f"session-state/{A}/workspace.yaml"
    after = b"".join(store.moved_bytes(path, "sidecar", iter([before]), "/old", new))
    assert yaml.safe_load(after) == {"id": 1, "cwd": new, "name": "cwd: /old"}
    assert b"".join(store.moved_bytes(path, "sidecar", iter([before]), "/old", "/old")) == before
