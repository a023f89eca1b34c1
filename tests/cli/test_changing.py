"""How the commands that change sessions show a plan, ask, and end."""

import pytest

from sessionctl.model.units import size_text
from tests.support.agents import uid
from tests.support.running import tree

A = uid(1)


@pytest.fixture
def idle(agents):
    return agents.pi(A, result="text " * 9999)


class TestTidy:
    def test_it_shows_an_estimate_and_a_no_changes_nothing(self, idle, ctl, home, answer):
        estimate, before = size_text(ctl.json("tidy", "-n")["bytesReclaimable"]), tree(home)
        answer("n")
        assert f"tidy would free about {estimate}." in ctl("tidy", status=1).err
        assert tree(home) == before

    def test_without_a_terminal_it_names_the_flag(self, idle, ctl):
        assert "--yes" in ctl("tidy", status=2).err
        assert idle.exists()

    def test_it_ends_with_what_was_freed_and_the_way_back(self, idle, ctl, answer):
        size = idle.stat().st_size
        answer("y")
        shown = ctl("tidy").out
        assert f"Freed {size_text(size - ctl.json('show', A)['bytes'])}." in shown
        assert "sessionctl restore SESSION" in shown

    def test_backups_alone_are_said_to_use_space(self, agents, ctl):
        agents.claude(A, 2)
        assert "tidy would use about" in ctl("tidy", "-n").out
        assert "Used " in ctl("tidy", "--yes").out

    def test_it_warns_that_the_proxy_starts_an_archived_session_afresh(self, proxy, ctl):
        proxy.session("s", 400, summary="x")
        assert "starts it afresh" in ctl("tidy", "-n").out


@pytest.mark.parametrize(
    "line",
    ["tidy", "compress", "archive --empty", "rm --empty", "restore --empty", "rm --empty -n"],
)
def test_nothing_to_do_is_said_without_a_question(ctl, line):
    assert ctl(*line.split()).out.startswith("There is nothing to ")


@pytest.mark.parametrize(
    ("line", "advice"), [("archive --older-than 1d", "--store all"), ("gc", "sessionctl tidy")]
)
def test_a_command_for_the_proxy_alone_says_how_to_reach_the_agents(idle, ctl, line, advice):
    assert advice in ctl(*line.split()).err


def test_a_pinned_session_is_refused_with_the_way_out(idle, ctl):
    ctl("pin", A)
    refused = ctl("rm", A, status=1)
    assert refused.out == ""
    assert "sessionctl unpin" in refused.err


@pytest.mark.parametrize(("verb", "advice"), [("rm", "--now"), ("archive", "idle for an hour")])
def test_a_recent_session_is_refused_with_the_way_out(agents, ctl, verb, advice):
    agents.pi(A, 0)
    assert advice in ctl(verb, A, status=1).err


def test_restore_says_beforehand_that_a_project_is_elsewhere(idle, ctl, home):
    ctl("archive", A)
    (home / "src/app").mkdir(parents=True)
    assert "--map OLD=NEW" in ctl("restore", A, "-n").out
    assert "--map" not in ctl("restore", A, "-n", "--map", f"/code={home / 'src'}").out
