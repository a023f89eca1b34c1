import pytest
import zstandard

from tests.stores.transcripts.reading import Transcript
from tests.support.agents import uid

A, B, C = uid(1), uid(2), uid(3)


def bare(role, text, **more):
    return {
        "type": "message",
        "role": role,
        "content": [{"type": "input_text", "text": text}],
    } | more


def item(role, text, **more):
    return {"type": "response_item", "payload": bare(role, text)} | more


def event(kind, **more):
    return {"type": "event_msg", "payload": {"type": kind} | more}


def turn(text):
    return [item("user", text), event("user_message", message=text), item("assistant", "ok")]


def rollout(ids, *records, minute=0, base=None, first=0):
    link = {"history_base": {"thread_id": base, "end_ordinal_exclusive": first}} if base else {}
    records = [{"type": "session_meta", "payload": {"id": ids[:36]} | link}, *records]
    numbered = [record | {"ordinal": n} for n, record in enumerate(records, first)]
    return Transcript("codex", *numbered, name=f"rollout-2026-01-01T00-{minute:02}-00-{ids}.jsonl")


@pytest.mark.parametrize(
    ("records", "typed"),
    [
        ([*turn("same"), *turn("same")], ["same", "same"]),
        (turn("<turn_aborted>a</turn_aborted>\nwhy?"), ["<turn_aborted>a</turn_aborted>\nwhy?"]),
        ([item("user", "<new_injection>"), *turn("mine")], ["mine"]),
        ([item("user", "<turn_aborted>a</turn_aborted>"), item("developer", "rules")], []),
        ([item("user", "# AGENTS.md instructions\n<INSTRUCTIONS>a</INSTRUCTIONS>")], []),
        (turn("# Context from my IDE setup:\nx.py\n## My request for Codex:\nfix it"), ["fix it"]),
        (
            [item("user", "<user_shell_command><command>\nls\n</command>a</user_shell_command>")],
            ["!ls"],
        ),
        (
            [
                *turn("a"),
                *turn("b"),
                *turn("c"),
                event("thread_rolled_back", num_turns=2),
                *turn("d"),
            ],
            ["a", "d"],
        ),
    ],
)
def test_only_what_was_typed_is_the_users(records, typed):
    assert rollout(A, *records).typed() == typed


def test_a_record_appended_twice_appears_once():
    transcript = rollout(A, *turn("once"))
    transcript.path.write_bytes(transcript.path.read_bytes() * 2)
    assert transcript.said() == [("user", "once"), ("assistant", "ok")]


def test_a_summary_appears_once():
    output = item("assistant", "the gist", metadata={"compaction_output": True})
    compacted = {"type": "compacted", "payload": {"message": "So far: the gist"}}
    assert rollout(A, output, compacted).said() == [("summary", "the gist")]


def test_the_earliest_files_have_no_envelope_and_no_dates():
    header = {"id": A, "timestamp": "2025-05-01T00:00:00Z"}
    early = Transcript("codex", header, bare("user", "hello"), bare("assistant", "hi"))
    assert early.said() == [("user", "hello"), ("assistant", "hi")]
    assert (early.facts.title, early.facts.newest) == ("hello", None)


def test_a_fork_follows_rewinds_and_compressed_files_up_to_each_cut():
    first = rollout(A, *turn("one"), *turn("undone"))
    packed = first.path.with_suffix(".jsonl.zst")
    packed.write_bytes(zstandard.compress(first.path.read_bytes()))
    first.path = packed
    rewound = rollout(f"{A}_{C}", *turn("two"), *turn("later"), minute=1, base=A, first=4)
    fork = rollout(B, *turn("three"), minute=2, base=C, first=8)
    assert rewound.typed(first.file()) == ["one", "two", "later"]
    assert fork.typed(needed=[rewound.session(first.file())]) == ["one", "two", "three"]


def test_a_missing_ancestor_is_said_and_a_fork_is_never_empty():
    fork = rollout(B, base=A, first=4)
    assert fork.said() == [("note", f"The history before this, in session {A}, is gone.")]
    assert not fork.facts.empty


def test_sub_agents_are_threads_of_their_own():
    helper = rollout(B, *turn("brief")).session(key=B, helper_of="key")
    stranger = rollout(C, *turn("other")).session(key=C)
    said = rollout(A).said(needed=[stranger, helper], subagents=True)
    assert said == [("parent", "brief"), ("assistant", "ok")]
