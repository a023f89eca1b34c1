"""Backups: one growing copy of each session that its agent would delete."""

import os
import shutil

import pytest

from sessionctl.vault import writing
from tests.support.agent_databases import opencode
from tests.support.agents import NAMES, grow, uid
from tests.support.archives import after_packing, archives, members, purposes
from tests.support.running import tree
from tests.support.surroundings import Drive, days_pass

A, B = uid(1), uid(2)


def backed_up(ctl, *flags):
    items = ctl.json("tidy", "--yes", *flags)["items"]
    return {item["store"] for item in items if item["action"] == "backup"}


def holds(archive, data):
    return data in members(archive).values()


@pytest.mark.parametrize(
    ("choice", "stores"), [("at-risk", {"claude", "gemini"}), ("all", {*NAMES}), ("none", set())]
)
def test_which_stores_are_backed_up(agents, ctl, home, choice, stores):
    for number, name in enumerate(NAMES, 1):
        getattr(agents, name)(uid(number), 1)
    before = tree(home, times=True)
    assert backed_up(ctl, "--backup", choice) == stores
    assert tree(home, times=True) == before


def test_a_sweep_that_looks_turned_off_is_not_trusted(agents, ctl):
    agents.claude(A, 1)
    agents.file(".claude/settings.json", {"cleanupPeriodDays": 36500})
    assert backed_up(ctl) == {"claude"}


def test_a_growing_session_keeps_one_copy(agents, ctl, home):
    path = agents.claude(A, 1)
    for night in range(3):
        grow(path, f"turn {night}")
        agents.file(f".claude/file-history/{A}/h@v{night}", age=0)
        ctl("tidy", "--yes")
        assert purposes(home) == ["backup"]
    before = tree(home)
    shutil.rmtree(home / ".claude")
    ctl("restore", A)
    assert tree(home) == before


def cut_short(path, agents):
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[-2])


def rewritten_and_longer(path, agents):
    agents.claude(A, 1, prompt="Something else, and much longer than it was")


def edited_in_place(path, agents):
    path.write_bytes(path.read_bytes().replace(b"green", b"amber"))


@pytest.mark.parametrize("change", [cut_short, rewritten_and_longer, edited_in_place])
def test_a_copy_that_the_new_one_does_not_contain_stays(agents, ctl, home, change):
    path = agents.claude(A, 1)
    history = path.read_bytes()
    ctl("tidy", "--yes")
    change(path, agents)
    ctl("tidy", "--yes")
    assert sum(holds(archive, history) for archive in archives(home)) == 1
    assert sum(holds(archive, path.read_bytes()) for archive in archives(home)) == 1


def test_a_companion_that_its_agent_swept_stays_in_the_older_copy(agents, ctl, home):
    path, companion = agents.claude(A, 1), agents.file(f".claude/file-history/{A}/h@v1", b"v1", 1)
    ctl("tidy", "--yes")
    companion.unlink()
    grow(path, "more")
    ctl("tidy", "--yes")
    assert sum(holds(archive, b"v1") for archive in archives(home)) == 1


def test_doctors_fix_brings_back_the_history_of_a_shrunken_transcript(agents, ctl):
    path = agents.claude(A, 1)
    history = path.read_bytes()
    ctl("tidy", "--yes")
    agents.file(path, history.splitlines(keepends=True)[-2], 1)
    ctl("tidy", "--yes")
    assert "shorter-than-backup" in ctl.findings()
    (fuller,) = (each for each in ctl.json("show", A)["archives"] if holds(each, history))
    ctl("archive", A)
    ctl("restore", fuller)
    assert path.read_bytes() == history
    assert "shorter-than-backup" not in ctl.findings()


def test_doctor_counts_what_is_unprotected(agents, ctl):
    path = agents.claude(A, 2)
    agents.claude(B, 2)
    assert "2 sessions" in ctl.findings()["unprotected"]["message"]
    ctl("tidy", "--yes")
    assert "unprotected" not in ctl.findings()
    grow(path, "more", 1)
    assert "1 session" in ctl.findings()["unprotected"]["message"]


@pytest.fixture
def reads(monkeypatch):
    """The paths that are read to be packed or compared."""
    found, real = [], writing.chunks_of
    monkeypatch.setattr(
        writing, "chunks_of", lambda file, tick: found.append(file.path) or real(file, tick)
    )
    return found


