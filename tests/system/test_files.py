import os
import time
from pathlib import Path

import pytest

from sessionctl.model import File
from sessionctl.system import files, native
from tests.support.marks import needs_folder_links, needs_symlinks, posix_only
from tests.support.running import refuse


def put(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return str(path)


def walked(top, **options):
    problems = []
    listings = files.walk(str(top), problems, **options)
    return {at.relative: sorted(name for name, _ in at.files) for at in listings}, problems


def test_a_walk_gives_parents_first_with_forward_slashes(home):
    put(home / "a/b/deep"), put(home / "top"), put(home / "c/会话")
    found, problems = walked(home)
    assert list(found.items()) == [("", ["top"]), ("a", []), ("a/b", ["deep"]), ("c", ["会话"])]
    assert problems == []


def test_a_walk_stays_out_of_skipped_folders(home):
    put(home / "a/b/deep")
    assert list(walked(home, skip={str(home / "a" / "b")})[0]) == ["", "a"]


def test_a_folder_that_cannot_be_listed_is_a_problem_and_a_missing_one_is_not(home, monkeypatch):
    put(home / "a/file")
    refuse(monkeypatch, "listdir", home / "a")
    assert [problem.path for problem in walked(home)[1]] == [str(home / "a")]
    assert walked(home / "missing") == ({}, [])


@needs_folder_links
def test_a_folder_link_is_followed_only_as_the_top(home):
    put(home / "elsewhere/file"), (home / "top").mkdir()
    link = str(home / "top" / "link")
    native.make_folder_link(str(home / "elsewhere"), link)
    assert files.is_link(link)
    assert native.read_link(link) == str(home / "elsewhere")
    assert [listing.others for listing in files.walk(str(home / "top"), [])] == [["link"]]
    assert walked(link)[0] == {"": ["file"]}


def test_a_path_of_several_hundred_characters_is_found(home):
    path = put(home.joinpath(*["f" * 100] * 3, "file"))
    assert ["file"] in walked(home)[0].values()
    assert files.look(path).size == 1


def test_a_walk_and_a_look_describe_a_file_alike(home):
    path = put(home / "file", os.urandom(50_000))
    (listing,) = files.walk(str(home), [])
    assert listing.file(*listing.files[0], "kind") == files.look(path, "kind")
    assert 50_000 <= files.look(path).allocated < 200_000


def test_a_rewrite_that_keeps_size_and_mtime_is_noticed(home):
    before = files.look(put(home / "file", b"old"))
    assert files.if_unchanged(before) == before
    time.sleep(0.05)  # past one tick of the volume's clock
    put(home / "file", b"new")
    os.utime(before.path, ns=(before.mtime_ns, before.mtime_ns))
    assert files.if_unchanged(before) is None


def test_losing_a_hard_link_is_no_change(home):
    os.link(put(home / "file"), home / "twin")
    before = files.look(str(home / "file"))
    (home / "twin").unlink()
    assert files.if_unchanged(before).links == 1


@posix_only("holes in a file that was not marked sparse")
def test_a_hole_takes_no_blocks(home):
    os.truncate(put(home / "file"), 1 << 30)
    assert files.look(str(home / "file")).allocated < 1 << 20


def test_placeholders_are_neither_read_nor_listed(home, monkeypatch):
    file = files.look(put(home / "cloud/file"))
    remote = {file.inode, (home / "cloud").stat().st_ino}
    monkeypatch.setattr(native, "is_placeholder", lambda status: status.st_ino in remote)
    with pytest.raises(OSError, match="cloud drive"):
        files.require_local(File(file.path, "", size=1, mtime_ns=0, allocated=0))
    found, problems = walked(home)
    assert list(found) == [""]
    assert [problem.path for problem in problems] == [str(home / "cloud")]


@pytest.mark.parametrize(
    ("path", "within"), [("a", True), ("a/b", True), ("ab", False), (".", False)]
)
def test_within_goes_by_whole_names(home, path, within):
    assert files.is_within(str(home / path), str(home / "a")) is within


@needs_symlinks
def test_lying_in_a_folder_goes_by_what_the_names_lead_to(home):
    put(home / "store/file"), put(home / "other")
    (home / "alias").symlink_to(home / "store/file")
    assert files.lies_in(str(home / "alias"), [str(home / "missing"), str(home / "store")])
    assert not files.lies_in(str(home / "other"), [str(home / "store")])


def test_the_volume_of_a_path_that_does_not_exist_yet(home):
    assert files.volume_of(str(home / "a/b"))[0] == home.stat().st_dev


def test_the_temp_and_cache_folders_follow_the_environment(home, temp):
    assert native.temp_dir() == str(temp)
    assert Path(native.cache_dir()).is_relative_to(home)


def test_what_we_make_is_ours(home):
    assert native.is_mine(put(home / "file"))
    with pytest.raises(FileNotFoundError):
        native.is_mine(str(home / "missing"))
