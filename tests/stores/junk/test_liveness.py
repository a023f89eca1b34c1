"""When junk is dead."""

import json
import os

import pytest

from sessionctl.model import Reason
from sessionctl.system import native
from sessionctl.system.files import look
from sessionctl.system.locks import locked
from tests.support.marks import needs_symlinks

A, B = (f"aaaaaaaa-0000-4000-8000-00000000000{n}" for n in (1, 2))
STAGED = ".codex/.tmp/marketplaces/.staging/marketplace-linux-Qr56St"


def line(session):
    return json.dumps({"debug": "connected", "sessionId": session}) + "\n"


def test_a_live_session_keeps_only_its_own(yard):
    yard.task(A), yard.mcp_log(line(A))
    others = [yard.task(B), yard.mcp_log(line(B), 1)]
    assert yard.offered("claude", live={A}) == sorted(others)


def test_a_session_pinned_in_its_program_keeps_its_own(yard):
    yard.task(A)
    assert yard.offered("claude", [yard.session(A, in_use=Reason("pinned", ""))]) == []


def test_a_long_log_belongs_to_the_sessions_at_both_ends(yard):
    yard.mcp_log(line(A) * 5_000 + line(B))
    (loose,) = yard.inventory("claude").loose_files
    assert sorted(loose.claimed_by) == [A, B]


def test_what_names_no_session_could_be_that_of_any_in_its_project(yard):
    yard.task("", project="-my-work"), yard.mcp_log("{}", project="-my-work")
    elsewhere = yard.task("", project="-other")
    assert yard.offered("claude", [yard.session(A, project="/my.work")], {A}) == [elsewhere]


def test_pi_output_belongs_to_the_transcript_that_names_it(yard):
    output = yard.write(yard.temp / "pi-bash-0123456789abcdef.log")
    transcript = yard.write("a.jsonl", json.dumps({"fullOutputPath": str(output)}))
    sessions = [yard.session(A, files=(look(str(transcript), "transcript"),)), yard.session(B)]
    (loose,) = yard.inventory("pi", sessions).loose_files
    assert loose.claimed_by == (A,)


def test_a_transcript_that_cannot_be_read_may_name_any_pi_output(yard):
    yard.write(yard.temp / "pi-bash-0123456789abcdef.log")
    transcript = yard.write("a.jsonl")
    sessions = [yard.session(A, files=(look(str(transcript), "transcript"),))]
    transcript.unlink()
    assert yard.offered("pi", sessions, live={A}) == []


def test_unknown_liveness_keeps_only_what_sessions_own(yard):
    yard.task(A)
    staged = yard.write(f"{STAGED}/a")
    assert yard.offered("claude", live=None) == []
    assert yard.offered("codex", live=None) == [staged]


def test_what_stays_is_spared_for_the_agents_other_homes(yard):
    task, _ = yard.task(A), yard.task(B)
    assert yard.inventory("claude", live={A}).spared == {str(task)}


class TestRetention:
    def test_claudes_covers_mcp_logs_and_not_task_output(self, yard):
        yard.write(".claude/settings.json", '\ufeff{"cleanupPeriodDays": 90}')
        yard.mcp_log("", days=89)
        past = [yard.mcp_log("", 1, days=91), yard.task(A, days=10)]
        assert yard.offered("claude") == sorted(past)

    def test_unreadable_settings_keep_what_they_could_cover(self, yard):
        yard.write(".claude/settings.json", "{")
        yard.mcp_log("")
        task = yard.task(A)
        assert yard.offered("claude") == [task]

    @pytest.mark.parametrize(
        ("user", "project", "goes"), [(200, 1, False), (1, 200, False), (90, 0, True)]
    )
    def test_the_longer_of_qwens_holds(self, yard, user, project, goes):
        for where, days in ((".qwen", user), ("work/.qwen", project)):
            settings = {"model": {"openAILogRetentionDays": days}}
            yard.write(f"{where}/settings.json", json.dumps(settings))
        log = yard.api_log("work/logs/openai", days=100)
        sessions = [yard.session(A, project=str(yard.home / "work"))]
        assert yard.offered("qwen", sessions) == [log] * goes

    def test_a_folder_that_projects_share_gets_the_longest(self, yard):
        yard.write(".qwen/settings.json", '{"model": {"openAILoggingDir": "~/api"}}')
        yard.write("work/.qwen/settings.json", '{"model": {"openAILogRetentionDays": 200}}')
        yard.api_log("api", days=100)
        assert yard.offered("qwen", [yard.session(A, project=str(yard.home / "work"))]) == []


