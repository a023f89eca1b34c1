"""Which names are junk, and which only look like it."""

import json
import os

import pytest

from sessionctl.stores import junk
from sessionctl.system import native
from tests.support.marks import needs_folder_links, needs_root, needs_symlinks

A = "aaaaaaaa-0000-4000-8000-000000000001"
HEX = "0123456789abcdef"
STAGING = ".codex/.tmp/marketplaces/.staging"


@pytest.mark.parametrize(
    ("store", "path"),
    [
        ("claude", f"{{claude_temp}}/-work/{A}/tasks/b5yhq.output"),
        ("claude", "{claude_temp}/-work/tasks/b5yhq.output"),
        ("claude", "{claude_cache}/-work/mcp-logs-notes/2026-01-05T20-43-06-191Z.jsonl"),
        ("codex", f"{STAGING}/marketplace-linux-Qr56St/checkout/a.md"),
        ("codex", f"{STAGING}/marketplace-upgrade-Xy34Zw/.git/HEAD"),
        ("codex", f"{STAGING}/marketplace-add-Xy34Zw/a"),
        ("codex", ".codex/tmp/arg0-linux/codex-arg0Ab12Cd/.lock"),
        ("codex", ".codex/tmp/arg0/codex-arg0Ab12Cd/apply_patch.bat"),
        ("codex", ".codex/.tmp/plugins-clone-Ab12Cd/README.md"),
        ("opencode", ".opencode/snapshot/p/objects/pack/tmp_pack_Ab12Cd"),
        ("opencode", ".opencode/snapshot/p/hash/objects/pack/tmp_pack_Ab12Cd"),
        ("pi", f"{{temp}}/pi-bash-{HEX}.log"),
        ("pi", f"{{temp}}/pi-powershell-{HEX}.log"),
        ("pi", f"{{temp}}/pi-mcp-{HEX}.txt"),
        ("pi", f"{{temp}}/pi-codemode-{HEX}.png"),
        ("copilot", ".copilot/logs/process-1799181728380-19446.log"),
    ],
)
def test_recognised(yard, store, path):
    file = yard.write(path.format(**vars(yard)))
    assert yard.offered(store) == [file]
    assert yard.offered(store, logs=False) == []


@pytest.mark.parametrize(
    ("store", "path"),
    [
        ("claude", f"{{claude_temp}}/-work/{A}/scratchpad/draft.output"),
        ("claude", f"{{claude_temp}}/-work/{A}/tasks/notes.txt"),
        ("claude", f"{{claude_temp}}/-work/{A}/tasks/b1.output/inside"),
        ("claude", "{claude_temp}/-work/scratchpad/tasks/b1.output"),
        ("claude", f"{{temp}}/claude-99999/-work/{A}/tasks/b1.output"),
        ("claude", "{claude_cache}/-work/mcp-logs-notes/mine.jsonl"),
        ("claude", "{cache}/other/-work/mcp-logs-notes/2026-01-05T20-43-06-191Z.jsonl"),
        ("codex", f"{STAGING}/marketplace-backup-Uv78Wx/README.md"),
        ("codex", f"{STAGING}/marketplace-upgrade-file"),
        ("codex", ".codex/.tmp/marketplaces/marketplace-linux-Qr56St/README.md"),
        ("codex", ".codex/.tmp/plugins/README.md"),
        ("opencode", ".opencode/snapshot/p/hash/objects/pack/pack-1a2b.pack"),
        ("pi", "{temp}/pi-bash-notes.log"),
        ("pi", f"{{temp}}/pi-bash-{HEX}.log.bak"),
        ("pi", f"{{temp}}/mine/pi-bash-{HEX}.log"),
        ("copilot", ".copilot/logs/.copilot-log.lock"),
        ("gemini", f"{{temp}}/pi-bash-{HEX}.log"),
    ],
)
def test_lookalike_is_neither_offered_nor_counted(yard, store, path):
    yard.write(path.format(**vars(yard)))
    assert yard.offered(store) == []
    assert yard.survey(store).files == {}


