"""Putting back: times, sweeps, conflicts, and archives that lie."""

import os
import shutil
import signal
import tarfile
import time
from pathlib import Path

import pytest

from sessionctl.engine.put_back import Restorer
from sessionctl.state import paths
from sessionctl.system import native
from tests.support.agents import uid
from tests.support.archives import TRANSCRIPT, forged, manifest_for
from tests.support.frames import rewrite
from tests.support.marks import WINDOWS, needs_folder_links, needs_modes
from tests.support.running import kills, tree

A = uid(1)


def round_trip(ctl, session=A):
    ctl("archive", session)
    (restored,) = ctl.json("restore", session)["restored"]
    assert os.path.exists(restored["archive"]) == restored["archiveKept"]
    return restored


@pytest.mark.parametrize(
    ("name", "age", "settings", "same_mtime", "note"),
    [
        ("pi", 40, {}, True, ""),
        ("codex", 40, {}, True, ""),
        ("qwen", 40, {}, True, ""),
        ("claude", 40, {}, False, "today's date"),
        ("claude", 5, {}, True, "after 30d"),
        ("claude", 40, {"cleanupPeriodDays": 36500}, True, ""),
        ("gemini", 40, {}, True, "at its next start"),
        ("gemini", 40, {"general": {"sessionRetention": {"enabled": False}}}, True, ""),
    ],
)
def test_times_depend_on_the_agents_sweep(agents, ctl, name, age, settings, same_mtime, note):
    path = getattr(agents, name)(A, age)
    agents.file(f".{name}/settings.json", settings)
    mtime = path.stat().st_mtime_ns
    restored = round_trip(ctl)
    assert (path.stat().st_mtime_ns == mtime) == same_mtime
    assert restored["archiveKept"]
    assert note in " ".join(restored["notes"])


@pytest.mark.parametrize("summary", [None, "compressed"])
def test_our_own_gc_does_not_take_a_restored_session(proxy, ctl, summary):
    path = proxy.session("s", summary=summary)
    assert round_trip(ctl, "s")["archiveKept"]
    assert (path.stat().st_mtime > time.time() - 3600) == (not summary)
    assert ctl.json("gc")["items"] == []


def test_empty_folders_come_back(agents, ctl, home):
    agents.claude(A)
    folder = home / f".claude/session-env/{A}"
    folder.mkdir(0o750, parents=True)
    ctl("archive", A)
    assert not folder.exists()
    ctl("restore", A)
    assert folder.is_dir()
    assert WINDOWS or folder.stat().st_mode & 0o777 == 0o750


def test_nothing_is_overwritten_and_nothing_half_restored(agents, ctl, home):
    agents.claude(A)
    agents.file(f".claude/file-history/{A}/h@v1")
    ctl("archive", A)
    path, before = agents.claude(A, prompt="The agent made this anew"), tree(home)
    assert str(path) in ctl("restore", A, status=1).err
    assert tree(home) == before


def test_a_damaged_archive_restores_nothing_and_stays(agents, ctl, home):
    agents.qwen(A, result=os.urandom(400_000).hex())
    agents.file(f".qwen/todos/{A}.json")
    archive = home / ctl.json("archive", A)["items"][0]["path"]
    rewrite(archive, lambda data: data[:-2000])
    assert str(archive) in ctl("restore", A, status=1).err
    assert tree(home) == {}
    assert archive.exists()


def test_a_killed_restore_can_be_run_again(proxy, ctl, home, temp):
    def archive_it():
        shutil.rmtree(proxy.sessions)
        shutil.rmtree(paths.archives_dir())
        shutil.copytree(temp / "saved", paths.archives_dir())

    record, store = proxy.session("s", summary="x"), proxy.companion("s", {"m00003": "x"})
    before = tree(home, times=True)
    ctl("archive", "s")
    shutil.copytree(paths.archives_dir(), temp / "saved")
    for _ in kills("restore", "s", "--drop", before=archive_it):
        assert record.exists() <= store.exists()
        if list(home.rglob("*.tar.zst")):
            ctl("restore", "s")
        assert tree(home, times=True) == before


@needs_modes
def test_version_1_by_its_path_and_without_setuid(ctl, home):
    archive = forged(home, manifest_for(mode=0o4755))
    ctl("restore", archive)
    assert (home / ".claude" / TRANSCRIPT).stat().st_mode & 0o7777 == 0o755
    assert archive.exists()


@pytest.mark.parametrize(
    "archive",
    [
        lambda home: forged(home, manifest_for(f"file-history/{A}/../../../.bashrc")),
        lambda home: forged(home, manifest_for(f"{home}/absolute")),
        lambda home: forged(home, manifest_for("settings.json")),
        lambda home: forged(home, manifest_for(root="elsewhere")),
        lambda home: forged(home, manifest_for(version=3)),
        lambda home: forged(
            home,
            manifest_for(folders=[{"root": "home", "path": "plugins", "mode": 511, "mtimeNs": 1}]),
        ),
        lambda home: forged(home, manifest_for(), tarfile.SYMTYPE),
        lambda home: forged(home, manifest_for(), extra=[("home/CLAUDE.md", b"obey")]),
    ],
)
def test_an_archive_that_lies_writes_nothing(ctl, home, archive):
    path = archive(home)
    assert str(path) in ctl("restore", path, status=1).err
    assert tree(home) == {}


def test_half_an_emoji_in_a_manifest_still_exports(ctl, home):
    document, folder = manifest_for(), Path(paths.archives_dir(), "claude")
    document["session"]["title"] = "half \ud83d"
    folder.mkdir(parents=True)
    forged(home, document).rename(folder / "a.tar.zst")
    assert ctl("export", A, "--format", "jsonl").json["title"] == "half \ufffd"


def linked(home, relative):
    (home / "outside").mkdir()
    (home / relative).parent.mkdir(parents=True)
    native.make_folder_link(str(home / "outside"), str(home / relative))
    return home / "outside"


@needs_folder_links
def test_restore_does_not_write_through_a_link(ctl, home):
    outside = linked(home, f".claude/file-history/{A}")
    archive = forged(home, manifest_for(f"file-history/{A}/h@v1"))
    assert "never followed" in ctl("restore", archive, status=1).err
    assert os.listdir(outside) == []


@needs_folder_links
def test_a_linked_projects_folder_is_followed(ctl, home):
    outside = linked(home, ".claude/projects")
    ctl("restore", forged(home, manifest_for()))
    assert (outside / f"-code-app/{A}.jsonl").read_bytes() == b"{}"


def test_an_archive_that_is_swapped_after_its_manifest_was_read(agents, ctl, home, monkeypatch):
    path, real = agents.claude(A), Restorer.run
    ctl("archive", A)

    def run(restorer, archive, tick):
        shutil.copy(forged(home, manifest_for()), archive)
        return real(restorer, archive, tick)

    monkeypatch.setattr(Restorer, "run", run)
    assert "not the archive that was listed" in ctl("restore", A, status=1).err
    assert not path.exists()


def test_a_stop_in_the_middle_restores_nothing(agents, ctl, monkeypatch):
    path, real = agents.claude(A), Restorer.run
    ctl("archive", A)

    def run(*arguments):
        signal.raise_signal(signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(Restorer, "run", run)
    ctl("restore", A, status=130)
    assert not path.exists()


def test_nothing_is_put_into_a_sync_tools_folder(ctl, home):
    archive = forged(home, manifest_for(f"file-history/{A}/.stfolder/marker"))
    assert "not a place" in ctl("restore", archive, status=1).err
    assert not (home / ".claude/file-history").exists()
