"""pi."""

import os
from collections.abc import Callable, Iterator, Sequence

from sessionctl.model import Entry, Root, Session
from sessionctl.stores.agents import dialogue, jsonl
from sessionctl.stores.agents.agent import Facts
from sessionctl.stores.agents.base import AgentStore, settings, transcripts
from sessionctl.stores.agents.layout import BELOW, Rule
from sessionctl.stores.locating import first_root, home, variable
from sessionctl.system.jsontext import dig, headline, text_or_none

_NAME = r"[0-9]{4}-[0-9T.Z-]+_(?P<id>[\w.-]+)\.jsonl"


def _entries(record: jsonl.Record) -> Iterator[Entry]:
    time, message = record.get("timestamp"), record.get("message")
    if record.get("type") in ("compaction", "branch_summary"):
        yield from dialogue.said("summary", record.get("summary"), time, "summary")
    match dig(message, "role") if record.get("type") == "message" else None:
        case "user" | "assistant" as role:
            yield from dialogue.from_blocks(role, dig(message, "content"), time)
        case "toolResult":
            yield dialogue.returned(dig(message, "toolName"), dig(message, "content"), time)
        case "bashExecution":
            yield dialogue.called("bash", dig(message, "command"), time)
            yield dialogue.returned("bash", dig(message, "output"), time)


class PiStore(AgentStore):
    name = "pi"
    title = "pi"
    variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    default_home = (".pi", "agent")
    resume = ("pi", "--session")
    linkable = r"sessions(?:/[^/]+)?|--[^/]*--"
    rules = (
        Rule("transcript", r"sessions(?:/[^/]+)?", _NAME, "home"),
        Rule("transcript", r"[^/]*", _NAME, "sessions"),
        Rule("settings", "", r"(?:auth|settings|models|models-store)\.json|AGENTS\.md", "home"),
        Rule("extensions", rf"(?:extensions|skills|prompts|themes|bin){BELOW}", root="home"),
    )

    def locate(self) -> Sequence[Root]:
        default = "default", home(".pi", "agent")
        agent = first_root(self.name, "home", variable("PI_CODING_AGENT_DIR"), default)
        configured = settings(os.path.join(agent.path, "settings.json")).get("sessionDir")
        configured = os.path.expanduser(text_or_none(configured) or "")
        sessions = first_root(
            self.name,
            "sessions",
            variable("PI_CODING_AGENT_SESSION_DIR"),
            ("sessionDir", configured if os.path.isabs(configured) else None),
            (agent.source, agent.path),
        )
        return (agent,) if sessions.path == agent.path else (agent, sessions)

    def read_facts(self, path: str) -> Facts:
        ends = jsonl.Ends(path)
        header = ends.header()
        names = (
            r.get("name") for r in ends.last(b'"session_info"') if r.get("type") == "session_info"
        )
        prompts = (entry for record in ends.first(b'"user"') for entry in _entries(record))
        return Facts(
            headline(next(names, None)) or dialogue.first_prompt(prompts),
            text_or_none(header.get("cwd")),
            ends.newest("timestamp"),
            text_or_none(header.get("id")) if header.get("type") == "session" else None,
        )

    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]:
        for record in jsonl.merged(transcripts(session), jsonl.OBJECT, lambda r: r.get("id")):
            yield from _entries(record)