class TestFolders:
    def test_a_part_that_cannot_be_listed_keeps_all(self, yard, monkeypatch):
        yard.write(f"{STAGED}/old")
        closed, list_folder = yard.write(f"{STAGED}/closed/file").parent, native.list_folder

        def refuse(path):
            if path == str(closed):
                raise PermissionError(13, "Permission denied")
            return list_folder(path)

        monkeypatch.setattr(native, "list_folder", refuse)
        assert yard.offered("codex") == []

    def test_one_recent_file_keeps_all(self, yard):
        yard.write(f"{STAGED}/old"), yard.write(f"{STAGED}/deep/new", days=6)
        assert yard.offered("codex") == []

    def test_one_open_file_keeps_all(self, yard, hold_open):
        yard.write(f"{STAGED}/closed")
        hold_open(yard.write(f"{STAGED}/open"))
        assert yard.offered("codex") == []

    def test_only_a_held_lock_keeps(self, yard):
        lock = yard.write(f"{STAGED}/.lock", "")
        with locked(str(lock)):
            assert yard.offered("codex") == []
        assert yard.offered("codex") == [lock]

    def test_every_level_is_pruned(self, yard):
        file = yard.write(f"{STAGED}/a/b/file")
        assert {*yard.inventory("codex").folders} == {*map(str, file.parents[:3])}

    @needs_symlinks
    def test_the_lock_stays_with_links_so_that_codex_can_finish_the_job(self, yard):
        file, _ = yard.write(f"{STAGED}/file"), yard.write(f"{STAGED}/.lock")
        file.with_name("link").symlink_to(yard.write("documents/report.txt").parent)
        assert yard.offered("codex") == [file]


class TestClaudeVersions:
    @pytest.fixture
    def versions(self, yard):
        (yard.home / ".local/bin").mkdir(parents=True)
        numbers = (9, 100, 101, 102, 103)
        return {n: yard.write(f".local/share/claude/versions/2.1.{n}") for n in numbers}

    @pytest.fixture
    def newest_is_launched(self, yard, versions, monkeypatch):
        """As through a symlink, which not every account can make."""
        link, realpath = {str(yard.home / ".local/bin/claude"): versions[103]}, os.path.realpath
        monkeypatch.setattr(os.path, "realpath", lambda p, **how: realpath(link.get(p, p), **how))

    @needs_symlinks
    @pytest.mark.parametrize(("launched", "dead"), [(9, [100, 101]), (103, [100, 9])])
    def test_the_one_in_use_and_two_spares_stay(self, yard, versions, launched, dead):
        (yard.home / ".local/bin/claude").symlink_to(versions[launched])
        assert yard.offered("claude") == [versions[n] for n in dead]

    def test_all_stay_beside_a_launcher_that_is_a_copy(self, yard, versions):
        yard.write(".local/bin/claude")
        assert yard.offered("claude") == []

    @needs_symlinks
    @pytest.mark.parametrize("target", ["wrapper.sh", ".local/share/claude/versions/2.1.999"])
    def test_all_stay_if_the_link_leads_to_no_version(self, yard, versions, target):
        yard.write("wrapper.sh")
        (yard.home / ".local/bin/claude").symlink_to(yard.home / target)
        assert yard.offered("claude") == []

    @pytest.mark.usefixtures("newest_is_launched")
    @pytest.mark.parametrize(
        ("name", "text", "stays"),
        [
            ("2.1.9.lock", json.dumps({"pid": os.getpid()}), True),
            ("2.1.9#7.lock", json.dumps({"pid": os.getpid()}), True),
            ("2.1.9.lock", "{", True),
            ("2.1.9.lock", json.dumps({"pid": 2**31 - 2}), False),
            ("2.1.90.lock", json.dumps({"pid": os.getpid()}), False),
        ],
        ids=["live", "live-numbered", "torn", "dead", "another-version"],
    )
    def test_a_lock_keeps_while_its_process_lives(self, yard, versions, name, text, stays):
        yard.write(f".local/state/claude/locks/{name}", text)
        assert (versions[9] not in yard.offered("claude")) == stays

    @pytest.mark.usefixtures("newest_is_launched")
    def test_all_stay_if_the_locks_cannot_be_listed(self, yard, versions):
        yard.write(".local/state/claude/locks")
        assert yard.offered("claude") == []


class TestCopilotVersions:
    def install(self, yard, version, platform="linux-x64"):
        return yard.write(yard.cache / "copilot/pkg" / platform / version / "app.js")

    @pytest.mark.parametrize(
        ("older", "newer"), [("1.0.9", "1.0.10"), ("1.0.9-1", "1.0.9"), ("1.0.9-2", "1.0.9-10")]
    )
    def test_the_newest_of_each_platform_stays(self, yard, older, newer):
        old, _ = self.install(yard, older), self.install(yard, newer)
        self.install(yard, "0.0.1", "universal")
        assert yard.offered("copilot") == [old]

    def test_a_stray_file_is_no_newer_version(self, yard):
        yard.write(self.install(yard, "1.0.9").parent.with_name("1.0.10"))
        assert yard.offered("copilot") == []

    def test_a_held_one_stays(self, yard):
        old, _ = self.install(yard, "1.0.9"), self.install(yard, "1.0.10")
        with locked(str(yard.write(old.with_name("inuse.7.hold"), ""))):
            assert yard.offered("copilot") == []

    def test_those_in_the_home_go_too(self, yard):
        old, _ = (yard.write(f".copilot/pkg/universal/1.0.{n}/app.js") for n in (1, 2))
        assert yard.offered("copilot") == [old]
