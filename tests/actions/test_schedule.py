"""schedule, against stand-ins for the schedulers' programs."""

import json
import re

import pytest

from sessionctl import stores
from sessionctl.actions import schedule
from sessionctl.demo.builder import write
from sessionctl.schedule.crontab import MARK
from tests.support.marks import posix_only
from tests.support.schedulers import Machine

THEIRS = b"MAILTO=me\n\n# caf\xe9 \x0c\n0 0 * * * sessionctl doctor\r\n"
OURS = f"17 3 * * * HOME=/home/me /usr/bin/sessionctl gc --quiet {MARK}\n".encode()
each_scheduler = pytest.mark.parametrize("name", schedule.SCHEDULERS)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@each_scheduler
def test_install_status_and_remove(ctl, home, machine, monkeypatch, name):
    machine.has(name)
    sessions = str(home / "it's 100% $5 & 会话")
    monkeypatch.setenv("BILI_SESSIONS_DIR", sessions)
    assert ctl.json("schedule")["installed"] is False

    ctl("schedule", "install")
    assert "already" in ctl("schedule", "install").err
    status = ctl.json("schedule", "install", "--older-than", "30d")
    assert status["scheduler"] == name
    assert "gc --quiet --older-than=30d" in status["line"]
    assert status["warnings"] == []
    assert machine.state(name).exists()
    assert schedule.installed()[0].environment["BILI_SESSIONS_DIR"] == sessions

    assert ctl.json("schedule", "remove")["installed"] is False
    assert not machine.state(name).exists() or not machine.state(name).read_bytes()
    assert "not installed" in ctl("schedule", "remove").err


def test_one_cron_line_is_managed_and_the_others_are_left_alone(ctl, machine):
    machine.has("cron")
    machine.state("cron").write_bytes(THEIRS + OURS + OURS)
    line = ctl.json("schedule", "install", "--at", "4:05", "--logs")["line"]
    assert machine.state("cron").read_bytes() == THEIRS + line.encode() + b"\n"
    assert re.fullmatch(rf"5 4 \* \* \* HOME=.* gc --quiet --logs {MARK}", line)
    ctl("schedule", "remove")
    assert machine.state("cron").read_bytes() == THEIRS


@pytest.mark.parametrize("name", ["systemd", "launchd"])
def test_a_cron_line_is_found_and_replaced(ctl, machine, name):
    machine.has(name, "cron")
    machine.state("cron").write_bytes(OURS + THEIRS)
    assert ctl.json("schedule")["scheduler"] == "cron"
    assert "in place of a crontab line" in ctl("schedule", "install").err
    assert machine.state("cron").read_bytes() == THEIRS
    assert machine.state(name).exists()


def test_cron_takes_over_where_systemd_does_not_answer(ctl, home, machine):
    machine.has("systemd", "cron")
    ctl("schedule", "install")
    machine.refuses("systemd", "--user")
    assert ctl.json("schedule", "install")["scheduler"] == "cron"
    assert list((home / ".config/systemd/user").iterdir()) == []


@pytest.mark.parametrize(
    ("name", "word"),
    [("systemd", "enable"), ("launchd", "bootstrap"), ("cron", "-l"), ("cron", "-")],
)
def test_a_failed_install_leaves_the_old_job_alone(ctl, machine, name, word):
    machine.has("launchd" if name == "launchd" else "systemd", "cron")
    machine.state("cron").write_bytes(OURS + THEIRS)
    machine.refuses(name, word)
    assert "it will not" in ctl("schedule", "install", status=1).err
    assert machine.state("cron").read_bytes() == OURS + THEIRS
    machine.refuses(name, "nothing")
    assert [job.scheduler for job in schedule.installed()] == ["cron"]


def test_without_a_scheduler_status_still_tells_of_the_runs(ctl, proxy):
    ctl("gc")
    assert "--print" in ctl("schedule", "install", status=1).err
    assert ctl.json("schedule")["lastSuccessfulRun"]


