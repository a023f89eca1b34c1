"""Our one marked line in the user's crontab. Every other line stays byte for byte."""

import os
import subprocess

from sessionctl.model.errors import SessionctlError
from sessionctl.schedule.job import MARK


def _crontab(argument: str, text: bytes | None = None) -> "subprocess.CompletedProcess[bytes]":
    try:
        english = os.environ | {"LC_ALL": "C"}
        return subprocess.run(["crontab", argument], input=text, capture_output=True, env=english)
    except FileNotFoundError:
        raise SessionctlError(
            "there is no crontab program; for another scheduler, see sessionctl schedule --help"
        ) from None


def _failure(done: "subprocess.CompletedProcess[bytes]") -> SessionctlError:
    return SessionctlError(f"crontab failed: {os.fsdecode(done.stderr).strip()}")


def _read() -> list[bytes]:
    done = _crontab("-l")
    # Any other failure taken for an empty crontab would end in the user's jobs being replaced.
    if done.returncode and not any(s in done.stderr for s in (b"no crontab", b"No such file")):
        raise _failure(done)
    return done.stdout.removesuffix(b"\n").split(b"\n") if done.stdout else []


def _is_ours(line: bytes) -> bool:
    return line.rstrip().endswith(MARK.encode()) and not line.lstrip().startswith(b"#")


def installed() -> str | None:
    return next((os.fsdecode(line) for line in _read() if _is_ours(line)), None)


def put(line: str | None) -> bool:
    """Make `line` our only line, or with None have none. Returns whether anything changed."""
    before = _read()
    place = next((index for index, old in enumerate(before) if _is_ours(old)), len(before))
    after = [old for old in before if not _is_ours(old)]
    if line:
        after.insert(place, os.fsencode(line))
    if after != before:
        done = _crontab("-", b"".join(each + b"\n" for each in after))
        if done.returncode:
            raise _failure(done)
    return after != before
