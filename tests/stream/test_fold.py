"""Framing and folding, with no network."""

import json
import subprocess
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionctl.model.errors import DamagedError
from sessionctl.stream.fold import Fold
from sessionctl.stream.reading import fold_bytes
from sessionctl.stream.sse import Framer
from tests.support.chunks import DONE, call, counts, delta, event, usage
from tests.support.running import command, spawn

HELLO, STOP = delta(content="hello"), delta("stop")


def folded(*pieces):
    chunks = filter(None, pieces)
    return fold_bytes(lambda _: next(chunks, b""))


def message(*pieces):
    return folded(*pieces, STOP)["choices"][0]["message"]


def test_the_record():
    record = folded(
        event(id="", choices=[]),
        delta(role="assistant"),
        HELLO,
        STOP,
        usage(1),
        usage(2),
        DONE,
        HELLO,
    )
    assert record == {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", "content": "hello"},
                "finish_reason": "stop",
            }
        ],
        "usage": counts(2),
        "stream": {
            "status": "complete",
            "error": None,
            "events": 6,
            "usageOnlyEvents": 2,
            "ttftMs": None,
            "attempts": 1,
            "warnings": {},
        },
    }


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_framing(newline):
    body = b'\xef\xbb\xbfdata:{"choices":\n: note\nid: 1\n'
    body += b'data: [{"delta":{"content":" a\xe2\x80\xa8\xff"}}]}\n\n'
    body += b"data:\n\nevent: ping\n\n"
    record = folded((body + STOP).replace(b"\n", newline))
    assert (record["choices"][0]["message"]["content"], record["stream"]["warnings"]) == (
        " a\u2028\ufffd",
        {},
    )


PIECES = [
    HELLO,
    STOP,
    usage(0),
    usage(3),
    DONE,
    call('{"a":', "f", id="1"),
    call("1}"),
    delta(content="\ud83d"),
    delta(content="\ude00"),
    b"\xef\xbb\xbf",
    b"\r",
    b"\n",
    b"\r\n",
    b": ping",
    b"data: ",
    b"event: error\n",
    'data: {"choices":[{"delta":{"content":"é😀"}}]}'.encode(),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.lists(st.integers(0, 1500), max_size=30))
def test_where_the_reads_split_the_bytes_changes_nothing(pieces, cuts):
    body = b"".join(pieces)
    edges = [0, *sorted(cuts), len(body)]
    assert folded(*[body[a:b] for a, b in pairwise(edges)]) == folded(body)
    assert folded(*[body[n : n + 1] for n in range(len(body))]) == folded(body)


@pytest.mark.parametrize(
    "chunks", [[b"data: " + b"x" * 99 + b"\n\n"], [b"x"] * 99, [b"data: x\n"] * 99]
)
def test_one_event_is_capped(chunks):
    framer = Framer(max_event=50)
    with pytest.raises(DamagedError, match="limit"):
        [event for chunk in chunks for event in framer.feed(chunk)]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (
            [
                delta(reasoning_content="a", reasoning="a"),
                delta(reasoning="b", reasoning_details=[{"text": "b"}]),
            ],
            {"reasoning_content": "ab"},
        ),
        (
            [
                delta(
                    content=[
                        {"type": "thinking", "thinking": [{"text": "why"}]},
                        {"type": "text", "text": "<think>"},
                    ]
                )
            ],
            {"content": "<think>", "reasoning_content": "why"},
        ),
        ([delta(refusal="No"), delta(refusal=".")], {"refusal": "No."}),
        ([delta(content="\ud83d"), delta(content="\ude00\ud83d")], {"content": "😀\ufffd"}),
    ],
)
def test_kinds_of_text(pieces, expected):
    assert message(*pieces) == {"role": "assistant", "content": None} | expected


