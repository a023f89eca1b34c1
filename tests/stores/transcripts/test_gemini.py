import pytest

from sessionctl.stores.transcripts.gemini_log import AGREED
from tests.stores.transcripts.reading import Transcript


def user(name, text=None, **more):
    return {"id": name, "type": "user", "content": [{"text": text or name}]} | more


def model(name, text=None, **more):
    return {"id": name, "type": "gemini", "content": text or name} | more


def gemini(*records, **options):
    return Transcript("gemini", *records, **options)


def removing(*names):
    return {"$patch": {"removeIds": names}}


@pytest.mark.parametrize(
    ("edit", "typed"),
    [
        (user("a", "again"), ["again", "b", "c"]),
        ({"$patch": {"updates": [{"id": "b", "content": "edited"}]}}, ["a", "edited", "c"]),
        (removing("a"), ["b", "c"]),
        ({"$patch": {"orderIds": ["c", "a", "b"]}}, ["c", "a", "b"]),
        ({"$set": {"messages": [user("c"), user("a")]}}, ["c", "a"]),
        ({"$rewindTo": "b"}, ["a"]),
    ],
)
def test_the_log_is_replayed(edit, typed):
    assert gemini(user("a"), user("b"), user("c"), edit).typed() == typed


def test_turns_outlive_two_compressions_and_their_copies_do_not():
    transcript = gemini(
        *(user("a"), model("b"), user("c"), model("d")),
        *(
            user("s", "Well: <state_snapshot>"),
            model("ok", AGREED),
            user("c2", "c"),
            model("d2", "d"),
        ),
        removing("a", "b", "c", "d"),
        *(user("e"), model("f")),
        {"$set": {"messages": [user("t", "gist"), model("ok2", AGREED), user("e2", "e")]}},
        user("g", "e"),
    )
    assert transcript.said() == [
        *[("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")],
        ("summary", "Well: <state_snapshot>"),
        *[("user", "e"), ("assistant", "f"), ("summary", "gist"), ("user", "e")],
    ]


@pytest.mark.parametrize(
    ("message", "typed"),
    [
        (user("a", "expanded", displayContent=[{"text": "/go"}]), ["/go"]),
        (user("a", "see @x\n--- Content from referenced files ---\nsecret"), ["see @x"]),
        (user("a", "<hook_context>x</hook_context>"), []),
        (user("a", "<state_snapshot> is what?"), ["<state_snapshot> is what?"]),
    ],
)
def test_only_what_was_typed_is_the_users(message, typed):
    assert gemini(message).typed() == typed


def test_a_mask_does_not_replace_a_result():
    def result(output):
        return [{"functionResponse": {"id": "call", "response": {"output": output}}}]

    mask = {"$patch": {"updates": [{"id": "a", "content": result("<tool_output_masked>")}]}}
    assert gemini(user("a", content=result("all of it")), mask).said() == [("tool", "all of it")]


def test_an_older_session_is_one_document():
    old = gemini({"sessionId": "s", "messages": [user("hello")]}, name="session.json")
    assert old.typed() == ["hello"]
    assert (old.facts.id, old.facts.title) == ("s", "hello")