def test_no_unchanged_session_is_read(agents, ctl, home, reads):
    changing = agents.claude(A, 1)
    agents.claude(B, 1)
    opencode(home, "ses_1", 1)
    ctl("tidy", "--yes", "--backup", "all")
    reads.clear()
    grow(changing, "more")
    ctl("tidy", "--yes", "--backup", "all")
    assert set(reads) == {str(changing)}


def test_a_file_that_was_only_touched_is_compared_once(agents, ctl, home, reads):
    path = agents.claude(A, 1)
    ctl("tidy", "--yes")
    before = archives(home)
    os.utime(path)
    ctl("tidy", "--yes")
    reads.clear()
    ctl("tidy", "--yes")
    assert reads == []
    assert archives(home) == before


def test_a_deleted_backup_is_made_again(agents, ctl, home):
    agents.claude(A, 1)
    ctl("tidy", "--yes")
    archives(home)[0].unlink()
    assert backed_up(ctl) == {"claude"}


def test_a_running_session_is_backed_up_as_far_as_the_scan_saw(agents, ctl, home, monkeypatch):
    path = agents.claude(A, 0)
    seen = path.read_bytes()
    agents.file(".claude/sessions/1.json", {"pid": os.getpid(), "sessionId": A}, 0)
    after_packing(monkeypatch, lambda: grow(path, "meanwhile"))
    ctl("tidy", "--yes")
    assert holds(archives(home)[0], seen)


def test_a_pinned_session_is_backed_up(agents, ctl):
    agents.claude(A, 400)
    ctl("pin", A)
    assert backed_up(ctl) == {"claude"}


def test_a_session_that_is_compressed_tonight_is_backed_up_as_that(agents, ctl, home):
    agents.codex(A, 4, cli_version="0.160.0")
    assert backed_up(ctl, "--backup", "all") == {"codex"}
    assert backed_up(ctl, "--backup", "all") == set()


def test_archiving_a_backed_up_session_writes_nothing(agents, ctl, home, monkeypatch):
    path = agents.claude(A, 1)
    size = path.stat().st_size
    ctl("tidy", "--yes")
    before = archives(home)
    days_pass(monkeypatch, 30)
    done = ctl.json("tidy", "--yes")
    assert archives(home) == before
    assert (done["bytesReclaimable"], done["bytesFreed"]) == (size, size)


def test_an_archive_gives_way_to_a_later_one_that_contains_it(agents, ctl, home):
    path = agents.pi(A)
    ctl("archive", A)
    ctl("restore", A)
    grown = grow(path, "more", 1).read_bytes()
    ctl("archive", A)
    (archive,) = archives(home)
    assert holds(archive, grown)


def test_a_copy_in_another_folder_is_never_replaced(agents, ctl, home):
    path = agents.claude(A, 2)
    ctl("archive", A, "--copy", "--to", home / "usb")
    grow(path, "more")
    ctl("tidy", "--yes")
    assert purposes(home) == ["backup", "backup"]


def test_copy_to_takes_archived_sessions_too_and_only_once(agents, ctl, home):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A)
    everything = ("--store", "all", "--older-than", "1d", "--yes")
    ctl("archive", *everything, "--copy", "--to", home / "usb")
    first = archives(home)
    ctl("archive", *everything, "--copy", "--to", home / "usb")
    assert archives(home) == first
    assert ctl.listed("--from", home / "usb").keys() == {A, B}


def test_a_copy_within_reach_stands_in_for_an_equal_one_that_is_away(
    agents, ctl, home, monkeypatch
):
    path, drive = agents.pi(A), Drive(monkeypatch, home / "usb")
    ctl("archive", A)
    ctl("archive", A, "--copy", "--to", drive.point)
    with drive.unplugged():
        ctl("restore", A)
    assert path.exists()


def test_an_archive_that_is_away_cannot_be_copied(agents, ctl, home, monkeypatch):
    drive = Drive(monkeypatch, home / "usb")
    agents.pi(A)
    ctl("archive", A, "--to", drive.point)
    with drive.unplugged():
        assert ctl.kept("archive", A, "--copy", "--to", home / "second") == {A: "away"}
