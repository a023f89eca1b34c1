import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessionctl.model import Entry
from sessionctl.model.errors import DamagedError
from sessionctl.stores.transcripts import jsonl, long_text
from tests.stores.transcripts.reading import Transcript

AWKWARD = st.text('a"\\\nu😀é\x01', min_size=1, max_size=9)


def user(text, **more):
    return {"type": "user", "message": {"content": text}} | more


@given(AWKWARD, AWKWARD, st.booleans(), st.integers(13, 40))
def test_a_string_survives_being_cut_anywhere(home, monkeypatch, first, second, escaped, size):
    monkeypatch.setattr(long_text, "PIECE", size)
    texts = [first * 200, second * 200]
    data = json.dumps(texts, ensure_ascii=escaped).encode()
    (home / "file").write_bytes(data)
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    kept, length = long_text.abridged(chunks, str(home / "file"), 0)
    assert length == len(data)
    for text, abridged in zip(texts, json.loads(kept), strict=True):
        assert abridged != text
        pieces = long_text.unabridged([Entry("user", "text", abridged)])
        assert "".join(piece.text for piece in pieces) == text


def test_a_long_message_is_never_held_whole():
    transcript = Transcript("claude", user("word " * 4_000_000 + "😀"))
    tracemalloc.start()
    entries = transcript.reader.dialogue(transcript.session())
    length = sum(len(entry.text) for entry in entries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 20_000_001
    assert peak < 20_000_000


def test_long_arguments_of_a_call_stay_json():
    arguments = {"content": 'a "line"\n' * 600_000}
    call = {"type": "assistant", "message": {"content": [{"type": "tool_use", "input": arguments}]}}
    assert json.loads("".join(text for _, text in Transcript("claude", call).said())) == arguments


def test_facts_are_found_beside_a_very_long_line():
    facts = Transcript("claude", user("x" * 40_000_000, timestamp="1970-01-02T00:00:00Z")).facts
    assert (facts.title, facts.newest) == ("x" * 200, 86_400)


def test_a_record_past_the_limit_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(long_text, "MAX_RECORD", 1 << 20)
    with pytest.raises(DamagedError, match=r"talk\.jsonl: a record is longer"):
        Transcript("claude", user(["ab"] * 500_000)).said()


def test_a_bom_bad_utf8_half_an_emoji_and_a_torn_line_are_ordinary(home):
    (home / "file").write_bytes(b'\xef\xbb\xbf{"a":"\xff"}\r\n{"a":\n{"a":"\\ud83d"}\n[]\n')
    found = [record for _, record in jsonl.records(str(home / "file"), jsonl.OBJECT)]
    assert found == [{"a": "\ufffd"}] * 2


KEYS = st.sampled_from(
    [
        "type",
        "message",
        "content",
        "role",
        "payload",
        "parts",
        "text",
        "id",
        "uuid",
        "attachment",
        "subtype",
        "systemPayload",
        "item",
        "$set",
        "$patch",
        "messages",
        "updates",
        "removeIds",
        "$rewindTo",
        "toolCalls",
        "functionCall",
        "functionResponse",
        "provenance",
        "history_base",
        "num_turns",
        "ordinal",
        "timestamp",
    ]
)
WORDS = st.sampled_from(
    [
        "user",
        "assistant",
        "gemini",
        "message",
        "text",
        "event_msg",
        "response_item",
        "session_meta",
        "tool_result",
        "system",
        "item_completed",
        "user_message",
        "thread_rolled_back",
        "summary",
        "queued_command",
    ]
)
SHAPES = st.recursive(
    WORDS | st.integers(-2, 2) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=6),
    max_leaves=20,
)


RECORDS = st.builds(lambda d, t: d | {"type": t}, st.dictionaries(KEYS, SHAPES, max_size=6), WORDS)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi", "qwen"])
@settings(max_examples=25)
@given(st.lists(RECORDS, max_size=5))
def test_records_of_any_shape_give_only_text(agent, records):
    transcript = Transcript(agent, *records)
    assert isinstance(transcript.facts.title, str | None)
    assert all(isinstance(text, str) for _, text in transcript.said())
