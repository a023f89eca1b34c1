import json
import os
import shutil
import subprocess

import pytest

from sessionctl.actions import relocate
from sessionctl.actions.relocate import copying, switching
from sessionctl.demo.builder import as_javascript, write
from sessionctl.model import Problem
from sessionctl.state import paths
from sessionctl.system import native
from sessionctl.system.files import is_link
from tests.support.database import Database
from tests.support.marks import needs_folder_links, needs_proc, needs_symlinks, posix_only
from tests.support.running import command, holding_open, kills, refuse, tree
from tests.support.schedulers import Machine

CONFIG, DATA = ".config/billion-context", ".local/share/billion-context"


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    found = Machine(tmp_path, monkeypatch)
    found.has("cron")
    return found


@pytest.fixture
def new(proxy, home):
    proxy.session("s").chmod(0o640)
    proxy.companion("s", {"m00003": "text"}), proxy.export("s", "m00003", "text")
    write(home / CONFIG / "billion-context.json", b"{}", 9)
    return home.parent / f"{home.name} it's $new"


@pytest.fixture
def no_links(monkeypatch):
    def fail(*_):
        raise OSError(1, "not here")

    monkeypatch.setattr(native, "make_folder_link", fail)


@pytest.fixture
def copied(ctl, monkeypatch, new):
    """After the first run, with whatever variables it asked for."""
    for pair in ctl.json("relocate", new)["environment"].items():
        monkeypatch.setenv(*pair)
    return new


def sessions_in(new):
    return new / "data/billion-context/sessions"


def contents(folder):
    """Of each file but relocate's own."""
    files = tree(folder, times=True).items()
    return sorted(facts for path, facts in files if not path.startswith(".sessionctl"))


def refused(ctl, home, new):
    before = tree(home)
    said = ctl("relocate", new, "--remove-old", status=1).err
    assert tree(home) == before
    assert "delete" not in said
    return said


@needs_folder_links
def test_the_whole_move_needs_no_variable(proxy, ctl, home, new):
    ctl("pin", "s")
    before = contents(home)
    ctl("relocate", new, "--dry-run")
    assert not new.exists()

    assert ctl.json("relocate", new)["environment"] == {}
    ctl("relocate", new, "--remove-old", "--dry-run")
    assert contents(home) == before

    done = ctl.json("relocate", new, "--remove-old")
    assert done["bytesFreed"] == sum(size for _, size, *_ in before)
    assert contents(new) == before
    for root in (home / CONFIG, home / DATA, proxy.state, home / ".cache/billion-context"):
        assert is_link(str(root))
        assert not list(root.parent.glob("*.sessionctl-*"))
    assert ctl.reasons("-n") == {"s": "pinned"}
    assert ctl("export", "s", "3", "-o", "-").out == "text"
    assert ctl.json("relocate", new, "--remove-old")["files"] == 0


@needs_folder_links
def test_a_second_move_leaves_nothing_on_the_first_volume(proxy, ctl, home, new, temp):
    before = contents(home)
    for place in (new, temp):
        ctl("relocate", place), ctl("relocate", place, "--remove-old")
    assert contents(new) == []
    shutil.rmtree(new)
    assert contents(temp) == before
    assert ctl("export", "s", "3", "-o", "-").out == "text"


@needs_folder_links
@pytest.mark.parametrize("how", ["variable", "link"])
def test_sessions_that_lie_elsewhere_move_with_their_cold_sibling(
    proxy, ctl, home, monkeypatch, new, how
):
    outside = proxy.sessions.rename(home / "outside")
    if how == "link":
        native.make_folder_link(str(outside), str(proxy.sessions))
    else:
        monkeypatch.setenv("BILI_SESSIONS_DIR", str(outside))
    sessions = proxy.sessions if how == "link" else outside
    cold = write(sessions.with_name(f"{sessions.name}-cold") / "old.txt", b"cold", 9)
    before = contents(home)
    ctl("relocate", new), ctl("relocate", new, "--remove-old")
    assert contents(new) == before
    assert new in cold.resolve().parents
    assert ctl("export", "s", "3", "-o", "-").out == "text"


