"""The demo's home: a few weeks of work, with one of most things that doctor can find."""

import os
import random
import time
import uuid
from pathlib import Path

from sessionctl.demo.builder import ProxyHome, as_javascript, write
from sessionctl.model import DAY
from sessionctl.model.units import iso
from sessionctl.stores.agents.claude import project_folder
from sessionctl.system import native

_Record = dict[str, object]
_ANSWER = [{"type": "text", "text": "Done; the build is green."}]
_HARMLESS = ("PATH", "PYTHONPATH", "SYSTEMROOT", "LANG", "LC_ALL", "TERM", "COLUMNS", "NO_COLOR")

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


# Store, age in days, kilobytes, project, and the first prompt.
_AGENTS = (
    ("claude", 64, 9400, "search", "Migrate the search index"),
    ("claude", 45, 5200, "billing", "Why does the websocket reconnect forever?"),
    ("claude", 27, 2400, "search", "Add fuzzy matching to the search box"),
    ("claude", 6, 300, "billing", "Deploy to staging with the token tok_4f9a8b7c"),
    ("claude", 1, 800, "billing", "Review the refund flow"),
    ("codex", 260, 6100, "billing", "Why are invoice totals off by one cent?"),
    ("codex", 52, 7800, "billing", "Split the ledger table by year"),
    ("codex", 9, 12600, "search", "Profile the indexer"),
    ("codex", 1, 900, "billing", "Update the changelog"),
)


def _log(kilobytes: int) -> str:
    number = random.Random(kilobytes).getrandbits
    return "".join(
        f"[{n:06}] compiled module_{number(10)}.py in {number(9)} ms, {number(32):08x}\n"
        for n in range(kilobytes * 20)
    )


def _claude(session_id: str, project: str, prompt: str, log: str) -> tuple[str, list[_Record]]:
    turns = (
        ("user", prompt),
        ("user", [{"type": "tool_result", "content": log}]),
        ("assistant", _ANSWER),
    )
    path = f".claude/projects/{project_folder(project)}/{session_id}.jsonl"
    return path, [{"type": role, "cwd": project, "message": {"content": c}} for role, c in turns]


def _codex(session_id: str, project: str, prompt: str, log: str) -> tuple[str, list[_Record]]:
    payloads = (
        ("session_meta", {"id": session_id, "cwd": project, "cli_version": "0.177.4"}),
        ("event_msg", {"type": "user_message", "message": prompt}),
        ("response_item", {"type": "function_call_output", "output": log}),
        ("response_item", {"type": "message", "role": "assistant", "content": _ANSWER}),
    )
    path = f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{session_id}.jsonl"
    return path, [{"type": kind, "payload": payload} for kind, payload in payloads]


def _agent_sessions(home: Path) -> None:
    typed = []
    for store, age, kilobytes, project, prompt in _AGENTS:
        session_id = str(uuid.uuid5(uuid.NAMESPACE_URL, prompt))
        (folder := home / "code" / project).mkdir(parents=True, exist_ok=True)
        make = _claude if store == "claude" else _codex
        path, records = make(session_id, str(folder), prompt, _log(kilobytes))
        dated = (record | {"timestamp": iso(time.time() - age * DAY)} for record in records)
        write(home / path, b"".join(as_javascript(record) + b"\n" for record in dated), age)
        if store == "claude":
            typed.append({"display": prompt, "project": str(folder), "sessionId": session_id})
    write(home / ".claude/history.jsonl", b"".join(as_javascript(t) + b"\n" for t in typed), 1)


def build(home: Path) -> None:
    proxy = ProxyHome(home)
    (home / "tmp").mkdir(parents=True, exist_ok=True)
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
    _agent_sessions(home)


def places(home: Path) -> dict[str, str]:
    """The variables that keep a run inside the demo's home."""
    # On macOS, Claude Code's temp folder does not follow TMPDIR.
    own = {"HOME": home, "TMPDIR": home / "tmp", "CLAUDE_CODE_TMPDIR": home / "tmp"}
    if native.NAME == "windows":
        local = ("LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA")
        own |= {"USERPROFILE": home, "TEMP": home / "tmp", "TMP": home / "tmp"}
        own |= dict.fromkeys(local, home / "AppData" / "Local")
    return {name: str(path) for name, path in own.items()}


def environment(home: Path) -> dict[str, str]:
    """Nothing in it leads to the user's own files."""
    return {name: os.environ[name] for name in _HARMLESS if name in os.environ} | places(home)
