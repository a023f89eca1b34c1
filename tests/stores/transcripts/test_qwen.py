import pytest

from sessionctl.demo.builder import write
from tests.stores.transcripts.reading import Transcript

CONTEXT = "<qwen:user-prompt-submit-context>x</qwen:user-prompt-submit-context>"


def user(*texts, **more):
    return {"type": "user", "message": {"parts": [{"text": text} for text in texts]}} | more


def system(subtype, **payload):
    return {"type": "system", "subtype": subtype, "systemPayload": payload}


@pytest.mark.parametrize(
    ("records", "said"),
    [
        ([user("mine", CONTEXT, provenance="real_user")], [("user", "mine")]),
        ([user("expanded", systemPayload={"displayText": "@file"})], [("user", "@file")]),
        ([user("a notice", provenance="system"), user("a tick", subtype="cron")], []),
        (
            [
                system("slash_command", phase="invocation", rawCommand="/go"),
                system("slash_command", phase="result", rawCommand="/go"),
                user("expanded", systemPayload={"displayText": "/go"}),
            ],
            [("user", "/go")],
        ),
        (
            [system("chat_compression", compressedHistory=[user(t)["message"] for t in "ab"])],
            [("summary", "a")],
        ),
    ],
)
def test_only_what_was_typed_is_the_users(records, said):
    assert Transcript("qwen", *records).said() == said


def test_a_spill_is_read_from_the_temp_folder_of_its_project(home):
    end = f"{'ab' * 32}/run_1.output"
    write(home / "root/tmp" / end, b"all of it", 1)
    part = {"functionResponse": {"response": {"output": f"It was saved to: /old/tmp/{end}\nStart"}}}
    record = {"type": "tool_result", "message": {"parts": [part]}}
    assert Transcript("qwen", record).said() == [("tool", "all of it")]
