"""Prompt histories and saved chats: files that outlive the sessions whose words they hold."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from msgspec import Struct

from sessionctl.model import Entry, Session
from sessionctl.model.units import parse_iso
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import content, jsonl
from sessionctl.stores.transcripts.long_text import unabridged
from sessionctl.stores.transcripts.reader import first_prompt
from sessionctl.system.jsontext import dig, text_or_none


class Prompt(Struct, frozen=True, gc=False):
    """One line of a prompt history."""

    session: str | None
    text: str
    time: float | None
    project: str | None = None


def from_prompts(
    store: str, path: str, prompts: Iterable[Prompt], known: Container[str]
) -> Iterator[Remnant]:
    """One for each session that is gone. Old lines name no session, and go by project."""
    grouped = defaultdict(list)
    for prompt in prompts:
        if prompt.session not in known:
            grouped[prompt.session or "", prompt.project].append(prompt)
    for (name, project), group in grouped.items():
        entries = [entry for prompt in group for entry in content.typed(prompt.text, None)]
        newest = max(prompt.time or 0 for prompt in group) or os.path.getmtime(path)
        session = Session(store, name, name, newest, title=first_prompt(entries), project=project)
        yield Remnant("prompt-history", path, session, list(unabridged(entries)))


def logged_prompts(path: str, project: str | None) -> Iterator[Prompt]:
    """The `logs.json` of Gemini CLI and Qwen Code."""
    for line in content.listed(jsonl.document(path)) if os.path.getsize(path) else ():
        if dig(line, "type") == "user" and (text := text_or_none(line.get("message"))):
            session, time = text_or_none(line.get("sessionId")), parse_iso(line.get("timestamp"))
            yield Prompt(session, text, time, project)


def saved_chat(
    store: str, path: str, tag: str, project: str | None, entries: Iterable[Entry]
) -> Remnant:
    said = list(unabridged(entries))
    title, saved = first_prompt(said), os.path.getmtime(path)
    session = Session(store, tag, tag, saved, title=title, project=project)
    return Remnant("saved-chat", path, session, said)
