import os

import pytest

from sessionctl.actions.doctor import usage
from sessionctl.demo import sample
from sessionctl.demo.builder import write
from sessionctl.system import shell
from tests.support.frames import encrypted, rewrite
from tests.support.marks import needs_modes
from tests.support.running import tree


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
    assert ctl.findings("--verify").keys() <= {"low-disk"}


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
    assert "relative-path" in found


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
    assert ctl.findings().keys() <= {"low-disk"}
    found = ctl.findings("--verify", status=1)
    assert "m00005" in found["hash-mismatch"]["message"]
    assert found["export-mismatch"]["fix"] == "sessionctl export a m00002"
    assert "export-only-copy" in found
