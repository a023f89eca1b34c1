"""The live client, against servers on loopback."""

import json
import os
import queue
import re
import signal
import socket
import subprocess
import threading
import time

import pytest

from sessionctl.stream.client import Request, fold_url
from sessionctl.stream.connection import proxy_for
from tests.support.chunks import DONE, counts, delta, usage
from tests.support.running import command
from tests.support.servers import serving

HELLO, STOP = delta(content="hello"), delta("stop")


def streaming(*pieces):
    return lambda request: request.reply(
        b"".join(pieces), content_type="text/event-stream; charset=utf-8"
    )


def in_turn(*answers):
    """The last answer repeats."""
    return lambda request: answers[min(len(request.server.requests), len(answers)) - 1](request)


def ask(answer, **settings):
    waits = []
    with serving(answer) as server:
        return fold_url(Request(server.url, b"{}", **settings), sleep=waits.append), waits


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send one process a signal")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_throttled_then_empty_then_endless_until_cancelled(home, stop):
    flowing, closed = threading.Event(), threading.Event()

    def endless(request):
        request.start(), request.send(HELLO), request.send(STOP), request.send(usage(7))
        deadline = time.monotonic() + 30
        try:
            for sent in range(20_000):
                request.send(usage(0), 1000)
                if sent == 100:  # more than the sockets can buffer, so the client has read on
                    flowing.set()
                if time.monotonic() > deadline:
                    return
        except ConnectionError:
            closed.set()

    (home / "body.json").write_text('\ufeff{"model": "m"}', encoding="utf-8")
    throttle = lambda request: request.reply({}, 429, **{"Retry-After": "0"})  # noqa: E731
    quick = "import sessionctl.stream.client as client\nclient.EMPTY_WAIT = 0"
    with serving(in_turn(throttle, streaming(STOP, DONE), endless)) as server:
        line = command("stream", server.url, "--request", "body.json", prelude=quick)
        with subprocess.Popen(line, stdout=subprocess.PIPE) as client:
            assert flowing.wait(30)
            client.send_signal(stop)
            record = json.loads(client.stdout.read())
        assert (client.returncode, closed.wait(30)) == (130, True)
    assert json.loads(server.requests[0].body) == {"model": "m", "stream": True}
    assert (record["choices"][0]["message"]["content"], record["choices"][0]["finish_reason"]) == (
        "hello",
        "stop",
    )
    assert (record["usage"], record["stream"]["status"], record["stream"]["attempts"]) == (
        counts(7),
        "cancelled",
        3,
    )
    assert record["stream"]["usageOnlyEvents"] > 1000


def test_seven_attempts_with_doubling_waits():
    record, waits = ask(lambda request: request.reply({"error": "busy"}, 503))
    assert waits == [pytest.approx(wait, rel=0.3) for wait in (1.5, 3, 6, 12, 24, 30)]
    assert "HTTP 503" in record["stream"]["error"]


def test_a_retry_never_uses_the_old_connection():
    ports, answer = set(), in_turn(lambda request: request.reply({}, 429), streaming(HELLO, STOP))

    def keeping_alive(request):
        ports.add(request.client_address[1])
        request.close_connection = False
        answer(request)

    assert (ask(keeping_alive)[0]["stream"]["status"], len(ports)) == ("complete", 2)


def test_retry_after_wins_up_to_five_minutes_and_empty_answers_have_their_own_budget():
    throttles = [lambda r, n=n: r.reply({}, 429, **{"Retry-After": n}) for n in ("9", "9999")]
    record, waits = ask(in_turn(*throttles, streaming(usage(1), STOP)))
    assert (waits, record["stream"]["status"], record["stream"]["events"]) == (
        [9, 300, 2, 4, 6, 8],
        "empty",
        2,
    )


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (lambda r: (r.start(), r.send(HELLO)), "truncated", "neither"),
        (lambda r: r.reply({"error": "bad model"}, 400), "error", "bad model"),
        (lambda r: r.reply(b"<html>Sign in", content_type="text/html"), "error", "HTML page"),
        (lambda r: r.reply({}, 307, Location="/elsewhere"), "error", "never followed"),
    ],
)
def test_failures_that_are_not_retried(answer, status, said):
    record, waits = ask(answer)
    assert (record["stream"]["status"], said in record["stream"]["error"], waits) == (
        status,
        True,
        [],
    )


def dripping(piece, then=b""):
    def answer(request):
        request.start()
        for _ in range(10 if then else 400):
            request.send(piece), time.sleep(0.03)
        request.send(then)

    return answer


