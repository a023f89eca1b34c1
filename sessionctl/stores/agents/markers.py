"""The pid files by which Qwen Code and Claude Code say which session they are running."""

import os
import re
import sys
from contextlib import suppress
from typing import Any

from msgspec import Struct

from sessionctl.errors import DamagedError
from sessionctl.model import DAY, Keep
from sessionctl.system import jsontext
from sessionctl.system.processes import is_running

_ELSEWHERE = Keep("live", "a process on another machine, or before a restart, may have it open")


class Live(Struct, frozen=True):
    """A sign of life, which counts while the session has been idle for less than `patience`."""

    why: Keep
    patience: float = float("inf")


def _read(path: str) -> str:
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read().strip()
    return ""


def _runs_here(marker: dict[str, Any]) -> bool:
    pid, ticks = marker.get("pid"), str(marker.get("procStart", "")).rpartition(":")[2]
    if not is_running(pid):
        return False
    # The start time in clock ticks is field 22. Field 2, the name, can hold anything.
    fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if ticks.isdigit() and fields:
        return fields[19] == ticks
    started = jsontext.number_or_none(marker.get("startedAt"))
    return is_running(pid, started / 1000 if started else None)


def _is_foreign(marker: dict[str, Any]) -> bool:
    """Whether its pid belongs to another machine, boot or pid namespace."""
    boot = str(marker.get("procStart", "")).rpartition(":")[0]
    domain = re.fullmatch(r"linux:([0-9a-f]*):pid:\[([0-9]+)\]", str(marker.get("pidDomain")))
    machine, namespace = domain.groups() if domain else ("", marker.get("pidNs"))
    if sys.platform != "linux":
        return bool(domain or namespace)
    our_namespace = (
        os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    )
    return bool(
        (boot and boot != _read("/proc/sys/kernel/random/boot_id"))
        or (machine and machine != _read("/etc/machine-id"))
        or (namespace and str(namespace) != str(our_namespace))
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
            found[session_id] = Live(Keep("live", f"process {marker['pid']} is running it"))
        elif _is_foreign(marker):
            found.setdefault(session_id, Live(_ELSEWHERE, DAY))
    return found
