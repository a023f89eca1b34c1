"""What the first release wrote opens for good. Never regenerate fixtures/first-release."""

import json
import shutil
from pathlib import Path

import pytest

from sessionctl.engine.workspace import Workspace
from sessionctl.model import DAY
from sessionctl.state import paths
from tests.support.agents import uid
from tests.support.archives import archives, configure, manifest_of, members, purposes
from tests.support.running import tree

FIXTURES = Path(__file__).parent / "fixtures" / "first-release"
BASE, FORK, HELPER, CLAUDE = map(uid, (1, 2, 3, 4))
PROMPTS = {
    BASE: "Plant the parsnips",
    FORK: "Water the turnips",
    HELPER: "Fetch the spade",
    CLAUDE: "Rename the walrus",
}
EVERY = {*PROMPTS, "billing", "elsewhere"}
ROOTS = {
    ("codex", "home"): ".codex",
    ("claude", "home"): ".claude",
    ("billion-context", "sessions"): ".local/share/billion-context/sessions",
    ("billion-context", "state"): ".local/state/billion-context",
}


@pytest.fixture(autouse=True)
def installed(home):
    """The pointer's first line is an absolute path, so that alone is fitted to this home."""
    shutil.copytree(FIXTURES / "data", paths.data_dir())
    shutil.copytree(FIXTURES / "volume", home / "volume")
    (pointer,) = home.rglob("*.pointer")
    target = json.dumps(str(archives(home / "volume")[0])).encode()
    pointer.write_bytes(target + b"\n" + pointer.read_bytes().partition(b"\n")[2])


@pytest.fixture
def ancestors(proxy):
    """What the two archived proxy sessions descend from."""
    return proxy.session("parent"), proxy.session("other-parent")


def packed(*sessions):
    """The bytes of their files, by where each belongs."""
    found = {}
    for archive in archives(FIXTURES):
        manifest, contents = manifest_of(archive), members(archive)
        for file in manifest["files"] if manifest["session"]["id"] in sessions else ():
            root = ROOTS[manifest["session"]["store"], file["root"]]
            found[Path(root, file["path"])] = contents[f"{file['root']}/{file['path']}"]
    return found


def on_disk(home):
    found = map(Path, tree(home))
    return {path: (home / path).read_bytes() for path in found if path.parts[0] != "volume"}


def test_the_fixtures_are_of_format_1():
    assert [manifest_of(archive)["version"] for archive in archives(FIXTURES)] == [1] * 6


def test_list(ctl):
    assert ctl.listed() == dict.fromkeys(EVERY, True)


def test_show(ctl):
    shown = ctl.json("show", "billing")
    assert shown["title"] == "Invoice import"
    assert shown["storedRefs"] == ["m00003"]
    assert [copy["purpose"] for copy in shown["copies"]] == ["archive"]


@pytest.mark.parametrize("session", PROMPTS)
def test_export(ctl, session):
    assert PROMPTS[session] in ctl("export", session).out


def test_export_of_a_ref(ctl):
    (expected,) = (data for path, data in packed("billing").items() if path.suffix == ".txt")
    assert ctl("export", "billing", "m00003", "-o", "-").raw == expected


@pytest.mark.parametrize(("word", "session"), [("walrus", CLAUDE), ("turnips", FORK)])
def test_search(ctl, word, session):
    assert [found["id"] for found in ctl.json("search", word)["sessions"]] == [session]


def test_everything_comes_back_byte_for_byte(ctl, home, ancestors):
    before = on_disk(home)
    ctl("restore", "--store", "all", "--yes")
    assert on_disk(home) == before | packed(*EVERY)
    assert ctl.listed().keys() >= EVERY


def test_a_fork_brings_its_base_and_that_ones_sub_agent(ctl, home):
    ctl("restore", FORK)
    assert on_disk(home) == packed(BASE, FORK, HELPER)


def test_gc_keeps_the_ancestors_even_while_the_volume_is_away(ctl, home, ancestors):
    shutil.rmtree(home / "volume")
    assert ctl.reasons() == {"parent": "ancestor", "other-parent": "ancestor"}
    assert ctl.listed()["elsewhere"]


def test_a_restored_family_is_packed_anew_and_comes_back(ctl, home):
    ctl("restore", BASE)
    ctl("archive", BASE, "--store", "codex")
    assert on_disk(home) == {}
    ctl("restore", BASE)
    assert on_disk(home) == packed(BASE, HELPER)


def test_rm_and_undo(ctl, home):
    ctl("rm", CLAUDE)
    assert purposes(Path(paths.archives_dir(), "claude")) == ["trash"]
    ctl("restore", CLAUDE)
    assert on_disk(home) == packed(CLAUDE)


def test_pins(ctl, proxy):
    proxy.session("pinned")
    assert ctl.reasons() == {"pinned": "pinned"}


def test_config(home):
    configure((FIXTURES / "config.toml").read_text(encoding="utf-8"))
    workspace = Workspace()
    assert workspace.limits().max_age.value == 14 * DAY
    assert workspace.limits().max_tokens.value == 500_000
    assert workspace.destination() == str(home / "volume")
