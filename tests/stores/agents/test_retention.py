"""When each agent deletes sessions by itself."""

import time
from math import inf

import pytest

from sessionctl.model import DAY
from sessionctl.stores import open_store
from tests.support.agents import uid
from tests.support.frames import rewrite
from tests.support.scanning import policy, sessions, survey

A, B = uid(1), uid(2)


def days_left(name):
    return {key: round((when - time.time()) / DAY) for key, when in survey(name).expiring.items()}


def max_days(name, kind="transcript"):
    retention = open_store(name).retention(sessions(name)[A], kind, policy())
    return retention and retention.max_age / DAY


@pytest.mark.parametrize(
    ("files", "days"),
    [
        ({}, 30),
        ({".claude/settings.json": 45}, 45),
        ({".claude/settings.json": 0}, inf),
        ({".claude/settings.json": "45"}, inf),
        ({".claude/settings.json": 45, "machine/managed-settings.json": 60}, 60),
        ({"machine/managed-settings.json": 60, "machine/managed-settings.d/a.json": 20}, 20),
    ],
)
def test_claudes_period(agents, files, days):
    agents.claude(A, 10)
    for path, value in files.items():
        agents.file(path, {"cleanupPeriodDays": value})
    assert max_days("claude") == days
    assert days_left("claude") == ({A: days - 10} if days < inf else {})


def test_one_projects_setting_sweeps_every_claude_project(agents, home):
    agents.claude(A, 10)
    agents.file(f".claude/projects/-p/{B}.jsonl", {"cwd": str(home / "p")}, 10)
    agents.file(".claude/settings.json", {"cleanupPeriodDays": 36500})
    agents.file("p/.claude/settings.local.json", {"cleanupPeriodDays": 15})
    assert days_left("claude") == {A: 5, B: 5}


def test_claude_goes_by_the_files_time(agents):
    path = agents.claude(A, 90)
    agents.file(path, path.read_bytes(), 10)
    assert days_left("claude") == {A: 20}


def gemini_settings(agents, path, **retention):
    agents.file(path, {"general": {"sessionRetention": retention}})


@pytest.mark.parametrize(
    ("retention", "days"),
    [
        ({}, 30),
        ({"maxAge": "2w"}, 14),
        ({"maxCount": 5}, 30),
        ({"maxAge": "48h", "minRetention": "nonsense"}, 2),
        ({"enabled": False}, inf),
        ({"maxAge": "1y"}, inf),
        ({"maxAge": 30}, inf),
        ({"maxAge": "0d"}, inf),
        ({"maxAge": "12h"}, inf),
        ({"maxAge": "2d", "minRetention": "1w"}, inf),
        ({"maxCount": 0}, inf),
    ],
)
def test_geminis_period(agents, retention, days):
    agents.gemini(A, 10)
    gemini_settings(agents, ".gemini/settings.json", **retention)
    assert max_days("gemini") == days
    assert days_left("gemini") == ({A: days - 10} if days < inf else {})


def test_geminis_layers(agents, home):
    agents.gemini(A, 10), agents.gemini(B, 10, project="other")
    agents.file(".gemini/tmp/app/.project_root", str(home / "app").encode())
    gemini_settings(agents, ".gemini/settings.json", enabled=False, maxAge="20d")
    gemini_settings(agents, "app/.gemini/settings.json", enabled=True)
    assert days_left("gemini") == {A: 10}
    gemini_settings(agents, "machine/settings.json", enabled=False)
    assert days_left("gemini") == {}


def test_gemini_deletes_the_surplus_of_a_project_at_once(agents):
    agents.gemini(A, 2), agents.gemini(B, 1), agents.gemini(uid(3), 5, project="other")
    gemini_settings(agents, ".gemini/settings.json", maxCount=1)
    assert days_left("gemini") == {A: 0, B: 29, uid(3): 25}


def test_gemini_deletes_a_file_without_a_header_at_once(agents):
    rewrite(agents.gemini(A, 1), lambda data: data.partition(b"\n")[2])
    assert list(days_left("gemini").values()) == [0]


def test_qwen_sweeps_companions_only(agents):
    agents.qwen(A), agents.file(".qwen/settings.json", {"general": {"cleanupPeriodDays": 5}})
    assert max_days("qwen") is None
    assert max_days("qwen", "file-history") == 5
    assert max_days("qwen", "spill") == 1
    assert days_left("qwen") == {}
