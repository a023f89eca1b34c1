"""Signs that an agent is running a session, such as the pid files of Qwen and Claude Code."""

import os
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from msgspec import Struct

from sessionctl.model import DAY, Compaction, Problem, Reason, Session
from sessionctl.model.errors import DamagedError
from sessionctl.state.cache import FactCache
from sessionctl.system import jsontext, native
from sessionctl.system.processes import Running, is_running

_ELSEWHERE = Reason("live", "a process on another machine, or before a restart, may have it open")


class Live(Struct, frozen=True):
    """A sign of life, which counts while the session has been idle for less than `patience`."""

    why: Reason
    patience: float = float("inf")


def _runs_here(marker: dict[str, Any]) -> bool:
    pid, ticks = marker.get("pid"), str(marker.get("procStart", "")).rpartition(":")[2]
    if not isinstance(pid, int) or not is_running(pid):
        return False
    if ticks.isdigit() and (actual := native.start_ticks(pid)) is not None:
        return str(actual) == ticks
    started = jsontext.number_or_none(marker.get("startedAt"))
    return is_running(pid, started / 1000 if started else None)


def _is_foreign(marker: dict[str, Any]) -> bool:
    """Whether its pid belongs to another machine, boot or pid namespace."""
    boot = str(marker.get("procStart", "")).rpartition(":")[0]
    domain = re.fullmatch(r"linux:([0-9a-f]*):pid:\[([0-9]+)\]", str(marker.get("pidDomain")))
    machine, namespace = domain.groups() if domain else ("", marker.get("pidNs"))
    return bool(
        (boot and boot != native.boot_id())
        or (machine and machine != native.machine_id())
        or (namespace and str(namespace) != str(native.pid_namespace()))
    )


def live_sessions(folder: str, suffix: str = ".json") -> dict[str, Live]:
    """By session id, which is the file's name where the marker does not give it."""
    found = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if not name.endswith(suffix):
            continue
        try:
            marker = jsontext.read_object(os.path.join(folder, name))
        except (FileNotFoundError, IsADirectoryError, DamagedError):
            continue
        session_id = str(marker.get("sessionId") or name.removesuffix(suffix))
        if _runs_here(marker):
            found[session_id] = Live(Reason("live", f"process {marker['pid']} is running it"))
        elif _is_foreign(marker):
            found.setdefault(session_id, Live(_ELSEWHERE, DAY))
    return found


def open_in(processes: Sequence[Running], sessions: Sequence[Session]) -> dict[str, Live]:
    """For an agent that leaves no marker: the sessions that its processes may have open.

    Those are the ones that a command line names and, in a process's folder, the latest one and
    any written since it started.
    """
    found: dict[str, Live] = {}
    for process in processes:
        line, folder = " ".join(process.arguments), os.path.normcase(process.cwd or "")
        here = [s for s in sessions if s.project and os.path.normcase(s.project) == folder]
        maybe = [
            *(s for s in sessions if s.id in line),
            *(s for s in here if s.files[-1].mtime >= process.started),
            *sorted(here, key=lambda session: session.last_activity)[-1:],
        ]
        sign = Live(Reason("live", f"process {process.pid} may have it open"))
        found |= {session.id: sign for session in maybe}
    return found


class Watch:
    """The Guard of an agent: it has no rows, and only watches for a session coming to life."""

    def __init__(self, look: Callable[[], Mapping[str, Live]], cache: FactCache) -> None:
        self._look, self._cache = look, cache
        self._live: Mapping[str, Live] = {}

    def transaction(self) -> AbstractContextManager[None]:
        self._live = self._look()
        return nullcontext()

    def room(self) -> int:
        return 200

    def objection(self, session: Session, saved_rows: str | None) -> Reason | None:
        return in_use(self._live.get(session.id), session, time.time())

    def drop_rows(self, session: Session) -> None:
        pass

    def finish(
        self, removed: Collection[str], stopped: Callable[[], bool]
    ) -> tuple[Sequence[Compaction], Sequence[Problem]]:
        self._cache.forget(removed)
        return [], []


def in_use(live: Live | None, session: Session, now: float) -> Reason | None:
    if not live:
        return None
    last = max([session.last_activity, *(file.mtime for file in session.files)])
    return live.why if now - last < live.patience else None
