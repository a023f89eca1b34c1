"""A new machine or a moved project: --from, --map and --here."""

import os
import shutil

import pytest

from sessionctl.actions.restore import Options
from sessionctl.state import paths
from tests.support.agents import NAMES, uid
from tests.support.archives import archives, purposes
from tests.support.running import tree

A, B = uid(1), uid(2)


def project_of(ctl):
    return {each["id"]: each["project"] for each in ctl.json("list")["sessions"]}


@pytest.fixture
def move_house(home, temp, monkeypatch):
    """Carry the archives to a new, empty home. Returns that home and the carried folder."""

    def move():
        new, carried = temp / "new-home", temp / "usb" / "some" / "folder"
        shutil.copytree(paths.archives_dir(), carried)
        new.mkdir()
        for name, value in list(os.environ.items()):
            if value.startswith(str(home)):
                monkeypatch.setenv(name, value.replace(str(home), str(new)))
        return new, temp / "usb"

    return move


def test_a_folder_of_archives_is_read_and_restored_on_a_new_machine(agents, ctl, home, move_house):
    for number, name in enumerate(NAMES, 1):
        getattr(agents, name)(uid(number), prompt=f"About {name}s")
    before = tree(home)
    ctl("tidy", "--yes")
    new, usb = move_house()
    carried = tree(usb)
    assert ctl.listed() == {}
    assert len(ctl.listed("--from", usb)) == len(NAMES)
    assert "About qwens" in ctl("export", A, "--from", usb).out
    assert ctl.json("show", A, "--from", usb)["title"] == "About qwens"
    assert ctl.json("search", "qwens", "--from", usb)["sessions"][0]["id"] == A
    ctl("restore", "--from", usb, "--yes")
    # Gemini CLI's marker is made anew, and on Windows in that system's spelling.
    packed = {(path, file[0]) for path, file in before.items() if ".project_root" not in path}
    assert {(path, file[0]) for path, file in tree(new).items()} >= packed
    assert (new / ".gemini/tmp/app/.project_root").read_text() == os.path.normcase("/code/app")
    assert tree(usb) == carried


def test_what_was_put_aside_in_that_folder_is_not_rewritten(agents, ctl, move_house):
    agents.pi(A)
    ctl("rm", A)
    _, usb = move_house()
    ctl("restore", A, "--from", usb)
    assert purposes(usb) == ["trash"]


def test_what_macos_leaves_on_a_stick_is_passed_over(agents, ctl, move_house):
    agents.pi(A)
    ctl("archive", A)
    _, usb = move_house()
    (archive,) = archives(usb)
    archive.with_name(f"._{archive.name}").write_bytes(b"\0\5\26\7")
    ctl("restore", "--from", usb, "--yes")
    assert ctl("list", "--from", usb, "--json").err == ""


def test_a_damaged_archive_in_that_folder_is_said(agents, ctl, move_house):
    agents.pi(A)
    agents.pi(B)
    ctl("archive", A, B)
    _, usb = move_house()
    archives(usb)[0].write_bytes(b"")
    assert str(archives(usb)[0]) in ctl("restore", "--from", usb, "--yes", status=1).err
    assert ctl.listed() == {B: False}


@pytest.mark.parametrize(("folder", "status"), [("nowhere", 1), ("", 2)])
def test_a_folder_that_is_not_there_is_not_empty(ctl, folder, status):
    assert "--from" in ctl("list", "--from", folder, status=status).err


@pytest.mark.parametrize("name", NAMES)
def test_a_mapped_session_belongs_to_the_new_project(agents, ctl, home, name):
    getattr(agents, name)(A)
    getattr(agents, name)(B, project="apple")
    ctl("archive", A, B)
    ctl("restore", A, B, "--map", f"/code/app={home / 'src'}", "--drop")
    assert project_of(ctl) == {A: str(home / "src"), B: "/code/apple"}
    assert [archive.name[: len(A)] for archive in archives(home)] == [A]


def test_changed_bytes_are_said(agents, ctl, home):
    agents.qwen(A)
    ctl("archive", A)
    (done,) = ctl.json("restore", A, "--map", f"/code={home}")["restored"]
    assert "bytes differ" in " ".join(done["notes"])


@pytest.mark.parametrize("name", NAMES)
def test_a_mapped_session_is_later_archived_and_restored_like_any(agents, ctl, home, name):
    def everything():
        return {path: file[0] for path, file in tree(home).items()}

    getattr(agents, name)(A)
    ctl("archive", A)
    ctl("restore", A, "--map", f"/code={home}")
    before = everything()
    ctl("archive", A)
    ctl("restore", A)
    assert everything() == before
    assert project_of(ctl) == {A: str(home / "app")}
    assert "shorter-than-backup" not in ctl.findings()


@pytest.mark.parametrize(
    ("path", "moved"),
    [
        ("/old", ["new"]),
        ("/old/a/b", ["new", "a", "b"]),
        ("/older", None),
        ("/old/inner/a", ["nearer", "a"]),
        ("C:\\Users\\me\\a\\b", ["windows", "a", "b"]),
        (None, None),
    ],
)
def test_the_longest_whole_folder_decides(path, moved):
    options = Options(
        moves=[("/old", "new"), ("/old/inner", "nearer"), ("C:\\Users\\me", "windows")]
    )
    assert options.moved(path) == (moved and os.path.join(*moved))


@pytest.mark.parametrize("text", ["/old", "=/new", "/old= "])
def test_a_map_needs_both_sides(ctl, text):
    assert "OLD=NEW" in ctl("restore", A, "--map", text, status=2).err


@pytest.fixture
def from_work(agents, ctl, home, monkeypatch):
    """A session that was archived from a home other than the one now in force."""
    relative = agents.claude(A).relative_to(home / ".claude")
    (home / ".claude").rename(home / "work")
    with monkeypatch.context() as at_work:
        at_work.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
        ctl("archive", A)
    return relative


def test_a_session_does_not_go_into_another_home_unasked(from_work, ctl, home):
    assert "~/work" in ctl("restore", A, status=1).err
    assert "~/work" in ctl("restore", archives(home)[0], status=1).err
    assert tree(home) == {}


def test_here_asks_for_that(from_work, ctl, home):
    ctl("restore", A, "--here")
    assert (home / ".claude" / from_work).exists()


def test_a_map_of_the_home_itself_asks_for_that(from_work, ctl, home):
    ctl("restore", A, "--map", f"{home / 'work'}={home / '.claude'}")
    assert (home / ".claude" / from_work).exists()