def test_status_tells_of_a_job_that_cannot_run(ctl, home, machine):
    machine.has("systemd", "cron")
    ctl("schedule", "install")
    machine.state("systemd").unlink()
    machine.state("cron").write_text(f"17 3 * * * '{home / 'gone'}' gc {MARK}\n")
    off, doubled, missing = ctl.json("schedule")["warnings"]
    assert "switched off" in off
    assert "both have the job" in doubled
    assert "gone, which is not there" in missing


@each_scheduler
def test_roots_and_policy_are_carried_but_never_the_key(ctl, home, monkeypatch, name):
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", "5e" * 32)
    monkeypatch.setenv("BILI_SESSION_GC_MAX_AGE_DAYS", "45")
    printed = ctl("schedule", "install", "--print", "--format", name).out
    assert "MAX_AGE_DAYS" in printed
    assert "5e5e" not in printed


def test_a_relative_root_is_made_absolute_and_a_tilde_is_left(home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", "relative")
    monkeypatch.setenv("QWEN_HOME", "~/qwen")
    carried = schedule.plan(schedule.TidyOptions()).job.environment
    assert carried["CODEX_HOME"] == str(home / "relative")
    assert carried["QWEN_HOME"] == "~/qwen"


def test_tidy_is_given_its_options(ctl):
    options = "--archive-after=60d --compress-after=never --keep-removed=1w --backup=all --store=pi"
    printed = ctl("schedule", "install", "--tidy", "--print", *options.split()).out
    assert f"tidy --yes --quiet {options}" in printed


def test_tidy_carries_the_variables_of_every_store(home, monkeypatch):
    names = {name for store in stores.EVERY for name in stores.open_store(store).variables}
    for name in names - {"BILI_CONFIG_FILE"}:
        monkeypatch.setenv(name, str(home))
    carried = schedule.plan(schedule.TidyOptions()).job.environment
    assert names - set(carried) == {"BILI_CONFIG_FILE"}


def test_one_broken_config_stops_only_a_job_for_that_store_alone(ctl, home, machine, monkeypatch):
    machine.has("cron")
    write(home / ".config/billion-context/billion-context.json", b"{", 0)
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(home / "kept"))
    ctl("schedule", "install", status=2)
    done = ctl("schedule", "install", "--tidy")
    assert "billion-context.json" in done.err
    assert "BILI_SESSIONS_DIR" in done.out


def test_a_bad_gc_setting_of_the_proxy_is_refused(ctl, home):
    config = b'{"sessions": {"gc": {"maxAgeDays": 0.5}}}'
    write(home / ".config/billion-context/billion-context.json", config, 0)
    assert "maxAgeDays" in ctl("schedule", "--print", status=2).err
    ctl("schedule", "--print", "--store", "claude")


@pytest.mark.parametrize(
    "bad",
    [
        ["--at", "25:00"],
        ["--older-than", "0"],
        ["--older-than", ""],
        ["--max-size", "1\nGB"],
        ["--store", "nothing"],
        ["--archive-after", "9d"],
        ["--tidy", "--archive-after", "3m"],
        ["--tidy", "--backup", "some"],
        ["--tidy", "--older-than", "9d"],
    ],
    ids=json.dumps,
)
def test_a_job_that_would_fail_is_not_installed(ctl, machine, bad):
    machine.has("cron")
    ctl("schedule", "install", *bad, status=2)
    assert not machine.state("cron").exists()


def test_a_newline_cannot_add_a_line(ctl, monkeypatch):
    monkeypatch.setenv("BILI_SESSIONS_DIR", "/a\n* * * * * other")
    assert "control character" in ctl("schedule", "install", status=2).err


@posix_only("names that are not Unicode")
def test_a_name_that_a_scheduler_cannot_hold_is_refused(ctl, machine, monkeypatch):
    machine.has("systemd")
    monkeypatch.setenv("BILI_SESSIONS_DIR", "/caf\udce9")
    assert "not valid UTF-8" in ctl("schedule", "install", status=2).err
