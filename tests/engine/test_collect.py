"""The pure rules, from tables."""

import pytest

from sessionctl.engine.collect import plan
from sessionctl.engine.protect import Protection
from sessionctl.model import File, Hold, Inventory, LooseFile, Policy, Problem, Reason, Session
from sessionctl.state.restores import Restore

POLICY = Policy(now=1000, max_age=100, max_tokens=50)
FAILURES = [
    ("live", {"in_use": Reason("live", "")}),
    ("archived", {"exempt": Reason("archived", "")}),
    ("recent", {"last_activity": 901}),
    ("unreadable", {"problem": Problem("file", "bad")}),
    ("compressed", {"compressed": True}),
    ("too-large", {"tokens": 51}),
    ("fork", {"fork": True}),
]


def session(name, **facts):
    return Session("store", name, name, **({"last_activity": 900, "tokens": 50} | facts))


def verdicts(*sessions, **known):
    made = plan(Inventory("store", sessions), POLICY, Protection(POLICY.now, **known))
    return [each.id for each in made.sessions], {k.session.id: k.why.code for k in made.kept}


def test_a_session_at_both_limits_goes():
    assert verdicts(session("s")) == (["s"], {})


@pytest.mark.parametrize("first", range(len(FAILURES)))
def test_each_rule_keeps_alone_and_the_first_to_fail_is_the_reason(first):
    reason, facts = FAILURES[first]
    later = {name: value for _, more in FAILURES[first:] for name, value in more.items()}
    assert verdicts(session("a", **facts), session("b", **later)) == (
        [],
        {"a": reason, "b": reason},
    )
    assert verdicts(session("a", **later), pinned={"a"}) == ([], {"a": "pinned"})


def test_ancestors_of_a_kept_session_stay_all_the_way_up():
    line = [session(f"s{n}", needs=(f"s{n + 1}",), compressed=n == 1) for n in range(3000)]
    gone, kept = verdicts(*line)
    assert gone == ["s0"]
    assert kept.pop("s1") == "compressed"
    assert set(kept.values()) == {"ancestor"}
    assert len(kept) == 2998


def test_descendants_go_before_their_parents():
    assert verdicts(session("a"), session("b", needs=("a",)), session("c", needs=("b", "c")))[
        0
    ] == ["c", "b", "a"]


def test_a_loop_of_parents_stays():
    assert verdicts(session("a", needs=("b",)), session("b", needs=("a",)))[0] == []


def test_the_parent_of_an_archived_session_stays():
    assert verdicts(session("a"), needed={"a"}) == ([], {"a": "ancestor"})


def test_a_hold_keeps_exactly_what_would_otherwise_go():
    sessions = session("a"), session("b", fork=True)
    assert verdicts(*sessions, holds=[Hold("doubt", "", "")]) == ([], {"a": "doubt", "b": "fork"})


def test_a_restore_counts_as_activity():
    assert verdicts(session("a"), restores={"a": Restore(901)}) == ([], {"a": "recent"})


def test_a_pin_by_key_holds_once_the_id_can_be_read():
    assert verdicts(Session("store", "id", "key", 0), pinned={"key"}) == ([], {"id": "pinned"})


@pytest.mark.parametrize("logs", [False, True])
def test_an_old_log_goes_only_when_logs_are_asked_for(logs):
    log = LooseFile(File("/log", "dump", 1, 0, 0, 0, 0, 1), 0, log=True)
    made = plan(
        Inventory("store", loose_files=[log]), Policy(1000, 100, 50, logs), Protection(1000)
    )
    assert len(made.removals) == logs