@needs_folder_links
def test_work_between_the_runs_is_carried_over_and_nothing_is_lost(proxy, ctl, copied):
    late = proxy.session("late")
    export = proxy.retrieve / "s/m00003.txt"
    export.write_text("newer")
    done = ctl.json("relocate", copied, "--remove-old")
    assert copied in late.resolve(strict=True).parents
    assert export.read_text() == "newer"
    assert done["superseded"] == str(copied / "superseded")
    assert [path.read_text() for path in (copied / "superseded").rglob("*.txt.1")] == ["text"]


@needs_folder_links
def test_a_copy_whose_original_has_gone_is_kept_and_named(proxy, ctl, copied):
    (proxy.retrieve / "s/m00003.txt").unlink()
    (only,) = ctl.json("relocate", copied, "--remove-old")["withoutOriginal"]
    assert os.path.basename(only) == "m00003.txt"
    assert os.path.isfile(only)


def test_an_old_log_never_stays_beside_a_newer_database(proxy, ctl, new):
    database = write(proxy.sessions / "index.db", b"first", 9)
    log = write(proxy.sessions / "index.db-wal", b"rows", 9)
    ctl("relocate", new)
    database.write_bytes(b"first, with rows"), log.unlink()
    ctl("relocate", new)
    assert [path.name for path in sessions_in(new).glob("index.*")] == ["index.db"]
    assert (sessions_in(new) / "index.db").read_bytes() == b"first, with rows"


def test_a_database_is_not_put_beside_a_log_of_somebody_else(proxy, ctl, new):
    write(proxy.sessions / "index.db", b"ours", 9)
    write(sessions_in(new) / "index.db-wal", b"theirs", 9)
    assert "does not go with" in ctl("relocate", new, status=1).err
    assert not (sessions_in(new) / "index.db").exists()


def test_a_log_is_not_copied_without_its_database(proxy, ctl, home, copied):
    write(proxy.sessions / "index.db-wal", b"rows", 9)
    assert "no longer there" in refused(ctl, home, copied)


def test_only_the_outermost_roots_are_shown(ctl, new):
    shown = [line for line in ctl("relocate", new, "-n").out.splitlines() if " -> " in line]
    assert [line.endswith("billion-context") for line in shown] == [True] * 3


def test_a_file_that_differs_is_never_overwritten(proxy, ctl, new):
    record = proxy.session("s").relative_to(proxy.sessions)
    theirs = write(sessions_in(new) / record, b"theirs", 0)
    done = ctl("relocate", new, status=1)
    assert "differs" in done.err
    assert "--remove-old" not in done.out
    assert theirs.read_bytes() == b"theirs"


def test_remove_old_needs_a_copy_of_these_roots(ctl, home, monkeypatch, new):
    assert "without --remove-old first" in refused(ctl, home, new)
    ctl("relocate", new)
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(home / "other"))
    assert "without --remove-old again" in refused(ctl, home, new)


@pytest.mark.parametrize(
    "change", ["differs", "hard link", pytest.param("linked folder", marks=needs_folder_links)]
)
def test_remove_old_verifies_again(proxy, ctl, home, copied, change):
    copy = next(sessions_in(copied).rglob("*.json"))
    original = proxy.sessions / copy.relative_to(sessions_in(copied))
    if change == "differs":
        copy.write_bytes(copy.read_bytes().swapcase())
    elif change == "hard link":
        copy.unlink(), os.link(original, copy)
    else:
        shutil.rmtree(copy.parent), native.make_folder_link(str(original.parent), str(copy.parent))
    assert "nothing was removed" in refused(ctl, home, copied)


