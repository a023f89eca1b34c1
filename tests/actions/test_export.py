"""export: refs, conversations, and where they are written."""

import json
import os
import time
from pathlib import Path

import pytest

from sessionctl.demo.builder import as_javascript, content_store, record, write
from tests.support.agent_databases import opencode, sql
from tests.support.agents import uid
from tests.support.frames import rewrite
from tests.support.marks import needs_fifos, needs_modes, needs_symlinks

STUB = "📦 [acp-stored #m00002 · 5000 tokens]\npreview"
COMPANION = ".content-store.json"


def text_of(ctl, *what):
    return ctl("export", "-o", "-", "--", *what).out


def exported(ctl, *what):
    return Path(ctl("export", "--", *what).out.removesuffix("\n"))


@needs_modes
def test_a_ref_is_written_exactly_and_privately_and_refreshes_its_folder(proxy, ctl):
    proxy.session("a/b"), proxy.companion("a/b", {"m00007": "\ufeffa\r\n\0\ud83d\x1b"})
    for ref in ("m00007", "M7", "7"):
        path = exported(ctl, "a/b", ref)
        assert path == proxy.retrieve / "a-b-c14cddc0/m00007.txt"
        assert (path.read_bytes(), path.stat().st_mode & 0o777) == (
            "\ufeffa\r\n\0\ufffd\x1b".encode(),
            0o600,
        )
        assert path.parent.stat().st_mtime > time.time() - 3600
        write(path, b"tampered", 30).chmod(0o644)


@pytest.mark.parametrize("ids", [("a/b", "a-b-c14cddc0"), ("session", "")])
def test_one_sessions_export_never_overwrites_anothers(proxy, ctl, ids):
    for name in ids:
        proxy.session(name, texts=[f"of {name}"])
    paths = [exported(ctl, name, "1") for name in ids * 2]
    assert [path.read_text() for path in paths] == [f"of {name}" for name in ids * 2]


@needs_symlinks
def test_an_export_is_not_written_through_a_link(proxy, ctl, home):
    proxy.session("s"), proxy.retrieve.mkdir(parents=True), (home / "out").mkdir()
    (proxy.retrieve / "s").symlink_to(home / "out")
    assert "never followed" in ctl("export", "s", "1", status=1).err
    assert os.listdir(home / "out") == []


def test_an_unknown_ref_says_which_exist_and_a_stub_is_no_text(proxy, ctl):
    proxy.session("s", texts=["one", STUB, "three", "four"]), proxy.companion("s", {"m00009": "x"})
    done = ctl("export", "s", "2", status=1)
    assert (done.out, "m00001, m00003-m00004, m00009" in done.err) == ("", True)
    assert "not a ref" in ctl("export", "s", "../../x", status=2).err


def test_a_renumbered_ref_follows_its_message(proxy, ctl):
    proxy.session("s", texts=["one", STUB])
    store = content_store({"m00001": "the original"})
    store["byRef"]["m00001"]["rawId"] = "r2"
    write(proxy.path("s", COMPANION), as_javascript(store), 30)
    assert (text_of(ctl, "s", "1"), text_of(ctl, "s", "2")) == ("one", "the original")


def test_the_stores_in_the_order_that_the_proxy_tries_them(proxy, ctl):
    document = record("s", texts=["one", STUB])
    document["payload"]["forkContentStore"] = content_store({"m00002": "inline"})
    write(proxy.path("s"), as_javascript(document), 30)
    places = {"own": "openai/api.example.com_", "unknown": "_unknown/", "old host": "openai/old_"}
    paths = [
        write(proxy.path("s", COMPANION, p), as_javascript(content_store({"m00002": n})), 30)
        for n, p in places.items()
    ]
    assert text_of(ctl, "s", "2") == "inline"
    proxy.session("s", texts=["one", STUB])
    for name, path in zip(places, paths, strict=True):
        done = ctl("export", "s", "2", "-o", "-")
        assert (done.out, str(path) in done.err) == (name, name != "own")
        rewrite(path, lambda data: data[:-1])
    assert str(paths[0]) in ctl("export", "s", "2", status=1).err


def test_the_copy_that_the_proxy_would_resume_is_the_one_exported(proxy, ctl):
    proxy.session("s", 30, texts=["main"], requests=9)
    write(
        proxy.path("s", place="_unknown/"),
        as_javascript(record("s", 1, texts=["twin"], requests=2)),
        1,
    )
    assert text_of(ctl, "s", "1") == "main"
    write(
        proxy.path("s", ".fb.json"),
        as_javascript(record("s", 20, texts=["fallback"], requests=8)),
        20,
    )
    assert text_of(ctl, "s", "1") == "fallback"


def test_a_session_is_an_id_a_label_or_a_unique_start(proxy, ctl):
    for name in ("ab", "abc", "abd"):
        document = record(name, texts=[name])
        document["payload"]["meta"]["label"] = f"label-{name[::-1]}"
        write(proxy.path(name), as_javascript(document), 30)
    assert [text_of(ctl, query, "1") for query in ("ab", "label-cba", "label-d")] == [
        "ab",
        "abc",
        "abd",
    ]
    assert ["'abc'" in ctl("export", query, "1", status=1).err for query in ("a", "z", "")] == [
        True,
        False,
        False,
    ]


