import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from sessionctl.actions.doctor import checks, usage
from sessionctl.demo import sample
from sessionctl.demo.builder import write
from sessionctl.state import paths
from sessionctl.system import shell
from tests.support.agents import uid
from tests.support.frames import encrypted, rewrite
from tests.support.marks import needs_modes
from tests.support.running import holding_open, tree

OF_THE_MACHINE = {"low-disk", "system-drive"}
A, B = uid(1), uid(2)


def test_totals_agree_with_the_disk_and_with_gc(proxy, ctl, home):
    sample.build(home)
    write(proxy.sessions.parent / "stray.bin", bytes(77), 0)
    os.link(write(proxy.state / "linked", bytes(1000), 0), proxy.state / "twice")
    before = tree(home, times=True)
    report = ctl.json("doctor")
    roots = {root["name"]: root for root in report["roots"]}
    assert tree(home, times=True) == before
    assert report["bytes"] == sum(file[1] for file in before.values()) - 1000
    assert roots["data"]["kinds"] == [{"kind": "unrecognised", "files": 1, "bytes": 77}]
    assert {kind["kind"] for kind in roots["state"]["kinds"]} == {
        "dump",
        "export",
        "image-spill",
        "unrecognised",
    }
    assert (
        roots["sessions"]["bytesReclaimable"] + roots["state"]["bytesReclaimable"]
        == ctl.json("gc")["bytesFreed"]
    )


