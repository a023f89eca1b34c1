"""Reading records with one agent's reader, without a store around them."""

from importlib import import_module
from pathlib import Path

from sessionctl.model import File, Root, Session
from tests.support.agents import lines


class Transcript:
    def __init__(self, agent, *records, name="talk.jsonl"):
        self.reader = import_module(f"sessionctl.stores.transcripts.{agent}").READER
        self.path = Path.home() / name
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(lines(records))

    @property
    def facts(self):
        return self.reader.facts(str(self.path))

    def file(self, kind="transcript"):
        return File(str(self.path), kind, 0, 0)

    def session(self, *others, key="key", **facts):
        return Session("store", key, key, 0, (*others, self.file()), **facts)

    def entries(self, *others, needed=(), subagents=False):
        roots = [Root("store", "home", str(Path.home() / "root"), "default")]
        session = self.session(*others)
        return list(self.reader.conversation(session, roots, lambda: needed, subagents=subagents))

    def said(self, *others, **options):
        return [(entry.role, entry.text) for entry in self.entries(*others, **options)]

    def typed(self, *others, **options):
        return [text for role, text in self.said(*others, **options) if role == "user"]