def test_choices_are_kept_apart_and_in_order():
    choices = folded(delta(index=1, content="b"), delta(content="a"), delta("length", 1), STOP)[
        "choices"
    ]
    assert [(c["message"]["content"], c["finish_reason"]) for c in choices] == [
        ("a", "stop"),
        ("b", "length"),
    ]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (
            [
                call("{", "f", index=5, id="a"),
                call("[", "g", index=2, id="b"),
                call("}", "", index=5, id=""),
            ],
            [("a", "f", "{}"), ("b", "g", "[")],
        ),
        ([call(None, "f"), call("{", id="a"), call("}", "f", id="a")], [("a", "f", "{}")]),
        (
            [call("{", "f", id="a"), call("[", "g", id="b"), call("]"), call("}", id="a")],
            [("a", "f", "{}"), ("b", "g", "[]")],
        ),
        ([call("{}", "f", id="a"), call("{}", "f", id="a")], [("a", "f", "{}")]),
        (
            [call(c, "f", id="a") for c in '{"a":"}\\"}\\\\","b":{}}{}'],
            [("a", "f", '{"a":"}\\"}\\\\","b":{}}')],
        ),
        ([call(None, "f")], [(None, "f", "")]),
    ],
)
def test_tool_fragments(pieces, expected):
    assert [(c["id"], *c["function"].values()) for c in message(*pieces)["tool_calls"]] == expected


@pytest.mark.parametrize(
    ("pieces", "total"),
    [
        ([usage(9), usage(5), event(usage=None)], 5),
        ([usage(0), usage(5), usage(0)], 5),
        ([usage(0)], 0),
        ([event(choices=None, x_groq={"usage": counts(5)})], 5),
        ([event(choices=[{"finish_reason": "length", "usage": counts(5)}])], 5),
        ([event(error={"message": "late"}, usage=counts(5))], 5),
    ],
)
def test_usage(pieces, total):
    record = folded(HELLO, STOP, *pieces)
    assert (record["usage"], record["choices"][0]["finish_reason"]) == (counts(total), "stop")


@pytest.mark.parametrize(
    ("pieces", "status", "said"),
    [
        ([STOP], "complete", ""),
        ([STOP[:-2]], "complete", ""),
        ([DONE[:-2]], "complete", "noFinishReason"),
        ([STOP, HELLO, call("{}", "f")], "complete", "'outputAfterFinish': 2"),
        ([b"data: [1]\n\ndata: {\n\n", STOP], "complete", "'badEvent': 2"),
        ([b"data: " + b"[" * 100_000 + b"\n\n", STOP], "complete", "badEvent"),
        ([call("{"), STOP], "complete", "'invalidToolArguments': 1, 'namelessToolCall': 1"),
        ([usage(1)], "truncated", "neither"),
        ([STOP[:-5]], "truncated", "cutOffEvent"),
        ([event(error={}), STOP, event(error="overloaded")], "error", "overloaded"),
        ([b"event: error\ndata: plain words\n\n"], "error", "plain words"),
        ([STOP, delta("error_finish", content="throttled")], "error", "throttled"),
        ([delta("error_finish", content="throttled")], "error", "throttled"),
    ],
)
def test_endings_keep_what_arrived(pieces, status, said):
    record = folded(HELLO, *pieces)
    assert (record["stream"]["status"], record["choices"][0]["message"]["content"]) == (
        status,
        "hello",
    )
    assert said in str(record["stream"])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (delta(role="assistant") + STOP + DONE, "no text"),
        (b'event: message_start\ndata: {"type":"message_start"}\n\n', "Anthropic"),
        (b'data: {"type":"response.created"}\n\n', "Responses"),
        (b'data: {"candidates":[]}\n\n', "Gemini"),
        (b"<!DOCTYPE html><title>502 Bad Gateway</title>", "HTML page"),
        (b'{"object": "chat.completion"}', "JSON document"),
    ],
)
def test_what_is_no_completion_is_named_and_exits_1(ctl, home, body, said):
    (home / "dump").write_bytes(body)
    done = ctl("stream", "dump", status=1)
    assert (said in done.err, done.json["object"]) == (True, "chat.completion")


def test_memory_does_not_follow_the_number_of_chunks():
    block, peaks = usage(7) * 100, []
    for blocks in (10, 200):
        tracemalloc.start()
        assert folded(HELLO, STOP, *[block] * blocks)["stream"]["usageOnlyEvents"] == 100 * blocks
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 20_000


def test_standard_input_to_a_file(home):
    assert spawn("stream", "-", "-o", "record.json", input=HELLO + STOP).status == 0
    assert (
        json.loads((home / "record.json").read_text())["choices"][0]["message"]["content"]
        == "hello"
    )


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(home, ctl):
    (home / "dump.sse").write_bytes(HELLO + STOP)
    assert ctl.json("stream", "~/dump.sse")["stream"]["status"] == "complete"
    ctl("stream", "~/dump.sse", "-o", "~/dump.sse", status=2)


