"""Claude Code."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import ClassVar

from sessionctl.model import DAY, Retention, Session
from sessionctl.stores import junk
from sessionctl.stores.agents import markers, moving, settings
from sessionctl.stores.agents.base import AgentStore
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.transcripts.jsonl import Skimmed
from sessionctl.system import by_os
from sessionctl.system.jsontext import number_or_none

_LONGEST_NAME = 200


def project_folder(project: str) -> str:
    """A long name is cut, and ends in the path's 32-bit string hash in base 36."""
    name = moving.dashed(project)
    if len(name) <= _LONGEST_NAME:
        return name
    code = 0
    for unit in memoryview(project.encode("utf-16", "surrogatepass")).cast("H")[1:]:
        code = (code * 31 + unit) % 2**32
    code, digits = min(code, 2**32 - code), ""
    while code or not digits:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_NAME]}-{digits}"


def _period(layers: Sequence[settings.Settings]) -> float | None:
    """In seconds, by the last layer that sets it. An invalid one in any stops the sweep."""
    written = [layer["cleanupPeriodDays"] for layer in layers if "cleanupPeriodDays" in layer]
    days = [number_or_none(value) or 0 for value in written]
    if not days:
        return None
    return days[-1] * DAY if all(n >= 1 and n == int(n) for n in days) else inf


class ClaudeStore(AgentStore):
    name = "claude"
    title = "Claude Code"
    variables = ("CLAUDE_CONFIG_DIR", *junk.variables("claude"))
    default_home = (".claude",)
    likely_homes = (".claude*", ".config/claude*")
    resume = ("claude", "--resume")
    scanned = "projects|file-history|session-env|image-cache|tasks|todos|debug|shell-snapshots"
    linkable = r"projects(?:/[^/]+)?|file-history"
    rules = (
        Rule("transcript", r"projects/[^/]+", rf"{ID}\.jsonl"),
        Rule("spill", rf"projects/[^/]+/{ID}/tool-results{BELOW}"),
        Rule("subagent", rf"projects/[^/]+/{ID}/subagents{BELOW}"),
        Rule("subagent", r"projects/[^/]+", r"agent-[\w-]+\.jsonl"),
        Rule("workflow", rf"projects/[^/]+/{ID}/workflows{BELOW}"),
        Rule("title", rf"projects/[^/]+/{ID}", r"custom-title\.json"),
        Rule("file-history", rf"file-history/{ID}{BELOW}"),
        Rule("sidecar", rf"(?:session-env|image-cache|tasks)/{ID}{BELOW}"),
        Rule("sidecar", "todos", rf"{ID}-agent-{UUID}\.json"),
        Rule("debug-log", "debug", rf"{ID}\.txt"),
        Rule("shell-snapshot", "shell-snapshots", r"snapshot-[\w-]+\.sh"),
        Rule("memory", rf"projects/[^/]+/memory{BELOW}"),
        Rule("prompt-history", "", r"history\.jsonl"),
        Rule("settings", "", r"settings\.json|CLAUDE\.md|\.credentials\.json|\.claude\.json"),
        Rule("settings", rf"backups{BELOW}"),
        Rule("extensions", rf"(?:plugins|skills|agents|commands|workflows){BELOW}"),
    )
    naming = Naming(
        (b"tool-results", b"debug", b"shell-snapshots"),
        rf"{UUID}/tool-results/[\w@-]+|debug/{UUID}|shell-snapshots/[\w-]+",
    )
    text_survives_in: ClassVar = {
        "history.jsonl": "prompt history",
        "paste-cache": "pasted text",
        "plans": "plans",
    }

    def read_owner(self, path: str) -> str | None:
        return Skimmed(path).first_text("sessionId")

    def live(self) -> Mapping[str, markers.Live]:
        return markers.live_sessions(os.path.join(self.roots[0].path, "sessions"))

    @cached_property
    def _managed_period(self) -> float | None:
        folder = by_os(
            linux="/etc/claude-code",
            macos="/Library/Application Support/ClaudeCode",
            windows=r"C:\Program Files\ClaudeCode",
        )
        more = sorted(glob.glob("managed-settings.d/*.json", root_dir=folder))
        return _period([settings.read(folder, name) for name in ("managed-settings.json", *more)])

    def _period_in(self, project: str | None) -> float:
        """What Claude Code applies, to every project's sessions, when it starts in this one."""
        names = ("settings.json", "settings.local.json")
        own = [settings.of_project(project, ".claude", name) for name in names]
        return self._managed_period or _period([self.user_settings, *own]) or 30 * DAY

    def sweep(self, kind: str, project: str | None) -> Retention:
        return Retention(self.title, min(self._period_in(None), self._period_in(project)))

    def expiring(self, sessions: Sequence[Session], now: float) -> Mapping[str, float]:
        period = min(map(self._period_in, {None, *(session.project for session in sessions)}))
        return {s.key: s.files[-1].mtime + period for s in sessions if period < inf}

    def moved_path(self, root: str, relative: str, old: str, new: str) -> str:
        return (
            relative if old == new else moving.in_folder(relative, "projects", project_folder(new))
        )

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        if old == new or kind not in ("transcript", "subagent"):
            return chunks
        spills = rf"{UUID}{moving.SLASH}tool-results"
        chunks = moving.with_folder(chunks, "projects", project_folder(new), spills)
        return moving.with_project(chunks, "cwd", old, new)

    def register_project(self, project: str) -> None:
        """The folder's name is all that it takes."""
