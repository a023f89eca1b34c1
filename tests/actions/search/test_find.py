import shutil

import pytest

from sessionctl.actions.search import find, query
from sessionctl.state import paths
from tests.support import agent_databases
from tests.support.agents import NAMES, lines, uid

A, B, C = uid(1), uid(2), uid(3)


@pytest.mark.parametrize("name", NAMES)
def test_only_the_dialogue_is_searched_in_place_and_archived(agents, ctl, found, name):
    getattr(agents, name)(A, prompt="the Websocket leaks", result="segfault")
    for _ in range(2):
        assert found("WEBSOCK") == [A]
        assert found("segfault", status=1) == []
        assert found("segfault", "--tools") == [A]
        assert found("BOOKKEEPING", "--tools", status=1) == []
        if not ctl.json("list")["sessions"][0]["archived"]:
            ctl("archive", A)
            shutil.rmtree(paths.cache_dir(), ignore_errors=True)


def test_the_proxys_sessions_are_found_but_have_no_resume_line(proxy, ctl):
    proxy.session("s", texts=["a needle"])
    (session,) = ctl.json("search", "needle")["sessions"]
    assert (session["id"], session["resume"]) == ("s", None)


def test_the_newest_comes_first_and_the_selection_holds(agents, found):
    agents.claude(A, 9), agents.codex(B, 2), agents.pi(C, 5, project="other")
    assert found("run it") == [B, C, A]
    assert found("run it", "--limit", "1") == [B]
    assert found("run it", "--older-than", "3d", "--project", "/code/app") == [A]
    assert found("run it", "--store", "pi") == [C]


def test_a_result_has_its_excerpt_and_resume_line_and_cannot_steer_a_terminal(agents, ctl):
    agents.claude(A, prompt="a \x1b[2J\nneedle here")
    shown = ctl("search", "needle").out
    assert "user: a \\x1b[2J needle here\n" in shown
    assert f"sessionctl resume {A}\n" in shown
    assert "\x1b" not in shown


def test_what_only_an_older_copy_holds_is_found_and_marked(agents, ctl):
    agents.claude(A, prompt="the whole story")
    ctl("archive", A, "--copy")
    agents.claude(A, 3, prompt="a stub")
    assert [s["source"] for s in ctl.json("search", "whole story")["sessions"]] == ["older-copy"]
    assert [s["source"] for s in ctl.json("search", "done")["sessions"]] == ["session"]


def test_what_rm_put_aside_is_not_found(agents, ctl, found):
    agents.claude(A)
    assert found("run it") == [A]
    ctl("rm", A, "--yes")
    assert found("run it", status=1) == []


def test_a_folder_of_archives_is_searched_and_leaves_the_index_alone(
    agents, ctl, found, home, reads
):
    agents.claude(A), agents.claude(B)
    ctl("archive", A)
    shutil.copytree(paths.archives_dir(), home / "usb")
    found("run it")
    assert found("run it", "--from", home / "usb") == [A]
    reads.clear()
    found("run it")
    assert reads == []


@pytest.mark.parametrize(
    ("path", "line"),
    [
        (".claude/history.jsonl", lambda name: {"sessionId": name, "display": "run it"}),
        (".codex/history.jsonl", lambda name: {"session_id": name, "text": "run it"}),
    ],
)
def test_a_prompt_history_answers_only_for_sessions_that_are_gone(agents, ctl, path, line):
    getattr(agents, path[1:].partition("/")[0])(A, 1)
    agents.file(path, lines([line(A), line(B)]))
    sessions = ctl.json("search", "run it")["sessions"]
    assert [(s["id"], s["source"]) for s in sessions] == [(A, "session"), (B, "prompt-history")]
    assert sessions[1]["resume"] is None