@needs_proc
@pytest.mark.parametrize(
    ("mount", "said"),
    [('--bind "$0"', "the very folder"), ("-t tmpfs none", "has a volume mounted")],
)
def test_a_mount_inside_a_root_stops_the_move(proxy, home, monkeypatch, copied, mount, said):
    monkeypatch.setenv("PATH", os.defpath)
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    before = contents(copied)
    script = [f'mount {mount} "$1" && shift && "$@"', sessions_in(copied), proxy.sessions]
    line = ["unshare", "-rm", "sh", "-c", *script, *command("relocate", copied, "--remove-old")]
    assert said in subprocess.run(line, capture_output=True, text=True).stderr
    assert contents(copied) == before


def test_a_folder_that_shows_up_under_a_second_identity_is_found_out(
    proxy, ctl, home, monkeypatch, copied
):
    """As a share of the old folder would: what is made in one appears in the other."""
    real = os.path.lexists

    def mirrored(path):
        if str(path).endswith(copying.PARTIAL):
            return any(copied.rglob(copying.PARTIAL))
        return real(path)

    monkeypatch.setattr(os.path, "lexists", mirrored)
    assert "are one folder" in refused(ctl, home, copied)


def test_the_copy_resumes_after_a_kill_at_any_step(ctl, home, new):
    ctl("relocate", new)
    whole = contents(new)
    for _ in kills("relocate", new, before=lambda: shutil.rmtree(new)):
        ctl("relocate", new)
        assert contents(new) == whole


@needs_folder_links
def test_the_switch_resumes_after_a_kill_at_any_step(ctl, home, new, temp):
    whole = contents(home)
    folders = [home / ".config", home / ".local", home / ".cache"]
    shutil.copytree(home, temp / "home")

    def start_again():
        for folder in (*folders, new):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(temp / "home", home, dirs_exist_ok=True)
        ctl("relocate", new)

    for _ in kills("relocate", new, "--remove-old", before=start_again):
        ctl("relocate", new, "--remove-old")
        assert contents(new) == whole
        assert is_link(str(home / DATA))
        assert not list(home.rglob("*.sessionctl-*"))


@needs_folder_links
def test_a_root_made_anew_in_the_middle_of_a_switch_replaces_nothing(proxy, ctl, home, copied):
    (home / DATA).rename(home / f"{DATA}.sessionctl-old")
    proxy.session("s", 0)
    before = contents(copied)
    assert "made anew" in refused(ctl, home, copied)
    assert contents(copied) == before


def test_refusals(proxy, ctl, monkeypatch, new):
    assert "overlaps" in ctl("relocate", proxy.state / "inside", status=2).err
    ctl("relocate", "", status=2)
    with holding_open(Database(proxy.sessions).path):
        assert "is using" in ctl("relocate", new, status=1).err
    starting = write(proxy.state / "proxy-starting", as_javascript({"pid": os.getpid()}), 0)
    assert "stop the proxy" in ctl("relocate", new, status=1).err
    assert not new.exists()
    starting.unlink()
    monkeypatch.setattr(relocate, "volume_of", lambda _: (0, 0, 10))
    assert "is needed" in ctl("relocate", new, status=1).err


def test_nothing_is_made_on_a_bare_mount_point(ctl, home, new):
    (home / "drive").mkdir()
    assert "not connected" in ctl("relocate", home / "drive/bili", status=1).err
    assert list((home / "drive").iterdir()) == []


@needs_symlinks
def test_a_root_on_a_volume_that_is_away_is_not_taken_for_empty(ctl, home, new):
    (home / ".cache").mkdir(exist_ok=True)
    (home / ".cache/billion-context").symlink_to(home / "unplugged/cache")
    assert "cannot be seen" in ctl("relocate", new, status=1).err


