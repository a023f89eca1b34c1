"""pi."""

import os
import re
from collections.abc import Iterator, Sequence

from sessionctl.model import Root
from sessionctl.stores import junk
from sessionctl.stores.agents import moving, settings
from sessionctl.stores.agents.base import AgentStore
from sessionctl.stores.agents.layout import BELOW, Rule
from sessionctl.stores.locating import first_root
from sessionctl.system.jsontext import text_or_none

_STEM = r"[0-9]{4}-[0-9T.Z-]+_(?P<id>[\w.-]+)"


def _subagent_rules(root: str, above: str) -> tuple[Rule, ...]:
    """The sub-agent extension fills a folder that is named after the transcript."""
    return (
        Rule("sidecar", rf"{above}{_STEM}/subagent-artifacts{BELOW}", root=root),
        Rule("subagent", rf"{above}{_STEM}{BELOW}", r".*\.jsonl", root),
        Rule("sidecar", rf"{above}{_STEM}{BELOW}", root=root),
    )


class PiStore(AgentStore):
    name = "pi"
    title = "pi"
    variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR", *junk.variables("pi"))
    default_home = (".pi", "agent")
    likely_homes = (".pi/agent*", ".pi*/agent")
    resume = ("pi", "--session")
    process = ("pi", "@earendil-works/pi-coding-agent")
    scanned = r"sessions|--.*--|[0-9]{4}-.*"
    linkable = r"sessions(?:/[^/]+)?|--[^/]*--"
    rules = (
        *_subagent_rules("home", r"sessions/(?:[^/]+/)??"),
        *_subagent_rules("sessions", r"(?:[^/]+/)??"),
        Rule("transcript", r"sessions(?:/[^/]+)?", rf"{_STEM}\.jsonl", "home"),
        Rule("transcript", r"[^/]*", rf"{_STEM}\.jsonl", "sessions"),
        Rule("settings", "", r"(?:auth|settings|models|models-store)\.json|AGENTS\.md", "home"),
        Rule("extensions", rf"(?:extensions|skills|prompts|themes|bin){BELOW}", root="home"),
    )

    def locate(self) -> Sequence[Root]:
        main = self.home_root()
        if variable := self.environment.get("PI_CODING_AGENT_DIR"):
            main = first_root(self.name, "home", (main.source, os.path.expanduser(variable)))
        variable = self.environment.get("PI_CODING_AGENT_SESSION_DIR", "")
        configured = settings.read(main.path, "settings.json").get("sessionDir")
        configured = os.path.expanduser(text_or_none(configured) or "")
        sessions = first_root(
            self.name,
            "sessions",
            ("PI_CODING_AGENT_SESSION_DIR", os.path.expanduser(variable)),
            ("sessionDir", configured if os.path.isabs(configured) else None),
            (main.source, main.path),
        )
        return (main,) if sessions.path == main.path else (main, sessions)

    def moved_path(self, root: str, relative: str, old: str, new: str) -> str:
        """Sessions that lie flat in one folder, whatever their project, stay there."""
        if old == new:
            return relative
        name = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", new))
        return re.sub(r"^((?:sessions/)?)--[^/]*--(?=/)", lambda m: f"{m[1]}--{name}--", relative)

    def moved_bytes(
        self, relative: str, kind: str, chunks: Iterator[bytes], old: str, new: str
    ) -> Iterator[bytes]:
        if old == new or kind not in ("transcript", "subagent"):
            return chunks
        return moving.with_project(chunks, "cwd", old, new)

    def register_project(self, project: str) -> None:
        """The folder's name is all that it takes."""
