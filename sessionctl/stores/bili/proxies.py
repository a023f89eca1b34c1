"""Which proxies are running, by their markers, and which sessions they hold."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct

from sessionctl.model import HOUR, Hold, Reason
from sessionctl.model.errors import DamagedError, cause_of
from sessionctl.stores.bili import asking, names, places
from sessionctl.stores.bili.roots import Roots
from sessionctl.system import jsontext
from sessionctl.system.jsontext import number_or_none, text_or_none
from sessionctl.system.processes import is_running
from sessionctl.system.shell import quote

_Marker = dict[str, Any]
#: Our own key in a marker that is a bare URL: the file's mtime.
_WRITTEN = "bare URL written"
_IDENTITY = {"pid", "instanceId"}


class Proxies(Struct, frozen=True):
    running: list[str] = []  # described for people
    pids: set[int] = set()
    held: dict[str, Reason] = {}  # by session key
    in_memory: set[str] = set()  # of those, the ones that a proxy named when asked
    holds: list[Hold] = []
    other_folders: set[str] = set()  # the sessions folders of proxies that are not our concern
    stale: set[str] = set()  # markers that need not be asked again


def _started(marker: _Marker) -> float | None:
    started = number_or_none(marker.get("startedAt"))
    return started / 1000 if started else None


def _pid_in(fields: _Marker) -> int | None:
    return fields["pid"] if isinstance(fields.get("pid"), int) else None


def _ask(found: Proxies, marker: _Marker, registered: set[int | None]) -> None:
    pid = _pid_in(marker)
    if str(marker) in found.stale or (pid is not None and not is_running(pid)):
        return
    origin = str(marker.get("origin") or f"http://localhost:{marker.get('port')}")
    name = f"the proxy with pid {pid}" if pid else f"the proxy at {origin}"
    greeted = False
    try:
        address, health = asking.greet(origin)
        if any(health.get(f, marker.get(f)) != marker[f] for f in marker.keys() & _IDENTITY):
            raise DamagedError("another process answers at its address")
        if pid is None and (pid := _pid_in(health)) and pid in registered:
            return  # a later proxy has the port, and its own marker decides
        greeted = True
        # Early builds load every session as they start, and only then write their URL.
        loaded_by = 0 if pid else marker.get(_WRITTEN, 0)
        keep = Reason("live", f"held by {name}")
        for session_id, seen in asking.in_memory(address).items():
            if not loaded_by or seen > loaded_by:
                found.held[key := names.key_of(session_id)] = keep
                found.in_memory.add(key)
    except (OSError, DamagedError) as error:
        stranger = isinstance(error, DamagedError) and error.code == asking.STRANGER
        absent = stranger or isinstance(error, ConnectionRefusedError)
        # A pid that looks reused is still asked first, since clocks can be set.
        if not greeted and (absent if pid is None else not is_running(pid, _started(marker))):
            found.stale.add(str(marker))
            return
        message = f"{name} is running but does not say which sessions it holds ({cause_of(error)})"
        found.holds.append(Hold("proxy-silent", message, "Restart the proxy, or stop it."))
    found.running.append(name)
    found.pids.update(filter(None, [pid]))


def _read_marker(path: str) -> _Marker:
    with open(path, "rb") as file:
        data, written = file.read().strip(), os.fstat(file.fileno()).st_mtime
    if data.startswith(b"http"):
        return {"origin": data.decode(errors="replace"), _WRITTEN: written}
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
        fix = f"Stop the proxy, then: rm {quote(path)}"
        found.holds.append(Hold("proxy-marker", message, fix))


def _markers(found: Proxies, folder: str, *file_names: str) -> list[_Marker]:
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


def _add_recent_writes(found: Proxies, marker: _Marker, now: float) -> None:
    served = marker.get("servedAt")
    ended = marker.get("stoppedAt") or marker.get("disposedAt")
    running = not ended and is_running(marker.get("pid"))
    for session_id, at in served.items() if isinstance(served, dict) else ():
        if running or (number_or_none(at) or 0) / 1000 > now - HOUR:
            keep = Reason("live", "a proxy saved it recently")
            found.held.setdefault(names.key_of(session_id), keep)


def _other_folder(marker: _Marker, sessions: str | None) -> str | None:
    """Where that cannot be told, the proxy is taken to be ours."""
    folder = text_or_none(marker.get("sessionsDir"))
    with suppress(OSError, ValueError):
        if sessions and folder and os.path.isabs(folder) and not places.is_same(folder, sessions):
            return folder
    return None


def _ask_in(found: Proxies, state: str, now: float, sessions: str | None) -> None:
    markers = _markers(found, os.path.join(state, "instances"))
    for registry in _markers(found, state, "instances.json"):
        listed = registry.get("instances")
        markers += [m for m in listed if isinstance(m, dict)] if isinstance(listed, list) else []
    markers += _markers(found, state, "proxy-origin")
    # Of one proxy's several markers, only some may name its folder.
    distinct: dict[str, _Marker] = {}
    for marker in markers:
        distinct.setdefault(str((marker.get("pid"), marker.get("origin"))), {}).update(marker)
    foreign = []
    for marker in distinct.values():
        if folder := _other_folder(marker, sessions):
            found.other_folders.add(folder)
            foreign.append((marker.get("pid"), marker.get("instanceId")))
        else:
            _ask(found, marker, set(map(_pid_in, markers)))
    for marker in _markers(found, state, "proxy-starting"):
        if is_running(marker.get("pid"), _started(marker)):
            found.running.append("a proxy that is starting")
            found.holds.append(Hold("proxy-starting", "a proxy is starting", "Run gc again later."))
    for marker in _markers(found, os.path.join(state, "writers")):
        if (marker.get("pid"), marker.get("instanceId")) not in foreign:
            _add_recent_writes(found, marker, now)


def ask_all(state: str, now: float) -> Proxies:
    """Every proxy that uses this state folder."""
    found = Proxies()
    _ask_in(found, state, now, None)
    return found


def ask_about(roots: Roots, now: float, before: Proxies | None = None) -> Proxies:
    """The proxies of this sessions folder."""
    found = Proxies(stale=before.stale if before else set())
    for state in places.state_folders(roots):
        _ask_in(found, state, now, roots.sessions.path)
    return found
