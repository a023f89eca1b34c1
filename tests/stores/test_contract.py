"""What every store in the registry promises to the engine."""

import os

import pytest

from sessionctl.demo.builder import ProxyHome
from sessionctl.model import PRIMARY_KINDS, UNRECOGNISED, no_progress
from sessionctl.stores import REGISTRY, open_store
from sessionctl.stores.optional import MovableStore, ResumableStore, TracingSnapshot
from sessionctl.system.files import is_within
from tests.support.agent_databases import copilot, opencode
from tests.support.agents import NAMES, Agents, uid
from tests.support.running import tree
from tests.support.scanning import policy, scan, sessions

A, B = uid(1), uid(2)


def _agent(name):
    return lambda home, key, age, prompt: getattr(Agents(home), name)(key, age, prompt)


def _proxy(home, key, age, prompt):
    ProxyHome(home).session(key, age, texts=[prompt])


#: Each writes one session, last active `age` days ago, into the store's default home.
BUILDERS = {"billion-context": _proxy} | {name: _agent(name) for name in NAMES}
BUILDERS |= {"opencode": opencode, "copilot": copilot}
AGENTS = [name for name in REGISTRY if name != "billion-context"]

each_store = pytest.mark.parametrize("name", REGISTRY)


@pytest.fixture
def store(name, home):
    BUILDERS[name](home, A, 40, "About apples")
    BUILDERS[name](home, B, 10, "About pears")
    return open_store(name)


def place_of(store, path):
    root = max((r for r in store.roots if is_within(path, r.path)), key=lambda r: len(r.path))
    return root.name, os.path.relpath(path, root.path).replace(os.sep, "/")


@each_store
def test_it_describes_itself(name):
    store = open_store(name)
    assert store.name == name
    assert type(store).variables
    assert os.path.isabs(store.home)
    assert {root.store for root in store.roots} == {name}
    assert len({root.name for root in store.roots}) == len(store.roots)


@each_store
def test_an_absent_home_is_empty_and_is_not_made(name, home):
    snapshot = scan(name)
    assert not snapshot.inventory.sessions
    assert not snapshot.inventory.problems
    assert not any(list(files) for files in snapshot.survey(True, no_progress).files.values())
    assert not os.path.exists(open_store(name).home)


@each_store
@pytest.mark.parametrize("with_policy", [False, True])
def test_a_scan_finds_each_session_and_its_age(store, with_policy):
    inventory = store.scan(policy() if with_policy else None, no_progress).inventory
    now = policy().now
    assert {s.id: round((now - s.last_activity) / 86_400) for s in inventory.sessions} == {
        A: 40,
        B: 10,
    }
    assert len({session.key for session in inventory.sessions}) == 2
    assert all(session.store == store.name and session.size for session in inventory.sessions)


@each_store
def test_looking_changes_nothing(store, home):
    before, snapshot = tree(home, times=True), scan(store.name)
    found = snapshot.inventory.sessions
    snapshot.survey(True, no_progress), snapshot.related_files(found, no_progress)
    list(store.conversation(found[0], list))
    snapshot.guard([], collecting=False).finish([], bool)
    assert tree(home, times=True) == before


@each_store
def test_a_snapshot_does_not_depend_on_a_later_scan(store, home):
    first = store.scan(policy(), no_progress)
    related = first.related_files(first.inventory.sessions, no_progress)
    BUILDERS[store.name](home, uid(3), 5, "About plums")
    assert len(store.scan(policy(), no_progress).inventory.sessions) == 3
    assert related.keys() == {session.key for session in first.inventory.sessions}
    assert first.related_files(first.inventory.sessions, no_progress) == related


@each_store
def test_a_session_is_its_own_conversation(store):
    entries = store.conversation(sessions(store.name)[A], list)
    assert [entry.text for entry in entries if entry.role == "user"] == ["About apples"]


@each_store
def test_every_file_of_a_session_can_be_put_back(store):
    for session in sessions(store.name).values():
        assert session.row_bytes or any(file.kind in PRIMARY_KINDS for file in session.files)
        for file in session.files:
            assert store.accepts(*place_of(store, file.path), folder=False)


@each_store
@pytest.mark.parametrize("path", ["settings.json", "auth.json", "config.toml", "plugins/run.sh"])
def test_no_session_can_own_a_programs_own_file(name, path):
    store = open_store(name)
    assert not any(store.accepts(root.name, path, folder=False) for root in store.roots)


@each_store
def test_an_unknown_file_is_counted_and_is_nobodys(store, home):
    unknown = str(Agents(home).file(os.path.join(store.home, "future", "thing.bin")))
    snapshot = scan(store.name)
    counted = [f for files in snapshot.survey(False, no_progress).files.values() for f in files]
    assert [file.kind for file in counted if file.path == unknown] == [UNRECOGNISED]
    assert len(counted) == len({file.path for file in counted})
    assert unknown not in {f.path for s in snapshot.inventory.sessions for f in s.files}
    assert unknown not in {loose.file.path for loose in snapshot.inventory.loose_files}


@each_store
def test_archive_and_restore_give_the_session_back(store, ctl):
    before = ctl("export", A, "--format", "jsonl").out.splitlines()[1:]
    ctl("archive", A)
    assert sessions(store.name).keys() == {B}
    ctl("restore", A)
    assert sessions(store.name).keys() == {A, B}
    assert ctl("export", A, "--format", "jsonl").out.splitlines()[1:] == before


@pytest.mark.parametrize("name", AGENTS)
def test_gc_leaves_an_agents_sessions(store, ctl):
    ctl("gc", "--store", store.name, "--logs")
    assert sessions(store.name).keys() == {A, B}


@pytest.mark.parametrize("name", AGENTS)
def test_a_given_home_owes_nothing_to_the_environment(store, home, monkeypatch):
    moved = home / "work" / os.path.basename(store.home)
    os.renames(store.home, moved)
    for variable in store.variables:
        monkeypatch.setenv(variable, str(home / "elsewhere"))
    assert open_store(store.name, str(moved)).home == str(moved)
    assert sessions(store.name, moved).keys() == {A, B}


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_can_resume_move_and_be_traced(store):
    assert isinstance(store, ResumableStore)
    assert A in store.resume_command(sessions(store.name)[A]).arguments
    assert isinstance(store, MovableStore)
    assert isinstance(scan(store.name), TracingSnapshot)
