"""What doctor and rm --purge are told."""

import json

import pytest

from sessionctl.model import Survey
from sessionctl.stores import junk
from sessionctl.stores.junk import writers
from sessionctl.system.files import look
from tests.support.marks import needs_proc, not_on_wine

A, B = (f"aaaaaaaa-0000-4000-8000-00000000000{n}" for n in (1, 2))


def test_a_shared_folder_becomes_a_root_that_holds_only_junk(yard):
    output = yard.write(yard.temp / "pi-bash-0123456789abcdef.log", days=0)
    yard.write(yard.temp / "build.log")
    survey = yard.survey("pi")
    (root,) = survey.roots
    assert root.path == str(yard.temp)
    assert [file.path for file in survey.files[root.name]] == [str(output)]


def test_each_project_is_a_root_of_its_own(yard):
    logs = [yard.api_log(f"{name}/logs/openai") for name in "abc"]
    survey = yard.survey("qwen", [yard.session(n, project=str(yard.home / n)) for n in "abcd"])
    assert [file.path for root in survey.roots for file in survey.files[root.name]] == list(
        map(str, logs)
    )


def test_junk_in_the_home_is_counted_once_under_its_kind(yard):
    paths = yard.write(".copilot/config.json"), yard.write(".copilot/logs/process-1-2.log")
    survey = yard.survey("copilot", home=[look(str(path), "unrecognised") for path in paths])
    assert [file.kind for file in survey.files["home"]] == ["unrecognised", "process-log"]
    assert survey.roots == []


def test_traces_are_the_sessions_own_at_any_age(yard):
    own = [yard.task(A, days=0), yard.mcp_log(json.dumps({"sessionId": A}))]
    yard.task(B), yard.mcp_log(json.dumps({"sessionId": B}), 1)
    traces = junk.traces(yard.store("claude"), [yard.session(A)])
    assert [trace.path for trace in traces] == list(map(str, own))


def test_api_logs_that_name_no_session_are_traced_by_their_folder(yard):
    folder = yard.api_log("work/logs/openai").parent
    yard.write(folder / "openai-2026-01-05T20-43-11.557Z-9b407544-side-query.json")
    traces = junk.traces(yard.store("qwen"), [yard.session(A, project=str(yard.home / "work"))])
    assert [trace.path for trace in traces] == [str(folder)]


class TestGrowing:
    @pytest.fixture(autouse=True)
    def small_is_huge(self, monkeypatch):
        monkeypatch.setattr(writers, "HUGE", 100)

    @not_on_wine("Restart Manager, which names a holder")
    def test_its_writer_is_named(self, yard, hold_open):
        task = yard.task(A, text="x" * 100, days=0.01)
        pid = hold_open(task)
        (finding,) = yard.survey("claude").findings
        assert finding.code == "file-growing"
        assert str(task) in finding.message
        assert f"process {pid}" in finding.message

    def test_a_log_that_is_reopened_for_each_line_is_noticed(self, yard):
        yard.mcp_log("x" * 100, days=0)
        assert [finding.code for finding in yard.survey("claude").findings] == ["file-growing"]

    def test_a_stores_own_logs_count_too(self, yard):
        log = look(str(yard.write(".claude/debug/a.txt", "x" * 100, days=0)))
        (finding,) = yard.scan("claude").counted_in(Survey({}), [log]).findings
        assert log.path in finding.message

    def test_small_idle_and_closed_files_are_not_reported(self, yard, hold_open):
        hold_open(yard.task(A, text="x" * 99, days=0))
        hold_open(yard.task(B, text="x" * 100, days=1))
        yard.mcp_log("x" * 100, days=0.01)
        assert yard.survey("claude").findings == []


@needs_proc
@pytest.mark.parametrize(
    ("path", "size", "told"),
    [
        (".pi/sessions/a.jsonl", 1_000_000, True),
        ("{temp}/pi-bash-0123456789abcdef.log", 1_000_000, True),
        ("{temp}/pi-bash-0123456789abcdef.log", 1_000, False),
        ("{temp}/build.log", 1_000_000, False),
    ],
)
def test_who_holds_a_deleted_file_of_the_agents(yard, hold_open, path, size, told):
    file = yard.write(path.format(temp=yard.temp), "x" * size)
    pid = hold_open(file)
    file.unlink()
    findings = yard.survey("pi").findings
    assert [(f.code, f"process {pid}" in f.fix) for f in findings] == [
        ("deleted-but-held", True)
    ] * told