def test_max_time_ends_a_pipe_that_stays_open():
    line = command("stream", "-", "--max-time", "0.5")
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdin.write(HELLO)
        client.stdin.flush()
        record = json.loads(client.stdout.read())
        assert client.wait() == 1
    assert record["stream"]["status"] == "timeout"
    assert record["choices"][0]["message"]["content"] == "hello"


def custom(text, name=None, **fields):
    return delta(tool_calls=[{"custom": {"name": name, "input": text}, **fields}])


def test_a_custom_call_is_free_text():
    record = folded(custom("{}", "run", id="a", type="custom"), custom("{} ;", id="a"), STOP)
    assert record["choices"][0]["message"]["tool_calls"] == [
        {"id": "a", "type": "custom", "custom": {"name": "run", "input": "{}{} ;"}}
    ]
    assert record["stream"]["warnings"] == {}


def test_a_legacy_call_is_output():
    parts = {"name": "f"}, {"name": "f", "arguments": '{"a":'}, {"arguments": "1}"}
    late = delta(function_call={"arguments": "late"})
    record = folded(*[delta(function_call=part) for part in parts], delta("function_call"), late)
    assert record["choices"][0]["message"]["function_call"] == {"name": "f", "arguments": '{"a":1}'}
    assert record["stream"]["status"] == "complete"
    assert record["stream"]["warnings"] == {"outputAfterFinish": 1}


SOUND = delta(audio={"id": "a1", "data": "YWJj", "transcript": "Hi"})
EXPIRY = delta(audio={"expires_at": 9})


@pytest.mark.parametrize("ending", [[EXPIRY], [STOP, EXPIRY], [EXPIRY, STOP], [EXPIRY, DONE]])
def test_audio_ends_with_its_expiry_or_a_finish(ending):
    record = folded(SOUND, SOUND, *ending)
    audio = {"id": "a1", "expires_at": 9, "data": "YWJjYWJj", "transcript": "HiHi"}
    assert record["choices"][0]["message"]["audio"] == audio
    assert record["stream"]["status"] == "complete"
    assert record["stream"]["warnings"] == {}


def test_audio_that_goes_on_after_its_expiry_is_not_over():
    assert folded(EXPIRY, SOUND)["stream"]["status"] == "truncated"


def test_logprobs_are_appended_until_the_finish():
    def scored(token, finish=None):
        logprobs = {"content": [{"token": token}], "refusal": None}
        return event(choices=[{"logprobs": logprobs, "finish_reason": finish}])

    (choice,) = folded(scored("a"), HELLO, scored("b", "stop"), scored("c"))["choices"]
    assert choice["logprobs"] == {"content": [{"token": "a"}, {"token": "b"}], "refusal": None}


def test_the_first_fingerprint_and_tier_stand_however_late():
    late = [event(system_fingerprint=name, service_tier=name) for name in (None, "", "a", "b")]
    record = folded(HELLO, STOP, *late)
    assert record["system_fingerprint"] == "a"
    assert record["service_tier"] == "a"


@pytest.mark.parametrize(
    "piece",
    [
        lambda n: delta(index=n),
        lambda n: delta("stop", index=n),
        lambda n: call(id="a", index=n),
    ],
)
def test_indexes_without_output_take_no_memory(piece):
    held = []
    for count in (1500, 4500):
        fold, events = Fold(), [piece(n).removeprefix(b"data: ") for n in range(count)]
        tracemalloc.start()
        for data in events:
            fold.add(b"", data)
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[1] < held[0] + 20_000


def test_output_is_kept_however_many_silent_choices_came_first():
    record = folded(*[delta(index=n) for n in range(1030)], delta(index=5000, content="x"), DONE)
    assert record["choices"][-1]["message"]["content"] == "x"
    assert record["stream"]["warnings"]["emptyChoice"] == 6


def test_an_event_of_many_short_lines_costs_its_size():
    framer, lines = Framer(), b"data:ab\n" * 1000
    tracemalloc.start()
    for _ in range(50):
        assert not list(framer.feed(lines))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50 * len(lines)
    assert framer.unclosed() == (b"", b"\n".join([b"ab"] * 50_000))


def test_the_record_never_takes_the_place_of_its_stream(ctl, home):
    (home / "dump").write_bytes(HELLO + STOP)
    ctl("stream", "dump", "-o", home / "dump", status=2)
    assert (home / "dump").read_bytes() == HELLO + STOP
