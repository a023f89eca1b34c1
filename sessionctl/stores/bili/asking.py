"""Questions to a running proxy: GET only, and only on loopback."""

import errno
import http.client
import socket
import threading
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig

TIMEOUT = 2.0
#: The code of a DamagedError for an answer that no proxy would give.
STRANGER = "stranger"
_CONNECT_TIMEOUT = 5.0  # Windows takes just over 2 seconds to report a refusal
_MAX_REPLY = 64 << 20
_NO_IPV6 = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.ENETUNREACH)
# A proxy bound to every address is asked on loopback. No name is ever looked up.
_LOOPBACK = {
    "localhost": ("127.0.0.1", "::1"),
    "127.0.0.1": ("127.0.0.1",),
    "0.0.0.0": ("127.0.0.1",),
    "::1": ("::1",),
    "::": ("::1",),
}

Address = tuple[str, int]


def _fetch(address: Address, path: str) -> tuple[int, bytes]:
    """http.client knows no proxy variables and follows no redirects."""
    connection = http.client.HTTPConnection(*address, timeout=_CONNECT_TIMEOUT)
    connection.connect()
    late = threading.Event()

    def hang_up(peer: socket.socket) -> None:
        late.set()
        with suppress(OSError):
            peer.shutdown(socket.SHUT_RDWR)

    # The socket's timeout starts afresh with every byte, so it cannot end a trickle.
    connection.sock.settimeout(TIMEOUT)
    deadline = threading.Timer(TIMEOUT, hang_up, [connection.sock])
    deadline.start()
    try:
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read(_MAX_REPLY)
    except http.client.HTTPException as error:
        not_http = type(error) is http.client.BadStatusLine
        raise DamagedError(f"{path}: {cause_of(error)}", STRANGER if not_http else "") from None
    finally:
        deadline.cancel()
        deadline.join()
        connection.close()
        if late.is_set():
            raise TimeoutError(f"no answer within {TIMEOUT:g} seconds")


def _get(address: Address, path: str) -> dict[str, Any]:
    status, body = _fetch(address, path)
    if status != 200:
        from_a_proxy = status == http.client.FORBIDDEN or status >= 500
        raise DamagedError(f"{path} answered HTTP {status}", "" if from_a_proxy else STRANGER)
    with suppress(DamagedError):
        if isinstance(reply := jsontext.decode(body, jsontext.ANY), dict):
            return reply
    raise DamagedError(f"{path} did not answer with a JSON object", STRANGER)


def greet(origin: str) -> tuple[Address, dict[str, Any]]:
    """Where a proxy answers, and what it says of itself. Raises OSError or DamagedError."""
    try:
        url = urlsplit(origin)
        *others, last = _LOOPBACK[url.hostname or ""]
        if url.scheme != "http" or not url.port:
            raise ValueError
    except (KeyError, ValueError):
        raise DamagedError(f"{origin} is not a loopback address") from None
    for host in others:
        with suppress(ConnectionRefusedError):
            return _health((host, url.port))
    try:
        return _health((last, url.port))
    except OSError as error:
        if others and error.errno in _NO_IPV6:
            raise ConnectionRefusedError(error.errno, error.strerror) from None
        raise


def _health(address: Address) -> tuple[Address, dict[str, Any]]:
    health = _get(address, "/__bili/health")
    if health.get("ok") is not True:
        raise DamagedError("it is not ready", "" if "ok" in health else STRANGER)
    return address, health


def _time(text: Any) -> float:
    try:
        when = datetime.fromisoformat(text)
        return when.timestamp() if when.tzinfo else float("inf")
    except (TypeError, ValueError, OverflowError):
        return float("inf")


def in_memory(address: Address) -> dict[str, float]:
    """Session id -> when the proxy last saw it, or infinity if it does not say."""
    sessions = _get(address, "/__bili/stats").get("sessions")
    if not isinstance(sessions, list) or not all(isinstance(dig(s, "id"), str) for s in sessions):
        raise DamagedError("its list of sessions has an unknown shape")
    return {session["id"]: _time(session.get("lastSeen")) for session in sessions}
