"""The .tar.zst: plain tools open it, and no damage passes for content."""

import base64
import errno
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import zstandard

from sessionctl.demo.builder import write
from sessionctl.model.errors import DamagedError
from sessionctl.state import paths
from sessionctl.system.writing import publish
from sessionctl.vault import container
from tests.support.agents import uid
from tests.support.archives import archives, inflated, members
from tests.support.frames import rewrite
from tests.support.marks import WINDOWS
from tests.support.running import dead_pid, refuse

A, B = uid(1), uid(2)


def test_plain_tar_opens_it(agents, ctl, home):
    original = agents.pi(A).read_bytes()
    ctl("archive", A)
    (archive,) = archives(home)
    assert list(members(archive).values())[1:] == [original]
    if shutil.which("zstd") and not WINDOWS:
        names = subprocess.run(["tar", "-tf", archive], capture_output=True).stdout
        assert names.startswith(b"manifest.json\nhome/")


@pytest.mark.parametrize("flags", [(), ("--copy",)])
@pytest.mark.parametrize("repeats", [2, 6], ids=["in memory", "streamed"])
def test_an_image_that_a_family_repeats_is_stored_once(agents, ctl, home, flags, repeats):
    image = random.Random(0).randbytes(700_000)
    more = [{"image": base64.b64encode(image).decode()}] * repeats
    agents.codex(A, more=more)
    agents.codex(B, more=more, parent_thread_id=A)
    ctl("archive", A, *flags)
    (archive,) = archives(home)
    assert archive.stat().st_size < 1.2 * len(image)
    assert zstandard.get_frame_parameters(archive.read_bytes()).window_size <= 64 << 20


@pytest.fixture
def archive(agents, ctl, home):
    agents.claude(A)
    agents.file(f".claude/file-history/{A}/h@v1")
    ctl("archive", A)
    return archives(home)[0]


def test_a_flipped_bit_is_noticed_or_harmless(archive):
    sound, tar = archive.read_bytes(), inflated(archive)
    for at in range(0, len(sound), 3):
        archive.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        try:
            container.verify(str(archive))
        except DamagedError:
            continue
        assert inflated(archive) == tar


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_one_that_is_cut_short_is_damaged(archive, share):
    rewrite(archive, lambda data: data[: int(len(data) * share)])
    with pytest.raises(DamagedError):
        container.verify(str(archive))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"all green", b"all amber", "does not match its hash"),
        (b'"size": 4,', b'"size": 5,', "wrong size"),
    ],
)
def test_content_is_held_to_the_manifest(archive, old, new, cause):
    rewrite(archive, lambda data: zstandard.compress(inflated(data).replace(old, new)))
    with pytest.raises(DamagedError, match=cause):
        container.verify(str(archive))


@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.REGTYPE], ids=["header", "manifest"])
def test_a_huge_size_is_refused_before_it_is_read(home, kind):
    header = tarfile.TarInfo("manifest.json")
    header.type, header.size = kind, 8 << 30
    path = write(home / "a.tar.zst", zstandard.compress(header.tobuf(tarfile.GNU_FORMAT)), 0)
    with pytest.raises(DamagedError, match=r"larger than|not a sessionctl archive"):
        container.verify(str(path))


def test_nothing_stays_unpacked_even_after_a_killed_export(agents, ctl, home):
    agents.pi(A)
    ctl("archive", A)
    write(Path(paths.cache_dir(), f"unpacked-{dead_pid()}-x", "transcript"), b"x", 0)
    ctl("export", A)
    assert list(Path(paths.cache_dir()).glob("unpacked-*")) == []


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_name_taken_at_the_last_moment_is_not_overwritten(home, monkeypatch, hard_links):
    partial, taken = write(home / "partial", b"ours", 0), write(home / "taken", b"theirs", 0)
    if not hard_links:
        refuse(monkeypatch, "link", partial, error=errno.EPERM)
    with pytest.raises(FileExistsError):
        publish(str(partial), str(taken))
    assert taken.read_bytes() == b"theirs"
