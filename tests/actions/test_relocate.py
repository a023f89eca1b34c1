import os
import shutil
import subprocess

import pytest

from sessionctl.actions import relocate
from sessionctl.demo.builder import as_javascript, write
from tests.support.database import Database
from tests.support.running import holding_open, kills, refuse, tree


@pytest.fixture
def new(proxy, home):
    proxy.session("s").chmod(0o640)
    proxy.companion("s", {"m00003": "text"}), proxy.export("s", "m00003", "text")
    write(home / ".config/billion-context/billion-context.json", b"{}", 9)
    return home.parent / f"{home.name} it's $new"


def switch(ctl, monkeypatch, new):
    """Copy, then set the variables by running the very lines that were printed."""
    printed = [line for line in ctl("relocate", new).out.splitlines() if line.startswith("export ")]
    shown = subprocess.run(
        ["sh", "-c", "\n".join([*printed, "env"])], capture_output=True, text=True
    )
    for line in shown.stdout.splitlines():
        if line.startswith(("XDG_", "BILI_")):
            monkeypatch.setenv(*line.split("=", 1))


def test_the_whole_move_and_pins_move_too(proxy, ctl, home, monkeypatch, new):
    ctl("pin", "s")
    (proxy.state / "link").symlink_to("../../../elsewhere")
    before = tree(home, times=True)
    ctl("relocate", new, "--dry-run")
    assert not new.exists()
    switch(ctl, monkeypatch, new)
    assert tree(home, times=True) == before
    assert set(before.values()) <= set(tree(new, times=True).values())
    assert os.environ["BILI_SESSIONS_DIR"] == f"{new}/data/billion-context/sessions"
    assert (new / "state/billion-context/link").resolve() == home / "elsewhere"
    assert ctl.reasons("-n") == {"s": "pinned"}
    assert ctl.json("relocate", new, "--remove-old")["bytesFreed"] > sum(
        f[1] for f in before.values()
    )
    assert (tree(home), proxy.state.exists(), ctl("export", "s", "3", "-o", "-").out) == (
        {},
        False,
        "text",
    )


def test_remove_old_needs_the_environment_to_point_at_the_new_place(ctl, home, new):
    before = tree(home)
    assert "without --remove-old first" in ctl("relocate", new, "--remove-old", status=1).err
    ctl("relocate", new)
    assert (
        "set the variables" in ctl("relocate", new, "--remove-old", status=1).err,
        tree(home),
    ) == (True, before)


@pytest.mark.parametrize(
    "change", ["copy differs", "copy missing", "new original", "copy is the original"]
)
def test_remove_old_verifies_again(proxy, ctl, home, monkeypatch, new, change):
    switch(ctl, monkeypatch, new)
    copy = new / "state/billion-context/retrieve/s/m00003.txt"
    {
        "copy differs": lambda: copy.write_text("TEXT"),
        "copy missing": copy.unlink,
        "new original": lambda: proxy.session("later"),
        "copy is the original": lambda: (
            shutil.rmtree(copy.parent),
            copy.parent.symlink_to(proxy.retrieve / "s"),
        ),
    }[change]()
    before = tree(home)
    assert (
        "nothing was removed" in ctl("relocate", new, "--remove-old", status=1).err,
        tree(home),
    ) == (True, before)


def test_a_file_that_differs_is_never_overwritten(ctl, new):
    theirs = write(new / "config/billion-context/billion-context.json", b"theirs", 0)
    done = ctl("relocate", new, status=1)
    assert ("differs" in done.err, "export " in done.out, theirs.read_bytes()) == (
        True,
        False,
        b"theirs",
    )


def test_it_resumes_after_a_kill_at_any_step(ctl, home, new):
    for _ in kills("relocate", new, before=lambda: shutil.rmtree(new, ignore_errors=True)):
        ctl("relocate", new)
        copied = [facts for path, facts in tree(new, times=True).items() if "/" in path]
        assert sorted(copied) == sorted(tree(home, times=True).values())


def test_refusals(proxy, ctl, monkeypatch, new):
    assert "overlaps" in ctl("relocate", proxy.state / "inside", status=2).err
    with holding_open(Database(proxy.sessions).path):
        assert "is using" in ctl("relocate", new, status=1).err
    starting = write(proxy.state / "proxy-starting", as_javascript({"pid": os.getpid()}), 0)
    assert "stop the proxy" in ctl("relocate", new, status=1).err
    starting.unlink()
    monkeypatch.setattr(relocate, "volume_of", lambda _: (0, 0, 10))
    assert ("is needed" in ctl("relocate", new, status=1).err, new.exists()) == (True, False)


def test_a_config_file_named_by_its_path_is_pointed_at_anew(ctl, home, monkeypatch, new):
    old = write(home / ".config/billion-context/work.json", b"{}", 0)
    monkeypatch.setenv("BILI_CONFIG_FILE", str(old))
    switch(ctl, monkeypatch, new)
    assert os.environ["BILI_CONFIG_FILE"] == f"{new}/config/billion-context/work.json"
    monkeypatch.setenv("BILI_CONFIG_FILE", str(old))
    assert str(old) in ctl("relocate", new, "--remove-old", status=1).err


@pytest.mark.parametrize("change", ["proxy starts", "new original", "original rewritten"])
def test_what_happens_during_a_long_verify_keeps_every_original(
    proxy, ctl, home, monkeypatch, new, change
):
    switch(ctl, monkeypatch, new)
    starting = as_javascript({"pid": os.getpid()})
    act = {
        "proxy starts": lambda: write(new / "state/billion-context/proxy-starting", starting, 0),
        "new original": lambda: write(proxy.sessions / "index.db-wal", b"new rows", 0),
        "original rewritten": lambda: proxy.session("s", 0),
    }[change]
    before, real = set(tree(home)), relocate._link_problems
    monkeypatch.setattr(relocate, "_link_problems", lambda contents: (act(), real(contents))[1])
    assert "try again" in ctl("relocate", new, "--remove-old", status=1).err
    assert set(tree(home)) >= before


@pytest.mark.parametrize("trouble", ["saved over", "will not go"])
def test_a_link_that_stays_is_reported(proxy, ctl, monkeypatch, new, trouble):
    link = proxy.state / "link"
    link.symlink_to("../../../elsewhere")
    switch(ctl, monkeypatch, new)
    real = relocate.remove_old

    def late(*arguments):
        if trouble == "saved over":
            write(proxy.state / "edited", b"the only copy", 0).replace(link)
        else:
            refuse(monkeypatch, "unlink", link)
        real(*arguments)

    monkeypatch.setattr(relocate, "remove_old", late)
    failed = ctl.json("relocate", new, "--remove-old", status=1)["failed"]
    assert ([failure["path"] for failure in failed], os.path.lexists(link)) == ([str(link)], True)
