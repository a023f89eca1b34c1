import pytest

from sessionctl.demo.builder import write
from sessionctl.model import File
from tests.stores.transcripts.reading import Transcript
from tests.support.agents import uid
from tests.support.marks import needs_symlinks

REMINDER = "<system-reminder>\nBe brief.\n</system-reminder>"
SPILL = f"{uid(1)}/tool-results/out.txt"


def user(content, **more):
    return {"type": "user", "message": {"content": content}} | more


def answer(text, **more):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}} | more


def queued(prompt, **more):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} | more}


def result(text):
    return user([{"type": "tool_result", "content": text}])


def preview(path):
    return f"<persisted-output>\nFull output saved to: {path}\n\nThe start</persisted-output>"


def claude(*records, **options):
    return Transcript("claude", *records, **options)


@pytest.mark.parametrize(
    ("record", "typed"),
    [
        (user(f"{REMINDER}\nrename it\n{REMINDER}"), ["rename it"]),
        (user(f"{REMINDER}rename it{REMINDER}"), ["rename it"]),
        (user("<system-reminder> never ends"), ["<system-reminder> never ends"]),
        (user("is <goal>x</goal> valid XML?"), ["is <goal>x</goal> valid XML?"]),
        (user("<session_context>a</session_context>"), ["<session_context>a</session_context>"]),
        (user("  indented\n"), ["  indented\n"]),
        (user("<command-args>a b</command-args>\n<command-name>/go</command-name>"), ["/go a b"]),
        (user("<bash-input>ls</bash-input>"), ["!ls"]),
        (user("<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>"), []),
        (user("<user-memory-input>tabs</user-memory-input>"), ["#tabs"]),
        (user("[Request interrupted by user for tool use]"), []),
        (user("expanded", isMeta=True), []),
        (user("the gist", isCompactSummary=True), []),
        (queued("also this"), ["also this"]),
        (queued([{"type": "text", "text": "in blocks"}], commandMode="prompt"), ["in blocks"]),
        (queued("a task ended", commandMode="task-notification"), []),
        ({"type": "queue-operation", "content": "an echo"}, []),
    ],
)
def test_only_what_was_typed_is_the_users(record, typed):
    assert claude(record).typed() == typed
    assert claude(record).facts.empty == (not typed)


def test_a_record_appended_twice_appears_once_but_a_repeated_prompt_twice():
    records = [user("again", uuid="a"), answer("ok", uuid="b")]
    said = claude(*records, *records, user("again", uuid="c")).said()
    assert said == [("user", "again"), ("assistant", "ok"), ("user", "again")]


@pytest.mark.parametrize(
    ("middle", "title"),
    [
        ([], "first words"),
        ([{"type": "summary", "summary": "Ours", "leafUuid": "leaf"}], "Ours"),
        ([{"type": "summary", "summary": "Another's", "leafUuid": "other"}], "first words"),
        (
            [
                {"type": "custom-title", "customTitle": "Mine"},
                {"type": "ai-title", "aiTitle": "AI"},
            ],
            "Mine",
        ),
    ],
)
def test_a_title_can_stand_anywhere(middle, title):
    talk = [answer("word " * 20_000)] * 15
    start = [user("<command-name>/clear</command-name>"), user("first\nwords", uuid="leaf")]
    assert claude(*talk, *start, *middle, *talk).facts.title == title


@pytest.mark.parametrize("length", [10, 3_000, 70_000, 3_000_000])
@pytest.mark.parametrize("kind_last", [False, True])
def test_the_first_prompt_is_the_title_at_either_end_of_any_line(length, kind_last):
    first = user("first" + " " * length)
    first = dict(reversed(first.items())) if kind_last else first
    assert claude(answer("x" * length), first, user("second")).facts.title == "first"


def test_a_prompt_in_the_middle_of_a_long_line_is_still_found():
    facts = claude({"before": "x" * 5_000} | user("first", after="x" * 5_000)).facts
    assert (facts.title, facts.empty) == ("first", False)


def test_a_transcript_with_an_unreadable_line_is_not_known_to_be_empty():
    transcript = claude(answer("hello"))
    transcript.path.write_bytes(transcript.path.read_bytes() + b'{"type":"user","mess')
    assert not transcript.facts.empty


def test_a_spill_is_found_by_the_end_of_its_path(home):
    write(home / "root/projects/app" / SPILL, b"all\r\nof it", 1)
    moved = preview(f"C:\\old\\{SPILL}".replace("/", "\\"))
    assert claude(result(moved)).said() == [("tool", "all\r\nof it")]


def test_a_sessions_own_copy_of_a_spill_comes_first(home):
    write(home / "root/projects/app" / SPILL, b"newer", 1)
    own = File(str(write(home / "unpacked" / SPILL, b"packed", 1)), "spill", 0, 0)
    assert claude(result(preview(f"/old/{SPILL}"))).said(own) == [("tool", "packed")]


def test_a_mere_mention_or_a_foreign_path_is_not_read(home):
    ours = write(home / "root/projects/app" / SPILL, b"spilled", 1)
    foreign = write(home / uid(2) / "tool-results/out.txt", b"private", 1)
    texts = [f"ls: {ours}", preview(foreign)]
    assert claude(*map(result, texts)).said() == [("tool", text) for text in texts]


@needs_symlinks
def test_a_link_among_the_spills_is_not_followed(home):
    link = home / "root/projects/app" / SPILL
    link.parent.mkdir(parents=True)
    link.symlink_to(write(home / "root/secret.txt", b"private", 1))
    assert claude(result(preview(link))).said() == [("tool", preview(link))]


def test_a_sub_agents_brief_is_not_the_users():
    helper = claude(user("count them"), answer("two"), name="agent-a1.jsonl").file("subagent")
    main = claude(user("how many?"))
    assert main.said(helper) == [("user", "how many?")]
    assert main.said(helper, subagents=True)[1:] == [("parent", "count them"), ("assistant", "two")]


def test_a_sub_agents_brief_within_the_transcript_is_not_the_users():
    transcript = claude(user("the brief", isSidechain=True), user("mine", isSidechain=False))
    assert transcript.said() == [("parent", "the brief"), ("user", "mine")]
    assert transcript.facts.title == "mine"