def test_claudes_own_variable_replaces_the_temp_folder(yard, monkeypatch):
    yard.task(A)
    monkeypatch.setenv("CLAUDE_CODE_TMPDIR", str(yard.home / "elsewhere"))
    yard.claude_temp = yard.home / "elsewhere" / yard.claude_temp.name
    moved = yard.task(A)
    assert yard.offered("claude") == [moved]


def test_a_scheduled_run_is_told_what_decides_the_places():
    assert {"CLAUDE_CODE_TMPDIR", "TMPDIR", "XDG_CACHE_HOME"} <= {*junk.variables("claude")}
    assert "TMPDIR" in junk.variables("pi")
    assert junk.variables("gemini") == ()


@needs_symlinks
def test_a_linked_file_is_left(yard):
    task = yard.task(A)
    task.with_name("b2.output").symlink_to(yard.write("transcript.jsonl"))
    assert yard.offered("claude") == [task]


@needs_folder_links
@pytest.mark.parametrize("level", range(4))
def test_no_link_on_the_way_down_is_followed(yard, level):
    folder = yard.task(A).parents[level]
    native.make_folder_link(str(folder.rename(yard.home / "documents")), str(folder))
    assert yard.offered("claude") == []


@needs_folder_links
def test_the_shared_folder_itself_may_be_a_link(yard, monkeypatch):
    name = yard.write(yard.temp / f"pi-bash-{HEX}.log").name
    native.make_folder_link(str(yard.temp), str(yard.home / "linked"))
    for variable in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(variable, str(yard.home / "linked"))
    assert yard.offered("pi") == [yard.home / "linked" / name]


@pytest.mark.parametrize("level", range(5))
def test_nothing_of_or_below_another_users_is_taken(yard, monkeypatch, level):
    task = yard.task(A)
    monkeypatch.setattr(native, "is_mine", lambda path: path != str([task, *task.parents][level]))
    assert yard.offered("claude") == []
    assert yard.survey("claude").files == {}


@needs_root
def test_a_folder_with_another_users_file_in_it_stays_whole(yard):
    yard.write(f"{STAGING}/marketplace-add-1/mine")
    os.chown(yard.write(f"{STAGING}/marketplace-add-1/theirs"), 12345, -1)
    assert yard.offered("codex") == []


def test_a_folder_that_cannot_be_listed_is_reported(yard, monkeypatch):
    closed, other, listdir = yard.task(A).parent, yard.task(A, project="-other"), os.listdir

    def refuse(path):
        if path == str(closed):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refuse)
    assert [problem.path for problem in yard.inventory("claude").problems] == [str(closed)]
    assert yard.offered("claude") == [other]


class TestQwenFolders:
    @pytest.fixture
    def sessions(self, yard):
        return [yard.session(A, project=str(yard.home / "work"))]

    def configure(self, yard, where, folder):
        yard.write(f"{where}/settings.json", json.dumps({"model": {"openAILoggingDir": folder}}))

    def test_only_projects_with_sessions_are_searched(self, yard, sessions):
        log = yard.api_log("work/logs/openai")
        yard.write("work/logs/openai/openai-notes.json")
        yard.api_log("other/logs/openai")
        assert yard.offered("qwen", sessions) == [log]

    @pytest.mark.parametrize("where", [".qwen", "work/.qwen"])
    @pytest.mark.parametrize(
        ("setting", "folder"), [("~/api", "api"), ("./api", "work/api"), ("../api", "api")]
    )
    def test_a_setting_moves_them(self, yard, sessions, where, setting, folder):
        self.configure(yard, where, setting)
        log = yard.api_log(folder)
        assert yard.offered("qwen", sessions) == [log]

    def test_a_folder_reached_twice_counts_once(self, yard, sessions):
        self.configure(yard, ".qwen", "~/work/logs/openai")
        log = yard.api_log("work/logs/openai")
        assert yard.offered("qwen", sessions) == [log]

    @pytest.mark.parametrize("project", ["work", "{home}/a\0b", "{home}/gone"])
    def test_a_project_that_is_no_folder_is_passed_over(self, yard, project):
        yard.api_log("work/logs/openai")
        sessions = [yard.session(A, project=project.format(home=yard.home))]
        assert yard.offered("qwen", sessions) == []
