"""tidy: what each step takes, what it promises, and what a fault leaves."""

import base64
import os
import random
from pathlib import Path

import pytest

from sessionctl.actions.tidy import tidy
from sessionctl.engine import plans
from sessionctl.engine.workspace import Workspace
from sessionctl.model import ByteCount
from sessionctl.state import paths
from tests.support.agent_databases import opencode
from tests.support.agents import uid
from tests.support.archives import archives, configure, purposes
from tests.support.running import (
    at_step,
    holding_open,
    interrupt,
    on_a_small_volume,
    spawn,
    tree,
)
from tests.support.surroundings import Drive, days_pass

A, B, C, D, E = map(uid, range(1, 6))
CODEX = {"cli_version": "0.160.0"}


def actions(ctl, *flags, status=0):
    done = ctl.json("tidy", "--yes", *flags, status=status)
    return {item["session"]: item["action"] for item in done["items"]}


def prose(seed, words):
    """Text that packs about as well as a conversation."""
    chance = random.Random(seed)
    vocabulary = [chance.randbytes(4).hex() for _ in range(500)]
    return " ".join(chance.choices(vocabulary, k=words))


@pytest.fixture
def one_of_each(proxy, agents, ctl, monkeypatch):
    agents.pi(E)
    ctl("rm", E)
    days_pass(monkeypatch, 31)
    proxy.session("expired", 8)
    agents.pi(A, 31)
    agents.codex(B, 4, **CODEX)
    agents.claude(C, 1)
    agents.qwen(D, 29)
    return {"expired": "collect", A: "archive", B: "compress", C: "backup", E: "expire"}


def test_each_step_takes_its_own(one_of_each, ctl):
    assert actions(ctl) == one_of_each
    assert ctl.listed() == {A: True, B: False, C: False, D: False}
    assert ctl.listed("--removed") == {}


def test_a_dry_run_is_the_plan_and_changes_nothing(one_of_each, ctl, home):
    before = tree(home, times=True), archives(home)
    assert actions(ctl, "--dry-run") == one_of_each
    assert (tree(home, times=True), archives(home)) == before


def test_a_second_run_has_nothing_to_do(one_of_each, ctl):
    ctl("tidy", "--yes")
    assert actions(ctl) == {}


def test_without_a_terminal_it_needs_a_yes(one_of_each, ctl, home):
    before = tree(home), archives(home)
    assert "--yes" in ctl("tidy", status=2).err
    assert (tree(home), archives(home)) == before


def test_quiet_is_silent(one_of_each, ctl):
    done = ctl("tidy", "--yes", "--quiet")
    assert (done.out, done.err) == ("", "")


def test_bytes_freed_is_what_happened_on_disk(one_of_each, ctl, home):
    def used():
        theirs = sum(file[1] for file in tree(home).values())
        return theirs + sum(archive.stat().st_size for archive in archives(home))

    before, done = used(), ctl.json("tidy", "--yes")
    assert done["bytesFreed"] == before - used()
    assert done["bytesFreed"] == sum(item["bytes"] for item in done["items"])


def test_everything_comes_back_byte_for_byte(agents, ctl, home):
    agents.claude(A)
    agents.file(f".claude/file-history/{A}/h@v1")
    agents.codex(B, 4, **CODEX)
    agents.gemini(C)
    before = tree(home)
    ctl("tidy", "--yes")
    ctl("restore", "--store", "all", "--yes")
    assert tree(home) == before


def test_the_proxy_waits_a_year(proxy, ctl):
    proxy.session("waits", 364, summary="x")
    proxy.session("goes", 366, summary="x")
    assert actions(ctl) == {"goes": "archive"}


def test_stored_tool_results_are_archived_where_gc_would_remove_them(proxy, ctl):
    proxy.session("s", 8)
    proxy.companion("s", {"m00003": "held only here"}, 8)
    assert actions(ctl, "--archive-after", "never") == {}
    assert actions(ctl) == {"s": "archive"}
    assert ctl("export", "s", "m00003", "-o", "-").out == "held only here"


def test_an_orphaned_folder_is_archived_once_it_is_old(agents, ctl, home):
    old = agents.file(f".claude/projects/-code-app/{A}/subagents/a.jsonl", age=31)
    young = agents.file(f".claude/projects/-code-app/{B}/subagents/a.jsonl", age=29)
    assert actions(ctl) == {A: "archive"}
    assert young.exists()
    ctl("restore", A)
    assert old.exists()


def test_an_idle_sub_agent_waits_for_its_parent(agents, ctl):
    agents.codex(A, 1)
    agents.codex(B, 40, parent_thread_id=A)
    done = ctl.json("tidy", "--yes", "--compress-after", "never")
    assert done["items"] == []
    assert done["kept"] == []


def test_a_session_whose_dependant_is_collected_is_archived_in_the_same_run(proxy, ctl):
    proxy.session("parent", 400, summary="x")
    proxy.session("child", 8, metadata={"derivedFromSessionId": "parent"})
    assert actions(ctl) == {"child": "collect", "parent": "archive"}


@pytest.mark.parametrize(("name", "age", "meta"), [("pi", 40, {}), ("codex", 4, CODEX)])
def test_a_restore_counts_as_activity(agents, ctl, monkeypatch, name, age, meta):
    getattr(agents, name)(A, age, **meta)
    first = actions(ctl)
    ctl("restore", A)
    days_pass(monkeypatch, 1)
    assert actions(ctl) == {}
    days_pass(monkeypatch, age - 1)
    assert actions(ctl) == first


