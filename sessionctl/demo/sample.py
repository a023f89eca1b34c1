"""The demo's home: a few weeks of work, with one of most things that doctor can find."""

import os
import time
from pathlib import Path

from sessionctl.demo.builder import ProxyHome, as_javascript, write
from sessionctl.model import DAY
from sessionctl.model.units import iso

# Id, age in days, kilobytes, title, and whether it was compressed.
_SESSIONS = (
    ("ses_billing_port", 41, 9200, "Port the billing service to async", True),
    ("ses_invoice_cn", 23, 4100, "排查发票导入卡住的问题", True),
    ("ses_flaky_login", 2, 1300, "Fix the flaky login test", False),
    ("ses_slow_build", 19, 1900, "Why is the build slow?", False),
    ("ses_rename_flag", 33, 620, "Rename a feature flag", False),
    ("ses_release_notes", 12, 340, "Draft the release notes", False),
    ("ses_layout_bug", 27, 450, "Layout bug on narrow screens", False),
)


def _log(kilobytes: int) -> str:
    return "".join(
        f"[{n:06}] compiled module_{n % 977}.py without warnings\n" for n in range(kilobytes * 20)
    )


def _claude_session(home: Path) -> None:
    session_id, when = "5496f578-cabb-45eb-9d08-ad921fe68f00", iso(time.time() - 27 * DAY)
    turns = (("user", "Migrate the search index"), ("assistant", _log(2400)))
    lines = [
        {"type": role, "timestamp": when, "cwd": "/code/search", "message": {"content": text}}
        for role, text in turns
    ]
    path = home / ".claude/projects/-code-search" / f"{session_id}.jsonl"
    write(path, b"".join(as_javascript(line) + b"\n" for line in lines), 27)


def build(home: Path) -> None:
    proxy = ProxyHome(home)
    for session_id, age, kilobytes, title, compressed in _SESSIONS:
        summary = "The first hours of work, in brief." if compressed else None
        texts = (title, _log(kilobytes))
        proxy.session(
            session_id, age, texts=texts, title=title, summary=summary, tokens=kilobytes * 90
        )
    proxy.session("ses_layout_retry", 1, metadata={"derivedFromSessionId": "ses_layout_bug"})
    for session_id, age in (("ses_billing_port", 41), ("ses_slow_build", 19)):
        proxy.companion(session_id, {"m00003": _log(700)}, age)
        proxy.export(session_id, "m00003", _log(700), age)
    proxy.companion("ses_long_gone", {"m00003": _log(260)}, 60)
    proxy.spill("ses_rename_flag", 480_000, 33)
    for number in range(3):
        proxy.dump(number, 900_000, 15)
    _claude_session(home)


def environment(home: Path) -> dict[str, str]:
    """What a run on the demo's home gets. Nothing in it leads to the user's own files."""
    harmless = (
        "PATH",
        "LANG",
        "LC_ALL",
        "TERM",
        "COLUMNS",
        "NO_COLOR",
        "FORCE_COLOR",
        "SYSTEMROOT",
    )
    inherited = {name: os.environ[name] for name in (*harmless, "PYTHONPATH") if name in os.environ}
    local = str(home / "AppData/Local")
    windows = {"USERPROFILE": str(home), "WIN_PD_OVERRIDE_LOCAL_APPDATA": local}
    return inherited | {"HOME": str(home)} | (windows if os.name == "nt" else {})
