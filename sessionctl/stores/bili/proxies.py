"""Which sessions the running proxies hold."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from sessionctl.model import HOUR, Hold, Reason
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.stores.bili import names
from sessionctl.system import jsontext
from sessionctl.system.jsontext import dig, number_or_none
from sessionctl.system.processes import is_running
from sessionctl.system.shell import quote

TIMEOUT = 2.0
_MAX_REPLY = 64 << 20
# A proxy bound to every address is asked on loopback. No name is ever looked up.
_LOOPBACK = {
    "localhost": ("127.0.0.1", "::1"),
    "127.0.0.1": ("127.0.0.1",),
    "0.0.0.0": ("127.0.0.1",),
    "::1": ("::1",),
    "::": ("::1",),
}


class Proxies(Struct, frozen=True):
    running: list[str] = []  # described for people
    held: dict[str, Reason] = {}  # by session key
    holds: list[Hold] = []


def _get(host: str, port: int, path: str) -> dict[str, Any]:
    """http.client knows no proxy variables and follows no redirects."""
    import http.client
    import socket
    import threading

    connection = http.client.HTTPConnection(host, port, timeout=TIMEOUT)
    connection.connect()

    def hang_up(peer: socket.socket) -> None:
        with suppress(OSError):
            peer.shutdown(socket.SHUT_RDWR)

    # The socket's timeout starts afresh with every byte, so it cannot end a trickle.
    deadline = threading.Timer(TIMEOUT, hang_up, [connection.sock])
    deadline.start()
    try:
        connection.request("GET", path)
        with connection.getresponse() as response:
            if response.status != 200:
                raise DamagedError(f"{path} answered HTTP {response.status}")
            reply = jsontext.decode(response.read(_MAX_REPLY), jsontext.ANY)
    except http.client.HTTPException as error:
        raise DamagedError(f"{path}: {cause_of(error)}") from None
    finally:
        deadline.cancel()
        deadline.join()
        connection.close()
    if not isinstance(reply, dict):
        raise DamagedError(f"{path} did not answer with a JSON object")
    return reply


def _greet(marker: dict[str, Any]) -> tuple[str, int]:
    """The loopback address at which the marker's own proxy answers."""
    origin = urlsplit(str(marker.get("origin") or f"http://localhost:{marker.get('port')}"))
    if origin.scheme != "http" or origin.hostname not in _LOOPBACK or not origin.port:
        raise DamagedError(f"{origin.geturl()} is not a loopback address")
    *others, last = _LOOPBACK[origin.hostname]
    for host in (*others, last):
        try:
            health = _get(host, origin.port, "/__bili/health")
        except ConnectionRefusedError:
            if host == last:
                raise
        else:
            break
    for field in ("pid", "instanceId"):
        if field in health and field in marker and health[field] != marker[field]:
            raise DamagedError("another process answers at its address")
    if health.get("ok") is not True:
        raise DamagedError("it is not ready")
    return host, origin.port


def _session_ids(host: str, port: int) -> list[str]:
    sessions = _get(host, port, "/__bili/stats").get("sessions")
    ids = [dig(session, "id") for session in sessions] if isinstance(sessions, list) else [None]
    if not all(isinstance(session_id, str) for session_id in ids):
        raise DamagedError("its list of sessions has an unknown shape")
    return list(map(str, ids))


def _started(marker: dict[str, Any]) -> float | None:
    started = number_or_none(marker.get("startedAt"))
    return started / 1000 if started else None


def _ask(found: Proxies, marker: dict[str, Any]) -> None:
    pid = marker["pid"] if isinstance(marker.get("pid"), int) else None
    if pid is not None and not is_running(pid):
        return
    name = f"the proxy with pid {pid}" if pid else f"the proxy at {marker.get('origin')}"
    address = None
    try:
        address = _greet(marker)
        keep = Reason("live", f"held by {name}")
        found.held.update({names.key_of(held): keep for held in _session_ids(*address)})
    except (OSError, ValueError, DamagedError) as error:
        # A pid that looks reused is still asked first, since clocks can be set.
        reused = pid is not None and not is_running(pid, _started(marker))
        if not address and (reused or (pid is None and isinstance(error, ConnectionRefusedError))):
            return
        message = f"{name} is running but does not say which sessions it holds ({cause_of(error)})"
        found.holds.append(Hold("proxy-silent", message, "Run gc again later, or stop the proxy."))
    found.running.append(name)


def _read_marker(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        data = file.read().strip()
    if data.startswith(b"http"):  # early builds wrote a bare URL
        return {"origin": data.decode(errors="replace")}
    return jsontext.read_object(path)


@contextmanager
def _doubting(found: Proxies, path: str) -> Iterator[None]:
    """A marker that is there but cannot be read may be that of a running proxy."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, DamagedError) as error:
        message = f"{path} cannot be read ({cause_of(error)}), so a proxy may be running"
        found.holds.append(Hold("proxy-marker", message, f"If none is running: rm {quote(path)}"))


def _markers(found: Proxies, folder: str, *file_names: str) -> list[dict[str, Any]]:
    """The named markers in a folder, or else all of them."""
    markers = []
    with _doubting(found, folder):
        listed = file_names or [
            n for n in os.listdir(folder) if n.endswith(".json") and n[0] != "."
        ]
        for path in sorted(os.path.join(folder, name) for name in listed):
            with _doubting(found, path):
                markers.append(_read_marker(path))
    return markers


def _add_recent_writes(found: Proxies, marker: dict[str, Any], now: float) -> None:
    served = marker.get("servedAt")
    ended = marker.get("stoppedAt") or marker.get("disposedAt")
    running = not ended and is_running(marker.get("pid"))
    for session_id, at in served.items() if isinstance(served, dict) else ():
        if running or (number_or_none(at) or 0) / 1000 > now - HOUR:
            keep = Reason("live", "a proxy saved it recently")
            found.held.setdefault(names.key_of(session_id), keep)


def ask_all(state: str, now: float) -> Proxies:
    found = Proxies()
    markers = _markers(found, os.path.join(state, "instances"))
    for registry in _markers(found, state, "instances.json"):
        listed = registry.get("instances")
        markers += [m for m in listed if isinstance(m, dict)] if isinstance(listed, list) else []
    markers += _markers(found, state, "proxy-origin")
    for marker in {str((m.get("pid"), m.get("origin"))): m for m in markers}.values():
        _ask(found, marker)
    for marker in _markers(found, state, "proxy-starting"):
        if is_running(marker.get("pid"), _started(marker)):
            found.running.append("a proxy that is starting")
            found.holds.append(Hold("proxy-starting", "a proxy is starting", "Run gc again later."))
    for marker in _markers(found, os.path.join(state, "writers")):
        _add_recent_writes(found, marker, now)
    return found
