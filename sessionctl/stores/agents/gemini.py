"""Gemini CLI."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from sessionctl.model import UNRECOGNISED, Retention, Root, Session
from sessionctl.stores.agents import gemini_projects, gemini_sweep, moving, settings
from sessionctl.stores.agents.base import AgentStore
from sessionctl.stores.agents.layout import BELOW, ID, UUID, Rule
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.locating import home
from sessionctl.stores.transcripts import gemini_marker

_RETENTION = ("general", "sessionRetention")


class GeminiStore(AgentStore):
    name = "gemini"
    title = "Gemini CLI"
    variables = ("GEMINI_CLI_HOME", *settings.variables("GEMINI_CLI"))
    default_home = (".gemini",)
    likely_homes = (".gemini*/.gemini",)
    resume = ("gemini", "--resume")
    process = ("gemini", "@google/gemini-cli")
    scanned = "tmp"
    linkable = r"tmp(?:/[^/]+(?:/chats)?)?"
    rules = (
        Rule("transcript", r"tmp/[^/]+/chats", r"session-.+\.jsonl?"),
        Rule("subagent", rf"tmp/[^/]+/chats/{ID}", rf"(?P<alias>{UUID})\.jsonl?"),
        Rule("spill", rf"tmp/[^/]+/tool-outputs/session-{ID}{BELOW}"),
        Rule("sidecar", rf"tmp/[^/]+/{ID}(?:/(?:plans|tasks|tracker){BELOW})"),
        Rule("sidecar", r"tmp/[^/]+/logs", rf"session-{ID}\.jsonl"),
        Rule(UNRECOGNISED, rf"tmp/[^/]+/{ID}"),
        Rule("checkpoint", r"tmp/[^/]+", r"checkpoint-.*\.json"),
        Rule("checkpoint", rf"(?:history|tmp/[^/]+/checkpoints){BELOW}"),
        Rule("memory", rf"tmp/[^/]+/memory{BELOW}"),
        Rule("prompt-history", r"tmp/[^/]+", r"logs\.json|shell_history"),
        Rule("settings", "", r"GEMINI\.md|.*\.json"),
        Rule("extensions", rf"(?:skills|extensions){BELOW}"),
    )
    naming = Naming((b"tool-outputs",), rf"tool-outputs/session-{UUID}/[\w@-]+")

    def __init__(self, home: str | None = None) -> None:
        # People think of the variable's value as the home, though the files are one folder down.
        inner = home and os.path.join(os.path.expanduser(home), ".gemini")
        super().__init__(inner if inner and os.path.isdir(inner) else home)

    def pointing_at(self, home: str) -> Mapping[str, str]:
        return {"GEMINI_CLI_HOME": os.path.dirname(home)}

    def locate(self) -> Sequence[Root]:
        variable = self.environment.get("GEMINI_CLI_HOME")
        source = "homes" if self.given_home else "GEMINI_CLI_HOME" if variable else "default"
        above = os.path.abspath(variable or home())
        main = Root(self.name, "home", self.given_home or os.path.join(above, ".gemini"), source)
        sandbox = Root(self.name, "sandbox", os.path.join(above, ".cache", ".gemini"), source)
        has_sandbox = os.path.basename(main.path) == ".gemini" and os.path.isdir(sandbox.path)
        return (main, sandbox) if has_sandbox else (main,)

    def project_of(self, folder: str) -> str | None:
        return gemini_marker.owner(os.path.dirname(folder))

    def survivors(self, session: Session) -> Mapping[str, str]:
        slug = session.project and glob.escape(gemini_projects.slug_of(session.project, self.home))
        return {
            f"tmp/{slug or '*'}/logs.json": "prompt history",
            f"tmp/{slug or '*'}/checkpoint-*.json": "a saved chat",
        }

    def _limits(self, project: str | None) -> gemini_sweep.Limits:
        """A project's settings count only while it is trusted, so take the stricter case."""
        defaults, overrides = settings.machine_layers("GEMINI_CLI", "gemini-cli", "GeminiCli")
        both = [
            gemini_sweep.limits(
                settings.merged([defaults, self.user_settings, own, overrides], *_RETENTION)
            )
            for own in ({}, settings.of_project(project, ".gemini", "settings.json"))
        ]
        return gemini_sweep.Limits(min(one.age for one in both), min(one.count for one in both))

    def sweep(self, kind: str, project: str | None) -> Retention:
        limits = self._limits(project)
        return Retention(self.title, limits.age, by_mtime=False, by_count=limits.count < inf)

    def expiring(self, sessions: Sequence[Session], now: float) -> Mapping[str, float]:
        by_project, due = defaultdict(list), {}
        for session in sorted(sessions, key=lambda session: -session.last_activity):
            by_project[session.project].append(session)
        for project, newest_first in by_project.items():
            if (limits := self._limits(project)) == gemini_sweep.Limits():
                continue
            for rank, session in enumerate(newest_first, 1):
                # A file without a header is known by its name, and goes whatever its age.
                if rank > limits.count or session.id.startswith("session-"):
                    due[session.key] = now
                elif limits.age < inf:
                    due[session.key] = session.last_activity + limits.age
        return due

    def _slug(self, relative: str, project: str) -> str:
        slug = relative.split("/")[1]
        stays = gemini_projects.is_owned_by(os.path.join(self.home, "tmp", slug), project)
        return slug if stays else gemini_projects.slug_of(project, self.home)

    def moved_path(self, root: str, relative: str, old: str, new: str) -> str:
        """Even an unmoved project may have another slug on this machine."""
        if old == new and root != "home":
            return relative
        return moving.in_folder(relative, "tmp", self._slug(relative, new))

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        if old == new or kind not in ("transcript", "subagent"):
            return chunks
        return moving.with_folder(chunks, "tmp", self._slug(relative, new), "tool-outputs")

    def register_project(self, project: str) -> None:
        slug = gemini_projects.slug_of(project, self.home)
        for folder in (os.path.join(root.path, "tmp", slug) for root in self.roots):
            if os.path.isdir(folder):
                gemini_projects.claim(folder, project)