def test_the_conversation_has_summaries_and_originals(proxy, ctl, home):
    proxy.session("s", texts=["*as* <typed> [b]", STUB], summary="In brief.", title="A\ntitle")
    proxy.companion("s", {"m00002": "the original"})
    markdown = ctl("export", "s").out
    assert markdown.startswith("# A title\n")
    assert [
        t
        for t in ("In brief.", "What came before.", "*as* <typed> [b]", "the original")
        if t not in markdown
    ] == []
    assert ctl("export", "s", "--format", "jsonl", "-o", "talk").out == f"{home / 'talk'}\n"
    lines = [json.loads(line) for line in (home / "talk").read_text().splitlines()]
    assert [(line["type"], line.get("ref")) for line in lines] == [
        ("session", None),
        ("block", None),
        ("message", "m00001"),
        ("message", "m00002"),
    ]


def test_a_damaged_session_prints_nothing_and_names_its_file(proxy, ctl):
    path = rewrite(proxy.session("s"), lambda data: data[:-9])
    for what in (["s"], ["s", "1"]):
        done = ctl("export", *what, status=1)
        assert (done.out, str(path) in done.err) == ("", True)


@needs_fifos
def test_output_to_a_device_does_not_replace_it(proxy, ctl, home):
    proxy.session("s"), os.mkfifo(home / "pipe")
    reader = os.open(home / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    ctl("export", "s", "1", "-o", home / "pipe")
    assert os.read(reader, 100) == b"hello"
    os.close(reader)


@pytest.mark.parametrize("what", ["own", "other", "settings", "archive"])
def test_output_never_replaces_anything_in_a_store_or_the_vault(agents, ctl, what):
    agents.pi(uid(3))
    files = {
        "own": agents.claude(uid(1)),
        "other": agents.codex(uid(2)),
        "settings": agents.file(".codex/config.toml", b""),
        "archive": Path(ctl.json("archive", uid(3))["items"][0]["path"]),
    }
    before = files[what].read_bytes()
    ctl("export", uid(1), "--store", "claude", "-o", files[what], status=2)
    assert files[what].read_bytes() == before


def test_output_replaces_an_earlier_export(agents, ctl, home):
    agents.claude(uid(1))
    (home / "talk.md").write_bytes(b"earlier")
    ctl("export", uid(1), "-o", "talk.md")
    assert (home / "talk.md").read_bytes().startswith(b"# Run it")


def test_a_long_text_is_one_message_in_one_fence(agents, ctl):
    text = "a line 😀\n" * 300_000
    agents.claude(uid(1), result=text)
    assert f"```\n{text}```\n" in ctl("export", uid(1)).out
    lines = ctl("export", uid(1), "--format", "jsonl").raw.splitlines()
    assert [json.loads(line)["text"] for line in lines[3:]] == [text, "Done."]


def test_no_text_can_end_its_fence(agents, ctl):
    agents.claude(uid(1), result="word\n" * 300_000 + "````\n# not a heading")
    assert "\n```\n`````\n" in ctl("export", uid(1)).out


def test_sub_agents_and_spills_come_from_an_archive_too(agents, ctl):
    folder = f".claude/projects/-code-app/{uid(1)}"
    spill = agents.file(f"{folder}/tool-results/out.txt", b"the whole output")
    brief = {"type": "user", "message": {"content": "the brief"}}
    agents.file(f"{folder}/subagents/agent-a1.jsonl", brief)
    agents.claude(uid(1), result=f"<persisted-output>{spill}</persisted-output>")
    ctl("archive", uid(1))
    assert "the whole output" in ctl("export", uid(1)).out
    assert "the brief" not in ctl("export", uid(1)).out
    assert "## parent: sub-agent a1\n\nthe brief" in ctl("export", uid(1), "--subagents").out


def test_a_fork_without_its_ancestor_is_exported_but_not_called_whole(agents, ctl):
    agents.codex(uid(2), first=7, history_base={"thread_id": uid(1)})
    done = ctl("export", uid(2), status=1)
    assert "Run it" in done.out
    assert f"session {uid(1)}, is gone" in done.err


def test_a_long_text_in_a_row_is_exported_whole(ctl, home):
    text = 'a "line" 😀\n' * 200_000
    opencode(home, "ses_a", prompt=text, result=text)
    lines = ctl("export", "ses_a", "--format", "jsonl").raw.splitlines()[1:]
    assert [json.loads(line)["text"] == text for line in lines] == [True, False, True, False]


def test_a_damaged_row_is_left_out_and_the_export_not_called_whole(ctl, home):
    sql(opencode(home, "ses_a"), "UPDATE part SET data = '{' WHERE data LIKE '%Done.%'")
    done = ctl("export", "ses_a", status=1)
    assert "Run it" in done.out
    assert "damaged part" in done.err