def test_geminis_saved_chats_and_logged_prompts_are_found(agents, ctl):
    history = [{"role": "model", "parts": [{"text": "a needle"}]}]
    agents.file(".gemini/tmp/app/checkpoint-my%20tag.json", {"history": history}, 1)
    agents.file(
        ".gemini/tmp/app/logs.json", [{"sessionId": A, "type": "user", "message": "needle"}]
    )
    sessions = ctl.json("search", "needle")["sessions"]
    assert [(s["id"], s["source"]) for s in sessions] == [
        ("my tag", "saved-chat"),
        (A, "prompt-history"),
    ]


def test_an_unreadable_session_is_named_and_hides_no_other(agents, ctl):
    agents.claude(A)
    path = agents.file(f".codex/sessions/rollout-2026-01-01T00-00-00-{B}.jsonl.zst", b"not zstd")
    for _ in range(2):
        done = ctl("search", "run it", status=1)
        assert A in done.out
        assert str(path) in done.err


def test_archived_leftovers_are_searched_but_cannot_be_resumed(agents, ctl, found):
    said = {"type": "assistant", "message": {"content": "a needle"}}
    agents.file(f".claude/projects/-code-app/{A}/subagents/agent-a1.jsonl", said)
    ctl("tidy", "--yes")
    assert found("needle") == [A]
    assert ctl.json("search", "needle")["sessions"][0]["resume"] is None
    assert "only leftovers" in ctl("resume", A, status=1).err


def test_stores_searched_side_by_side_give_the_same(agents, ctl, monkeypatch):
    agents.claude(A, 3), agents.codex(B, 2), agents.pi(C, 1)
    in_turn = ctl.json("search", "run it")
    monkeypatch.setattr(find, "_LARGE_INDEX", -1)
    assert ctl.json("search", "run it") == in_turn


def test_archived_leftovers_without_words_are_no_failure(proxy, ctl, found):
    proxy.session("s", 1, texts=["a needle"])
    proxy.companion("gone", {"m00003": "a stored result"}, 400)
    ctl("tidy", "--yes", "--archive-after", "30d")
    assert [each["archived"] for each in ctl.json("list")["sessions"]].count(True) == 1
    assert found("needle") == ["s"]
    assert found("needle", "--tools") == ["s"]


def test_a_pattern_that_takes_too_long_ends_the_search(agents, ctl, monkeypatch):
    monkeypatch.setattr(query, "_PATIENCE", 0.01)
    agents.claude(A, prompt="a" * 200 + "!")
    assert "takes too long" in ctl("search", "--regex", "(a|aa)+$", status=2).err


@pytest.mark.parametrize(
    ("store", "path", "content"),
    [
        (
            "opencode",
            ".local/state/opencode/prompt-history.jsonl",
            lines([{"input": "run this"}, {"input": "run that"}]),
        ),
        (
            "copilot",
            ".copilot/command-history-state.json",
            {"commandHistory": ["run this", "run that"]},
        ),
    ],
)
def test_a_history_without_ids_answers_only_for_prompts_that_no_session_has(
    agents, ctl, home, store, path, content
):
    getattr(agent_databases, store)(home, A, 1, prompt="run this")
    agents.file(path, content)
    sessions = ctl.json("search", "run th")["sessions"]
    assert [(s["source"], [m["text"] for m in s["matches"]]) for s in sessions] == [
        ("session", ["run this"]),
        ("prompt-history", ["run that"]),
    ]


@pytest.mark.parametrize("store", ["opencode", "copilot"])
def test_a_store_with_rows_is_searched_in_place_and_archived(ctl, found, home, store):
    getattr(agent_databases, store)(home, A, prompt="the Websocket leaks")
    assert found("WEBSOCK") == [A]
    ctl("archive", A)
    shutil.rmtree(paths.cache_dir())
    assert found("WEBSOCK") == [A]
    assert found("all green", status=1) == []
    assert found("all green", "--tools") == [A]
    assert found("BOOKKEEPING", "--tools", status=1) == []


def test_several_words_are_one_phrase(agents, found):
    agents.claude(A, prompt="run it now"), agents.claude(B, prompt="it can run")
    assert found("run", "it") == [A]
