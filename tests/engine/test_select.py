"""One selection language, and one way to name a session, on every verb."""

import pytest

from tests.support.agents import uid
from tests.support.marks import needs_symlinks

A, B, C, D, E = map(uid, range(1, 6))
CODEX = {"cli_version": "0.160.0"}
RULES = {
    "--older-than 15d": {B, C, D},
    "--newer-than 25d": {A, B},
    "--older-than 15d --newer-than 35d": {B, C},
    "--larger-than 20kB": {B},
    "--project /code/app": {A, B, C},
    "--project /code/app/": {A, B, C},
    "--project /code/app/docs": {C},
    "--keep-last 1": {B},
    "--keep-last 1 --newer-than 15d": set(),
    "--empty": {D},
}


@pytest.fixture
def sessions(agents):
    agents.codex(A, 10, **CODEX)
    agents.codex(B, 20, result="".join(map(str, range(20_000))), **CODEX)
    agents.codex(C, 30, project="app/docs", **CODEX)
    untyped = agents.codex(D, 40, project="apple", **CODEX)
    agents.file(untyped, b"".join(untyped.read_bytes().splitlines(True)[:2]), 40)


@pytest.mark.parametrize("rule", RULES)
def test_every_verb_takes_what_list_shows(sessions, ctl, rule):
    def planned(verb, key):
        done = ctl.json(verb, *rule.split(), "--store", "codex", "--dry-run")
        return {each["session"] for each in done[key]}

    assert ctl.listed(*rule.split()).keys() == RULES[rule]
    assert planned("archive", "items") == RULES[rule]
    assert planned("compress", "items") == RULES[rule]
    assert planned("rm", "removed") == RULES[rule]
    found = ctl("search", "Run it", *rule.split(), "--json", status=None).json["sessions"]
    assert {each["id"] for each in found} == RULES[rule] - {D}
    ctl("archive", A, B, C, D)
    assert ctl.listed(*rule.split()).keys() == RULES[rule]
    assert planned("restore", "restored") == RULES[rule]


def test_keep_last_counts_each_store_and_no_sub_agent(agents, ctl):
    agents.pi(A, 50)
    agents.codex(B, 30)
    agents.codex(C, 20)
    agents.codex(D, 10, parent_thread_id=C)
    assert ctl.listed("--keep-last", "1").keys() == {B}


def test_keep_last_spares_what_is_in_place_first(agents, ctl):
    agents.pi(A, 10)
    agents.pi(B, 20)
    ctl("archive", A)
    assert ctl.listed("--keep-last", "1").keys() == {A}


@pytest.mark.parametrize(
    "typed", [".", "~", "../{name}", pytest.param("link", marks=needs_symlinks)]
)
def test_a_project_as_people_type_it(agents, ctl, home, typed):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A)
    ctl("restore", A, "--map", f"/code={home}")
    if typed == "link":
        (home / "link").symlink_to(home)
    assert ctl.listed("--project", typed.format(name=home.name)).keys() == {A}


@pytest.mark.parametrize("verb", ["archive", "rm"])
@pytest.mark.parametrize(
    "arguments",
    [(), ("",), (" ",), ("--project=",), ("--older-than=",), ("--keep-last=0",), (A, "--empty")],
    ids=str,
)
def test_an_unset_variable_in_a_script_selects_nothing(agents, ctl, verb, arguments):
    path = agents.pi(A)
    ctl(verb, *arguments, "--store", "all", "--yes", status=2)
    assert path.exists()


def shown(ctl, name, *flags):
    return ctl.json("show", name, *flags)["id"]


def test_a_title_names_a_session_in_any_case_and_spacing(agents, ctl):
    agents.pi(A, prompt="Fix the Straße bug")
    agents.pi(B, prompt="Fix the Straße bug again")
    assert shown(ctl, " fix  the STRASSE bug") == A
    ctl("show", "Fix the", status=1)


def test_an_id_beats_a_title_which_beats_the_start_of_an_id(proxy, agents, ctl):
    proxy.session("ab", title="abc")
    proxy.session("abc")
    proxy.session("abcd-1", title="abcd-2")
    proxy.session("abcd-22")
    assert [shown(ctl, name) for name in ("abc", "abcd-2", "abcd-1")] == ["abc", "abcd-1", "abcd-1"]


def test_a_title_means_the_parent_and_not_its_sub_agent(agents, ctl):
    agents.codex(A)
    agents.codex(B, parent_thread_id=A)
    assert shown(ctl, "Run it") == A


def test_an_ambiguous_name_lists_the_candidates_and_touches_none(agents, ctl):
    paths = agents.pi(A), agents.claude(B)
    done = ctl("rm", "Run it", "--json", status=1)
    assert done.json["error"]["code"] == "ambiguous"
    assert A in done.json["error"]["message"]
    assert B in done.json["error"]["message"]
    assert all(path.exists() for path in paths)
    assert shown(ctl, "Run it", "--store", "pi") == A


def test_one_unknown_name_stops_them_all(agents, ctl):
    path = agents.pi(A)
    assert ctl.json("rm", A, "nonesuch", status=1)["error"]["code"] == "not-found"
    assert path.exists()


def test_a_session_that_is_named_twice_is_taken_once(agents, ctl):
    agents.pi(A)
    assert len(ctl.json("archive", A, A[:8])["items"]) == 1