@pytest.mark.parametrize(
    ("answer", "settings", "said"),
    [
        (dripping(b": ping\n\n"), {"idle_timeout": 0.2}, "no chunk for"),
        (lambda request: time.sleep(0.6), {"idle_timeout": 0.2}, "no chunk for"),
        (dripping(usage(1)), {"max_time": 0.2}, "still running"),
    ],
)
def test_timeouts(answer, settings, said):
    facts = ask(answer, **settings)[0]["stream"]
    assert (facts["status"], said in facts["error"]) == ("timeout", True)


def test_usage_only_chunks_restart_the_idle_clock_but_are_no_first_token():
    facts = ask(dripping(usage(1), HELLO + STOP + DONE), idle_timeout=5)[0]["stream"]
    assert (facts["status"], facts["ttftMs"] >= 300) == ("complete", True)


def test_a_key_is_sent_only_when_named_and_never_printed(ctl, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    (home / "body.json").write_text("{}")
    with serving(
        lambda r: r.reply({"error": f"bad key {r.headers['Authorization']}"}, 401)
    ) as server:
        ctl("stream", server.url, "--request", "body.json", status=1)
        done = ctl(
            "stream",
            server.url,
            "--request",
            "body.json",
            "--api-key-env",
            "OPENAI_API_KEY",
            status=1,
        )
        slip = ctl(
            "stream", server.url, "--request", "body.json", "--api-key-env", "sk-secret", status=2
        )
    assert [request.headers["Authorization"] for request in server.requests] == [
        None,
        "Bearer sk-secret",
    ]
    assert "sk-secret" not in done.out + done.err + slip.err


KEY = "sk-Ab12Cd34/Ef56Gh78/Ij90Kl"
ESCAPED = KEY.replace("/", "\\/").encode()


@pytest.mark.parametrize(
    "answer",
    [
        lambda r: r.reply(b'{"error": "%s"}' % ESCAPED, 401),
        lambda r: r.reply(b" " * 4040 + ESCAPED * 9, 401),
        lambda r: r.wfile.write(ESCAPED + b"\r\n\r\n"),
        streaming(b"event: error\ndata: %s\n\n" % ESCAPED),
        streaming(delta(content=KEY[:9]), delta(content=KEY[9:]), STOP),
    ],
)
def test_the_key_is_nowhere_in_the_record(answer):
    record = json.dumps(ask(answer, api_key=KEY)[0])
    assert "[key]" in record
    assert not re.search("Ab12|Cd34|Ef56|Gh78|Ij90", record)


@pytest.mark.parametrize("finish", ["content_filter", "length"])
def test_an_empty_answer_with_a_reason_is_not_sent_again(finish):
    record, waits = ask(streaming(delta(finish), DONE))
    assert waits == []
    assert record["stream"]["status"] == "empty"
    assert finish in record["stream"]["error"]


def test_max_time_covers_the_headers_and_closes_the_connection():
    closed = threading.Event()

    def slow_headers(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        try:
            for _ in range(600):
                request.wfile.write(b".")
                time.sleep(0.03)
        except ConnectionError:
            closed.set()

    assert ask(slow_headers, max_time=0.5)[0]["stream"]["status"] == "timeout"
    assert closed.wait(30)


def test_a_request_given_up_during_the_name_lookup_is_never_sent(monkeypatch):
    given_up, lookup = threading.Event(), socket.getaddrinfo
    readers = queue.Queue()

    def slow_lookup(*arguments):
        readers.put(threading.current_thread())
        given_up.wait(30)
        return lookup(*arguments)

    with serving(streaming(HELLO, STOP)) as server:
        monkeypatch.setattr(socket, "getaddrinfo", slow_lookup)
        record = fold_url(Request(server.url, b"{}", max_time=0.1))
        given_up.set()
        readers.get(timeout=30).join()
    assert record["stream"]["status"] == "timeout"
    assert server.requests == []


@pytest.mark.parametrize(
    ("url", "exempt", "direct"),
    [
        ("http://api.example:8080/v1", "api.example:8080", True),
        ("http://api.example:8080/v1", "other, .example", True),
        ("http://api.example/v1", "api.example:80", True),
        ("http://api.example:8080/v1", "api.example:80", False),
        ("http://[2001:db8::1]:8080/v1", "2001:db8::1", True),
        ("http://[::1]:8080/v1", "other", True),
        ("http://127.example/v1", "other", False),
    ],
)
def test_no_proxy(monkeypatch, url, exempt, direct):
    monkeypatch.setenv("HTTP_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(url) == (None if direct else "http://proxy.example:3128")


def test_a_request_goes_through_the_proxy(monkeypatch):
    with serving(streaming(HELLO, STOP)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:pw@"))
        record = fold_url(Request("http://api.example/v1", b"{}"))
    assert record["stream"]["status"] == "complete"
    assert proxy.requests[0].path == "http://api.example/v1"
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="
