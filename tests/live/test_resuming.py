"""Whatever sessionctl did in between, the agent sends the model the session's history."""

import pytest

from sessionctl.model import DAY

AGENTS = ("claude", "codex", "copilot", "gemini", "opencode", "pi", "qwen")
FIRST, SECOND = "About apples", "About pears"


@pytest.mark.parametrize("agent", AGENTS)
def test_after_archive_and_restore(machine, agent):
    session = machine.start(agent, FIRST)
    machine.ctl("archive", session)
    assert not machine.resume(agent, session).remembers(FIRST), "it never left"

    machine.ctl("restore", session)
    turn = machine.resume(agent, session)
    assert turn.exit == 0, turn.output
    assert turn.remembers(FIRST)


@pytest.mark.parametrize("agent", AGENTS)
def test_after_tidy_and_restore_to_a_moved_project(machine, agent):
    session = machine.start(agent, FIRST)
    done = machine.ctl("tidy", "--yes", after=40 * DAY)["items"]
    assert (session, "archive") in [(item["session"], item["action"]) for item in done]

    old, machine.project = machine.project, machine.project.rename(machine.home / "moved here")
    machine.ctl("restore", session, "--map", f"{old}={machine.project}")
    turn = machine.resume(agent, session)
    assert turn.exit == 0, turn.output
    assert turn.remembers(FIRST)


class TestCodexFork:
    @pytest.fixture
    def base(self, machine):
        return machine.start("codex", FIRST)

    @pytest.fixture
    def fork(self, machine, base):
        return machine.fork_codex(base, SECOND)

    def test_after_compress(self, machine, base, fork):
        machine.ctl("compress", base, fork)
        rollouts = (machine.home / ".codex/sessions").rglob("rollout-*")
        assert [path.suffix for path in rollouts] == [".zst", ".zst"]

        assert machine.resume("codex", fork).remembers(FIRST, SECOND)
        assert machine.resume("codex", base).remembers(FIRST)

    def test_restoring_it_brings_its_base_back(self, machine, base, fork):
        machine.ctl("archive", base, fork)
        assert not list((machine.home / ".codex/sessions").rglob("rollout-*"))

        machine.ctl("restore", fork)
        assert machine.resume("codex", fork).remembers(FIRST, SECOND)