def test_a_guard_keeps_its_session_alone_and_is_no_failure(agents, ctl):
    agents.pi(A)
    agents.pi(B)
    ctl("pin", A)
    with holding_open(agents.pi(C)):
        assert ctl.kept("tidy", "--yes", status=0) == {A: "pinned", C: "open"}
    assert ctl.listed() == {A: False, B: True, C: False}


def test_a_flag_beats_a_stores_table_which_beats_the_general_one(agents, ctl):
    agents.pi(A, 10)
    agents.qwen(B, 10)
    configure('[tidy]\narchive_after = "5d"\n[tidy.pi]\narchive_after = "never"')
    assert actions(ctl, "-n") == {B: "archive"}
    assert actions(ctl, "-n", "--archive-after", "9d") == {A: "archive", B: "archive"}
    assert actions(ctl, "-n", "--archive-after", "never") == {}


@pytest.mark.parametrize(
    "flag", ["--archive-after=0", "--compress-after=3m", "--keep-removed=", "--backup=some"]
)
def test_a_bad_flag_is_named_even_where_no_store_would_use_it(ctl, flag):
    assert flag.partition("=")[0] in ctl("tidy", "--yes", flag, status=2).err


@pytest.mark.parametrize("content", ["prose", "noise", "repeated"])
def test_the_estimate_follows_the_data(agents, ctl, content):
    for number in range(1, 5):
        image = base64.b64encode(random.Random(number).randbytes(200_000)).decode()
        more = {"prose": [prose(number, 60_000)], "noise": [image], "repeated": [image] * 4}
        agents.pi(uid(number), more=[{"data": text} for text in more[content]])
    estimate = ctl.json("tidy", "-n")["bytesReclaimable"]
    assert ctl.json("doctor")["tidy"]["bytesReclaimable"] == estimate
    assert estimate == pytest.approx(ctl.json("tidy", "--yes")["bytesFreed"], rel=0.15)


def test_the_estimate_covers_rows(ctl, home):
    for number in range(1, 5):
        opencode(home, f"ses_{number}", result=prose(number, 30_000))
    estimate = ctl.json("tidy", "-n")["bytesReclaimable"]
    assert estimate == pytest.approx(ctl.json("tidy", "--yes")["bytesFreed"], rel=0.15)


def test_progress_counts_the_bytes_of_every_step(agents):
    size = sum(path.stat().st_size for path in (agents.pi(A), agents.claude(B, 1)))
    told = []
    tidy(Workspace(), progress=lambda _, *figures: told.append(figures))
    counted = [figures for figures in told if isinstance(figures[1], ByteCount)]
    assert counted == sorted(counted)
    assert counted[-1] == (size, size)


def broken_config(agents, monkeypatch):
    agents.file(".config/billion-context/billion-context.json", b"{")


def blocked_folder(agents, monkeypatch):
    agents.qwen(B)
    agents.file(Path(paths.archives_dir(), "qwen"))


def failing_plan(agents, monkeypatch):
    def collecting(scanned, policy, real=plans.collecting):
        if scanned.store.name == "claude":
            raise OSError(5, "Input/output error")
        return real(scanned, policy)

    monkeypatch.setattr(plans, "collecting", collecting)


@pytest.mark.parametrize("fault", [broken_config, blocked_folder, failing_plan])
def test_one_stores_failure_stops_no_other(agents, ctl, monkeypatch, fault):
    agents.pi(A)
    fault(agents, monkeypatch)
    assert actions(ctl, status=1) == {A: "archive"}


def test_an_unplugged_archive_drive_stops_only_what_goes_there(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, home / "drive")
    configure(f"[archive]\nto = '{drive.point}'")
    agents.pi(C)
    ctl("tidy", "--yes")
    agents.pi(A)
    agents.codex(B, 4, **CODEX)
    with drive.unplugged():
        assert actions(ctl, status=1) == {B: "compress"}
    assert actions(ctl) == {A: "archive"}


def test_an_interrupt_ends_the_run_with_its_later_steps_undone(proxy, agents, home):
    proxy.session("expired")
    path = agents.pi(A)
    done = spawn("tidy", "--yes", "--json", prelude=at_step(1, interrupt(), ("os.remove",)))
    assert done.status == 130
    assert path.exists()
    assert purposes(home) == []


@pytest.mark.parametrize("junk", ["log", "cache"])
def test_a_disk_with_no_free_byte_makes_its_own_room(proxy, agents, home, junk):
    """Each session's archive fits only once the one before it has gone."""
    if junk == "log":
        proxy.dump(1, 40_000)
    else:
        agents.file(Path(paths.cache_dir(), "old.facts"), os.urandom(40_000))
    for number, words in enumerate((180_000, 9_000, 40_000), 1):
        agents.pi(uid(number), result=prose(number, words))
    script = 'cat /dev/zero > "$V/fill"; "$@" >&2 && find "$V" -name "*.tar.zst" | wc -l'
    done = on_a_small_volume(home, "3m", script, "tidy", "--yes")
    assert done.stdout.split() == ["3"], done.stderr
