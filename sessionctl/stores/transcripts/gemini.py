"""Gemini CLI's transcripts."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any
from urllib.parse import unquote

from sessionctl.model import Entry, Session
from sessionctl.model.errors import DamagedError, SessionctlError
from sessionctl.model.units import parse_iso
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import content, gemini_log, jsonl, remnants
from sessionctl.stores.transcripts.content import listed
from sessionctl.stores.transcripts.gemini_marker import owner
from sessionctl.stores.transcripts.reader import UUID, Needed, Reader, first_prompt, is_empty
from sessionctl.stores.transcripts.spills import Spills
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system.jsontext import dig, headline, text_or_none

_TAGS = content.Elements("session_context", "hook_context")
_REFERENCED = "--- Content from referenced files ---"


def _typed_parts(message: jsonl.Record) -> Iterator[Any]:
    """A user's message, less the files that it was expanded with."""
    shown = content.text_of_parts(message.get("displayContent"))
    expanded = bool(shown)
    yield shown
    for part in listed(message.get("content")) or [message.get("content")]:
        if not (text := content.text_of_parts(part)):
            yield part
        elif not expanded:
            before, marker, _ = text.partition(_REFERENCED)
            expanded = bool(marker)
            yield before.rstrip() if expanded else text


def _model_parts(message: jsonl.Record) -> Iterator[Any]:
    for thought in listed(message.get("thoughts")):
        yield {"thought": True, "text": dig(thought, "description")}
    yield from listed(message.get("content")) or [message.get("content")]
    for call in listed(message.get("toolCalls")):
        yield {"functionCall": call}
        yield from listed(dig(call, "result"))


def entries_of(messages: Iterable[jsonl.Record]) -> Iterator[Entry]:
    """A call and its result each stand twice: in `toolCalls`, and among the parts."""
    shown: set[tuple[str, str]] = set()
    for message, following in pairwise(chain(messages, [{}])):
        time, kind = message.get("timestamp"), message.get("type")
        if kind == "user" and gemini_log.is_agreement(following):
            yield from content.summary(content.text_of_parts(message.get("content")), time)
        elif kind in ("user", "gemini") and not gemini_log.is_agreement(message):
            role = "user" if kind == "user" else "assistant"
            for part in _typed_parts(message) if kind == "user" else _model_parts(message):
                ids = ((key, dig(part, key, "id")) for key in ("functionCall", "functionResponse"))
                keys = {(key, str(name)) for key, name in ids if name}
                if not keys & shown:
                    shown |= keys
                    yield from content.from_parts(role, [part], time, _TAGS.sift)


class GeminiReader(Reader):
    spills = Spills(
        r"\A\s*(?:Output too large\.|<tool_output_masked>).*?"
        rf"(tool-outputs[/\\]session-{UUID}[/\\][\w@.-]+\.\w+)",
        "tmp/*",
    )

    def facts(self, path: str) -> Facts:
        if path.endswith(".json"):
            if not isinstance(header := jsonl.document(path), dict):
                raise DamagedError("not a JSON object")
            summaries, updated = [], None
            prompt = first_prompt(entries_of(gemini_log.replay(path)))
        else:
            file = jsonl.Skimmed(path)
            header = file.header()
            summaries = [dig(record, "$set", "summary") for record in file.having(b'"summary"')]
            updated = file.newest("$set", "lastUpdated") or file.newest("timestamp")
            pieces = (p for r in file.having(b'"user"', b'"gemini"') for p in gemini_log.pieces(r))
            prompt = first_prompt(entries_of(p for p in pieces if isinstance(p, dict)))
        return Facts(
            [prompt, *filter(None, map(headline, [header.get("summary"), *summaries]))][-1],
            None,
            updated or parse_iso(header.get("lastUpdated")),
            text_or_none(header.get("sessionId")),
            empty=prompt is None if path.endswith(".json") else is_empty(prompt, path),
        )

    def history(self, session: Session, needed: Needed) -> Iterator[Entry]:
        if session.problem:
            raise SessionctlError(str(session.problem))
        return super().history(session, needed)

    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        def messages() -> Iterator[jsonl.Record]:
            seen = set[str]()  # a session carried into a new file repeats its messages
            for path in paths:
                for message in gemini_log.replay(path):
                    if (name := str(message.get("id", len(seen)))) not in seen:
                        seen.add(name)
                        yield message

        return entries_of(messages())

    def remnants(self, path: str, known: Container[str]) -> Iterable[Remnant]:
        folder, name = os.path.split(path)
        project = owner(folder)
        if name == "logs.json":
            prompts = remnants.logged_prompts(path, project)
            return remnants.from_prompts("gemini", path, prompts, known)
        saved = jsonl.document(path)
        messages = (
            {"type": "user" if dig(m, "role") == "user" else "gemini", "content": dig(m, "parts")}
            for m in listed(dig(saved, "history") or saved)  # older ones are a bare list
        )
        tag = unquote(name.removeprefix("checkpoint-").removesuffix(".json"))
        return [remnants.saved_chat("gemini", path, tag, project, entries_of(messages))]


READER = GeminiReader()
