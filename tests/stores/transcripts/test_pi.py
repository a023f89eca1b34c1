from tests.stores.transcripts.reading import Transcript


def message(role, **more):
    return {"type": "message", "message": {"role": role} | more}


def test_skills_and_shell_commands_are_as_they_were_typed():
    skill = message("user", content='<skill name="pdf" location="/x">\nHow to\n</skill>\n\nread it')
    shell = message("bashExecution", command="ls", output="a.txt")
    said = Transcript("pi", skill, shell).said()
    assert said == [("user", "/skill:pdf read it"), ("user", "!ls"), ("tool", "a.txt")]


def test_a_spill_is_read_while_it_is_still_in_the_temp_folder(temp):
    result = message("toolResult", content="end", details={"fullOutputPath": "/t/pi-bash-1f.log"})
    assert Transcript("pi", result).said()[0][1].startswith("end")
    (temp / "pi-bash-1f.log").write_bytes(b"start to end")
    assert Transcript("pi", result).said() == [("tool", "start to end")]


def test_the_last_name_is_the_title_wherever_it_stands():
    talk = [message("assistant", content="word " * 20_000)] * 15
    names = [{"type": "session_info", "name": name} for name in ("Old", "New")]
    assert Transcript("pi", names[0], *talk, names[1], *talk).facts.title == "New"
