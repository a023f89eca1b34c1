"""Copilot CLI's events. A sub-agent's are in its session's file, marked with an `agentId`."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby

from sessionctl.model import Entry, Session
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import content, jsonl, remnants
from sessionctl.stores.transcripts.reader import (
    Needed,
    Reader,
    first_prompt,
    is_empty,
    of_subagent,
    once,
    transcripts,
)
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system.jsontext import dig, text_or_none


def _entries(record: jsonl.Record) -> Iterator[Entry]:
    data, time = record.get("data"), record.get("timestamp")
    match record.get("type"):
        case "user.message":
            # Its source is set where a skill, another agent or Copilot itself wrote it.
            if dig(data, "source") in (None, "user") or record.get("agentId"):
                yield from content.typed(dig(data, "content"), time)
        case "assistant.message":
            yield from content.said("assistant", dig(data, "reasoningText"), time, "reasoning")
            yield from content.said("assistant", dig(data, "content"), time)
            for call in content.listed(dig(data, "toolRequests")):
                yield content.called(dig(call, "name"), dig(call, "arguments"), time)
        case "tool.execution_complete":
            result = dig(data, "result", "content") or dig(data, "error", "message")
            yield content.returned(None, result, time)
        case "session.compaction_complete":
            yield from content.summary(dig(data, "summaryContent"), time)


def _records(paths: Sequence[str]) -> Iterator[jsonl.Record]:
    return (record for path in paths for _, record in jsonl.records(path, jsonl.OBJECT))


class CopilotReader(Reader):
    def facts(self, path: str) -> Facts:
        file = jsonl.Skimmed(path)
        records = (r for r in file.having(b'"user.message"') if not r.get("agentId"))
        prompt = first_prompt(entry for record in records for entry in _entries(record))
        project = text_or_none(dig(file.header(), "data", "context", "cwd"))
        return Facts(prompt, project, file.newest("timestamp"), empty=is_empty(prompt, path))

    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        return once((r.get("id"), _entries(r)) for r in _records(paths) if not r.get("agentId"))

    def subagents(self, session: Session, needed: Needed) -> Iterator[Entry]:
        for agent, records in groupby(_records(transcripts(session)), lambda r: r.get("agentId")):
            if agent:
                yield from of_subagent(str(agent), (e for r in records for e in _entries(r)))

    def remnants(self, path: str, known: Container[str]) -> Iterable[Remnant]:
        texts = map(text_or_none, content.listed(dig(jsonl.document(path), "commandHistory")))
        prompts = (remnants.Prompt(None, text, None) for text in texts if text)
        return remnants.from_prompts("copilot", path, prompts, known)


READER = CopilotReader()
