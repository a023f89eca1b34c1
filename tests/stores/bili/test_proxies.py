"""gc beside running proxies, which are small servers on loopback here."""

import os
import socket
import time
from datetime import UTC, datetime

import pytest

from sessionctl.demo.builder import as_javascript, write
from sessionctl.stores.bili import asking
from tests.support.running import after_the_scan, dead_pid
from tests.support.servers import serving

PID = os.getpid()


@pytest.fixture(autouse=True)
def sessions(proxy, monkeypatch):
    proxy.session("held"), proxy.session("idle")
    monkeypatch.setattr(asking, "TIMEOUT", 0.5)


def marker(proxy, origin, name="instances/i1.json", wrap=lambda fields: fields, **fields):
    content = {"instanceId": "i1", "pid": PID, "origin": origin, "startedAt": time.time() * 1000}
    write(proxy.state / name, as_javascript(wrap(content | fields)), 0)


def healthy(request, sessions=({"id": "held"},), **health):
    fine = {"ok": True, "pid": PID, "instanceId": "i1"}
    request.reply(fine | health if request.path == "/__bili/health" else {"sessions": sessions})


def trickle(request):
    request.start()
    for _ in range(100):
        request.send(b" ")
        time.sleep(0.05)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"name": "proxy-origin"},
        {"name": "instances.json", "wrap": lambda m: {"instances": [m]}},
        {"startedAt": 1},
    ],
)
def test_held_sessions_stay_and_the_others_go(proxy, ctl, monkeypatch, form):
    with serving(healthy) as server, serving(healthy) as decoy:
        monkeypatch.setenv("http_proxy", decoy.url)
        marker(proxy, server.url, **form)
        assert ctl.reasons() == {"held": "live"}
    assert decoy.requests == []


def test_a_proxy_on_another_sessions_folder_holds_nothing(proxy, ctl, home):
    (home / "other").mkdir()
    with serving(healthy) as server:
        marker(proxy, server.url, sessionsDir=str(home / "other"))
        marker(proxy, server.url, "proxy-origin")
        marker(proxy, None, "writers/i1.json", servedAt={"idle": time.time() * 1000})
        assert ctl.reasons() == {}
    assert server.requests == []


def test_our_own_folder_counts_by_any_name(proxy, ctl):
    with serving(healthy) as server:
        marker(proxy, server.url, sessionsDir=str(proxy.sessions / "openai" / ".."))
        assert ctl.reasons() == {"held": "live"}


def test_a_marker_is_found_in_a_state_folder_that_an_earlier_run_knew(
    proxy, ctl, home, monkeypatch
):
    with monkeypatch.context() as shell:
        shell.setenv("XDG_STATE_HOME", str(home / "state"))
        ctl("list")
    proxy.state = home / "state/billion-context"
    with serving(healthy) as server:
        marker(proxy, server.url)
        assert ctl.reasons() == {"held": "live"}


def test_an_early_build_holds_only_what_it_has_seen_since_it_started(proxy, ctl):
    def answer(request):
        seen = {"held": time.time(), "idle": time.time() - 2 * 86_400}
        times = {name: datetime.fromtimestamp(at, UTC).isoformat() for name, at in seen.items()}
        request.reply(
            {"ok": True, "sessions": [{"id": n, "lastSeen": t} for n, t in times.items()]}
        )

    with serving(answer) as server:
        write(proxy.state / "proxy-origin", server.url.encode(), 1)
        assert ctl.reasons() == {"held": "live"}


@pytest.mark.parametrize(
    ("answer", "reasons"),
    [
        (lambda r: r.reply({}, 404), set()),
        (lambda r: r.reply(b"<html>"), set()),
        (lambda r: r.reply({"status": "up"}), set()),
        (lambda r: r.wfile.write(b"SSH-2.0\r\n"), set()),
        (lambda r: r.reply({"ok": False}, 503), {"proxy-silent"}),
        (trickle, {"proxy-silent"}),
    ],
)
def test_a_stranger_at_a_stale_url_holds_nothing_but_silence_does(proxy, ctl, answer, reasons):
    with serving(answer) as server:
        write(proxy.state / "proxy-origin", server.url.encode(), 30)
        assert set(ctl.reasons().values()) == reasons