@pytest.mark.parametrize("change", ["proxy starts", "new original", "original rewritten"])
def test_what_happens_during_a_long_verify_keeps_every_original(
    proxy, ctl, home, monkeypatch, copied, change
):
    starting = as_javascript({"pid": os.getpid()})
    act = {
        "proxy starts": lambda: write(proxy.state / "proxy-starting", starting, 0),
        "new original": lambda: write(proxy.sessions / "index.db-wal", b"new rows", 0),
        "original rewritten": lambda: proxy.session("s", 0),
    }[change]
    before = set(tree(home))
    monkeypatch.setattr(copying, "complete", lambda *_: (act(), [])[1])
    assert "try again" in ctl("relocate", copied, "--remove-old", status=1).err
    assert set(tree(home)) >= before


def test_an_open_file_keeps_every_original(proxy, ctl, home, copied):
    with holding_open(proxy.path("s")):
        assert " open" in refused(ctl, home, copied)


@needs_folder_links
@pytest.mark.parametrize("trouble", ["original changes", "copy goes", "will not go"])
def test_a_file_that_stays_after_the_switch_is_reported(proxy, ctl, monkeypatch, copied, trouble):
    left = proxy.state.with_name("billion-context.sessionctl-old") / "retrieve/s/m00003.txt"
    real = switching.switch

    def then_trouble(move):
        real(move)
        if move.name == "state" and trouble == "original changes":
            left.write_text("the only copy")
        elif move.name == "state" and trouble == "copy goes":
            (proxy.retrieve / "s/m00003.txt").unlink()

    monkeypatch.setattr(switching, "switch", then_trouble)
    refuse(monkeypatch, "unlink", *([left] if trouble == "will not go" else []))
    failed = ctl.json("relocate", copied, "--remove-old", status=1)["failed"]
    assert [failure["path"] for failure in failed] == [str(left)]
    assert left.exists()


@needs_symlinks
def test_no_link_is_left_dangling(proxy, ctl, home, new):
    ends = {
        "absolute": home / CONFIG / "billion-context.json",
        "beside": "billion-context.json",
        "outside": "../../elsewhere",
        "other root": proxy.retrieve / "s/m00003.txt",
    }
    write(home / "elsewhere", b"mine", 0)
    for name, end in ends.items():
        (home / CONFIG / name).symlink_to(end)
    ctl("relocate", new), ctl("relocate", new, "--remove-old")
    read = [(new / "config/billion-context" / name).read_text() for name in ends]
    assert read == ["{}", "{}", "mine", "text"]


@needs_folder_links
@pytest.mark.parametrize("linked", [CONFIG, ".config", DATA, None])
def test_a_dotfiles_checkout_is_spared(ctl, home, new, linked):
    checkout = home / ("dotfiles" if linked else ".config")
    (checkout / ".git").mkdir(parents=True)
    if linked:
        native.make_folder_link(str((home / linked).rename(checkout / "it")), str(home / linked))
    before = tree(checkout)
    assert ctl.json("relocate", new)["stays"]
    ctl("relocate", new, "--remove-old")
    assert tree(checkout) == before


def test_a_sessions_folder_that_is_the_home_stays(ctl, home, monkeypatch, new):
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(home))
    write(home / "letter.txt", b"mine", 0)
    assert "holds other files" in ctl("relocate", new).out
    assert not list(new.rglob("letter.txt"))


def test_without_links_only_the_proxys_own_variables_are_used(
    no_links, proxy, ctl, home, monkeypatch, new
):
    write(proxy.state / "dumps/request.json", b"{}", 0)
    done = ctl.json("relocate", new)
    assert set(done["environment"]) == {"BILI_SESSIONS_DIR", "ACP_DUMP_DIR", "ACP_RAW_DUMP_DIR"}
    assert done["environment"]["BILI_SESSIONS_DIR"] == str(sessions_in(new))
    assert "state" in [stay["name"] for stay in done["stays"]]
    assert "BILI_SESSIONS_DIR" in ctl("relocate", new).out
    assert "set the variables" in refused(ctl, home, new)

    for pair in done["environment"].items():
        monkeypatch.setenv(*pair)
    assert "nothing is left to copy" in ctl("relocate", new, status=1).err
    ctl("relocate", new, "--remove-old")
    assert not proxy.sessions.exists()
    assert not (proxy.state / "dumps").exists()
    assert ctl("export", "s", "3", "-o", "-").out == "text"