def test_roots_that_coincide_are_counted_once(ctl, home, monkeypatch):
    for name in ("XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(home / "all"))
    write(home / "all/billion-context/bili.log", bytes(10), 0)
    assert ctl.json("doctor")["bytes"] == 10


def test_a_healthy_home_has_no_findings(proxy, ctl):
    proxy.session("s")
    proxy.companion("s", {"m00002": "x"})
    proxy.export("s", "m00002", "x")
    assert ctl.findings("--verify").keys() <= OF_THE_MACHINE


def test_an_empty_machine_is_pointed_to_the_demo(ctl, home):
    assert "sessionctl demo" in ctl("doctor").out
    assert "No sessions" in ctl("list").err
    assert os.listdir(home) == []


def test_sessions_dir_set_to_the_parent(proxy, ctl, monkeypatch):
    path = proxy.session("s")
    monkeypatch.setenv("BILI_SESSIONS_DIR", str(proxy.sessions.parent))
    assert ctl.findings(status=1)["sessions-dir-parent"]["fix"] == shell.set_variable(
        "BILI_SESSIONS_DIR", str(proxy.sessions)
    )
    assert ctl.json("gc")["items"] == []
    assert path.exists()


@pytest.mark.parametrize("variable", ["BILI_SESSIONS_DIR", "XDG_DATA_HOME"])
def test_sessions_left_behind(proxy, ctl, monkeypatch, variable):
    proxy.session("s")
    monkeypatch.setenv(variable, "new")
    found = ctl.findings()
    assert str(proxy.sessions) in found["sessions-left-behind"]["message"]


@pytest.mark.parametrize("variable", ["BILI_SESSIONS_DIR", "XDG_DATA_HOME"])
def test_a_relative_path(ctl, home, monkeypatch, variable):
    monkeypatch.setenv(variable, "new")
    assert ctl.findings()["relative-path"]["fix"] == shell.set_variable(variable, str(home / "new"))


def test_a_missing_and_a_wrong_key(proxy, ctl, monkeypatch):
    rewrite(proxy.session("s"), encrypted)
    assert "key-missing" in ctl.findings()
    monkeypatch.setenv("BILI_ENCRYPTION_KEY", "11" * 32)
    assert "11" * 32 not in str(ctl.findings(status=1)["key-wrong"])


@needs_modes
def test_findings_about_single_files(proxy, ctl, monkeypatch):
    monkeypatch.setenv("ACP_DUMP_SSE", str(proxy.state / "sse"))
    monkeypatch.setattr(usage, "volume_of", lambda _: (0, 10**12, 10**6))
    secret = write(proxy.sessions.parent / "ca/root-ca-key.pem", b"x", 0)
    secret.chmod(0o640)
    rewrite(proxy.session("s"), lambda _: b"{")
    write(proxy.retrieve / "m00001.txt", b"x", 0)
    os.truncate(write(proxy.state / "sse/1790000000000-s-raw.sse", b"", 0), 10**8)
    found = ctl.findings(status=1)
    assert found.keys() == {
        "secret-readable",
        "unreadable",
        "flat-exports",
        "low-disk",
        "large-sse-dumps",
    }
    assert found["secret-readable"]["fix"] == f"chmod 600 {secret}"


def test_verify_checks_stored_texts_and_exports(proxy, ctl):
    proxy.session("a")
    proxy.companion("a", {"m00002": "text"})
    proxy.export("a", "m00002", "other")
    proxy.session("b")
    rewrite(proxy.companion("b", {"m00005": "text"}), lambda d: d.replace(b"text", b"rot!"))
    proxy.export("b", "m00009", "only copy")
    assert ctl.findings().keys() <= OF_THE_MACHINE
    found = ctl.findings("--verify", status=1)
    assert "m00005" in found["hash-mismatch"]["message"]
    assert found["export-mismatch"]["fix"] == "sessionctl export a m00002"
    assert "export-only-copy" in found


def paste(ctl, fix):
    """Runs each of our commands in a line that was written for this system's shell."""
    for line in re.split(r" && |; if \(\$\?\) \{ ", fix.removesuffix(" }")):
        program, *arguments = (word.strip("'") for word in shlex.split(line, posix=False))
        assert program == "sessionctl"
        ctl(*arguments)


@pytest.fixture
def saying_yes(monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: True)


@pytest.mark.parametrize("name", ["claude", "gemini"])
@pytest.mark.parametrize(("code", "age"), [("agent-will-delete", 26), ("unprotected", 2)])
def test_a_backup_ends_the_warning_and_takes_nothing(agents, ctl, home, name, code, age):
    getattr(agents, name)(A, age)
    before = tree(home)
    paste(ctl, ctl.findings()[code]["fix"])
    assert ctl.findings().keys() <= OF_THE_MACHINE
    assert tree(home) == before


def test_a_session_in_use_can_be_saved_from_its_agent_too(agents, ctl, saying_yes):
    path = agents.claude(A, 40)
    with holding_open(path):
        paste(ctl, ctl.findings()["agent-will-delete"]["fix"])
        assert "agent-will-delete" not in ctl.findings()
    assert path.exists()


@pytest.mark.parametrize(
    ("ages", "forecast"),
    [
        ((31, 40), "2 sessions at its next start"),
        ((26, 40), "2 sessions within 7 days, 1 at its next start"),
        ((2, 26), "1 session within 7 days, from 2"),
    ],
)
def test_the_warning_says_when(agents, ctl, ages, forecast):
    agents.claude(A, ages[0]), agents.claude(B, ages[1])
    assert forecast in ctl.findings()["agent-will-delete"]["message"]


def test_a_transcript_that_was_cut_short_comes_back_and_its_tail_is_kept(agents, ctl):
    whole = agents.claude(A, 3, result="history " * 99).read_bytes()
    ctl("archive", A, "--copy")
    path = agents.claude(A, 2, prompt="The tail")
    paste(ctl, ctl.findings()["shorter-than-backup"]["fix"])
    assert "shorter-than-backup" not in ctl.findings()
    assert path.read_bytes() == whole
    assert ctl.json("search", "The tail")["sessions"]


@pytest.mark.parametrize(
    ("free", "dump", "fix"),
    [
        (10**9 - 500, 1000, "sessionctl tidy"),
        (0, 1000, "Free space elsewhere too. For the sessions' share: sessionctl tidy"),
        (
            0,
            0,
            f"Free space elsewhere, or pack younger sessions too: {checks.PACK_YOUNGER}",
        ),
    ],
)
def test_tidy_is_the_fix_for_a_low_disk_only_if_it_is_enough(
    proxy, ctl, monkeypatch, free, dump, fix
):
    proxy.dump(1, dump)
    monkeypatch.setattr(usage, "volume_of", lambda _: (0, 10**10, free))
    assert ctl.findings()["low-disk"]["fix"] == fix


def test_an_archive_that_is_gone_for_good_can_be_forgotten(agents, ctl, home):
    agents.pi(A)
    os.remove(ctl.json("archive", A, "--to", home / "usb")["items"][0]["path"])
    folder = ctl.findings()["archive-missing"]["fix"].rpartition(" file in ")[2].rstrip(".")
    for name in os.listdir(folder):
        os.remove(os.path.join(folder, name))
    assert "archive-missing" not in ctl.findings()


def test_a_broken_store_is_a_finding_and_hides_no_other(agents, ctl, home):
    agents.pi(A)
    write(home / ".config/billion-context/billion-context.json", b"{", 0)
    report = ctl.json("doctor", status=1)
    assert report["findings"][0]["code"] == "store-unreadable"
    assert [store["sessions"] for store in report["stores"]] == [1]


def test_archived_sessions_are_counted_but_not_those_put_aside(agents, ctl):
    agents.pi(A), agents.pi(B), agents.pi(uid(3))
    ctl("archive", A), ctl("rm", B), ctl("archive", uid(3), "--copy")
    archives = ctl.json("doctor")["archives"]
    assert archives["sessions"] == 1
    assert archives["files"] == 3


def test_our_own_cache_is_counted(ctl):
    write(Path(paths.cache_dir(), "search", "shard"), bytes(1234), 0)
    assert ctl.json("doctor")["cache"]["bytes"] == 1234