def test_an_early_build_wrote_only_its_url(proxy, ctl):
    with serving(healthy) as server:
        write(
            proxy.state / "proxy-origin", server.url.replace("127.0.0.1", "localhost").encode(), 0
        )
        assert ctl.reasons() == {"held": "live"}
    assert ctl.reasons() == {}


def test_a_refusal_that_comes_as_late_as_on_windows_is_not_silence(proxy, ctl, monkeypatch):
    def connect(address, timeout, *_):
        raise ConnectionRefusedError if timeout > 2.1 else TimeoutError

    monkeypatch.setattr(socket, "create_connection", connect)
    write(proxy.state / "proxy-origin", b"http://127.0.0.1:8787", 0)
    assert ctl.reasons() == {}


@pytest.mark.parametrize(
    "answer",
    [
        lambda r: r.reply({"ok": False}, 503),
        lambda r: r.reply({"ok": True, "sessions": []}, 503),
        lambda r: r.reply(b"<html>"),
        lambda r: r.reply({}, 302, Location="/elsewhere"),
        lambda r: healthy(r, instanceId="another"),
        lambda r: healthy(r, ok=False),
        lambda r: healthy(r, sessions=None),
        lambda r: healthy(r, sessions=[{"name": "held"}]),
        trickle,
    ],
)
def test_no_session_goes_without_a_usable_answer(proxy, ctl, answer):
    with serving(answer) as server:
        marker(proxy, server.url)
        assert ctl.reasons() == {"held": "proxy-silent", "idle": "proxy-silent"}
    assert "/elsewhere" not in [request.path for request in server.requests]


@pytest.mark.parametrize("url", ["http://proxy.invalid:8787", "http://localhost", "ftp://[::1]:1"])
def test_an_origin_that_is_no_loopback_port_is_never_asked(proxy, ctl, monkeypatch, url):
    monkeypatch.setattr(asking, "_fetch", lambda *_: pytest.fail("asked"))
    marker(proxy, url)
    assert set(ctl.reasons().values()) == {"proxy-silent"}


@pytest.mark.parametrize("stale", ["dead", "reused"])
def test_a_stale_marker_keeps_nothing(proxy, ctl, stale):
    with serving(lambda request: request.reply({}, 404)) as server:
        marker(proxy, server.url, **({"pid": dead_pid()} if stale == "dead" else {"startedAt": 1}))
        assert ctl.reasons() == {}


def test_a_starting_proxy_or_an_unreadable_marker_keeps_everything(proxy, ctl):
    marker(proxy, None, "proxy-starting")
    assert set(ctl.reasons().values()) == {"proxy-starting"}
    (proxy.state / "proxy-starting").write_text("{")
    assert set(ctl.reasons().values()) == {"proxy-marker"}


def test_recent_writer_markers_keep_their_sessions(proxy, ctl):
    served = {"held": time.time() * 1000, "idle": (time.time() - 7200) * 1000}
    marker(proxy, None, "writers/i1.json", pid=dead_pid(), servedAt=served)
    assert ctl.reasons() == {"held": "live"}


@pytest.mark.parametrize(
    ("answer", "kept"), [(healthy, {"held"}), (lambda r: r.reply({}, 503), {"held", "idle"})]
)
def test_a_proxy_that_starts_after_the_scan_is_asked_too(proxy, ctl, monkeypatch, answer, kept):
    with serving(answer) as server:
        after_the_scan(monkeypatch, lambda: marker(proxy, server.url))
        assert set(ctl.reasons()) == kept


def test_quiet_runs_are_silent_and_doctor_notices_that_they_skip(proxy, ctl):
    marker(proxy, None, "proxy-starting")
    for _ in range(3):
        done = ctl("gc", "--quiet")
        assert (done.out, done.err) == ("", "")
    assert "starting" in ctl.findings()["gc-skipping"]["message"]
    (proxy.state / "proxy-starting").unlink()
    ctl("gc", "--quiet")
    assert "gc-skipping" not in ctl.findings()
    assert ctl.json("doctor")["lastSuccessfulRun"]