def test_without_links_the_daily_job_is_not_stranded(no_links, ctl, home, monkeypatch, new):
    ctl("schedule", "install")
    for pair in ctl.json("relocate", new)["environment"].items():
        monkeypatch.setenv(*pair)
    assert "schedule install" in refused(ctl, home, new)
    ctl("schedule", "install")
    ctl("relocate", new, "--remove-old")


@pytest.fixture
def moved_by_xdg(proxy, ctl, home, monkeypatch, new):
    """Half-way through a move that used XDG variables: copied, and the variables set."""
    ctl("pin", "s")
    roots = {"config": home / CONFIG, "data": home / DATA, "state": proxy.state}
    moves = [(name, root, new / name / "billion-context") for name, root in roots.items()]
    moves += [("sessionctl-data", paths.data_dir(), new / "data/sessionctl")]
    for _, source, target in moves:
        shutil.copytree(source, target)
    moves += [("sessions", proxy.sessions, sessions_in(new))]
    record = [{"name": n, "source": str(s), "target": str(t)} for n, s, t in moves]
    (new / ".sessionctl-relocate.json").write_text(json.dumps(record))
    variables = {f"XDG_{name.upper()}_HOME": new / name for name in (*roots, "cache")}
    for name, value in (variables | {"BILI_SESSIONS_DIR": sessions_in(new)}).items():
        monkeypatch.setenv(name, str(value))
    return [*variables, "BILI_SESSIONS_DIR"]


@posix_only("XDG variables for sessionctl's own folders")
def test_a_move_begun_with_xdg_variables_ends_in_links(proxy, ctl, monkeypatch, new, moved_by_xdg):
    late = proxy.session("late", 0)
    (new / "state/billion-context/retrieve/s/m00003.txt").write_text("text, and more")
    assert "--remove-old" in ctl("relocate", new, status=1).err
    ctl("relocate", new, "--remove-old")
    assert new in late.resolve(strict=True).parents
    assert ctl.reasons("-n")["s"] == "pinned"
    for name in moved_by_xdg:  # as in a crontab line from before the move
        monkeypatch.delenv(name)
    assert ctl.reasons("-n")["s"] == "pinned"


@posix_only("XDG variables for sessionctl's own folders")
def test_a_copy_in_use_is_never_replaced(proxy, ctl, home, new, moved_by_xdg):
    (proxy.retrieve / "s/m00003.txt").write_text("other")
    assert "To keep both" in refused(ctl, home, new)


@posix_only("XDG variables for sessionctl's own folders")
def test_pins_made_half_way_hold_nothing_up(proxy, ctl, new, moved_by_xdg):
    ctl("unpin", "s")
    (new / "data/sessionctl/pins.json").write_text('{"version": 1, "pins": [ ]}')
    done = ctl.json("relocate", new, "--remove-old")
    assert [stay["name"] for stay in done["stays"]] == ["sessionctl-data"]


@needs_folder_links
def test_a_late_file_that_cannot_be_copied_stops_the_switch(proxy, ctl, home, monkeypatch, copied):
    late = proxy.session("late")
    monkeypatch.setattr(copying, "complete", lambda *_: [Problem(str(late), "no room")])
    assert "no room" in refused(ctl, home, copied)


def test_a_folder_that_cannot_be_listed_stops_the_move(proxy, ctl, monkeypatch, new):
    real = native.list_folder

    def list_folder(path):
        if path == str(proxy.sessions):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(native, "list_folder", list_folder)
    assert "make it readable" in ctl("relocate", new, status=1).err
