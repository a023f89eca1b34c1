"""Qwen Code's transcripts."""

from collections.abc import Container, Iterable, Iterator, Sequence

from sessionctl.model import Entry
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import content, jsonl, remnants
from sessionctl.stores.transcripts.reader import Reader, first_prompt, is_empty, once
from sessionctl.stores.transcripts.spills import Spills
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system.jsontext import dig, headline, text_or_none

_TAGS = content.Elements("qwen:user-prompt-submit-context", "system-reminder")


def _is_typed(record: jsonl.Record) -> bool:
    """Older records have no provenance."""
    notice = record.get("subtype") in ("notification", "cron")
    return record.get("provenance", "system" if notice else "real_user") in ("real_user",)


def _entries(record: jsonl.Record) -> Iterator[Entry]:
    time, parts = record.get("timestamp"), dig(record, "message", "parts")
    payload = record.get("systemPayload")
    match record.get("type"), record.get("subtype"):
        case "user", _ if _is_typed(record):
            entries = content.from_parts("user", parts, time, _TAGS.sift)
            if shown := text_or_none(dig(payload, "displayText")):
                yield from content.typed(shown, time)
            yield from (entry for entry in entries if not shown or entry.kind != "text")
        case "assistant", _:
            yield from content.from_parts("assistant", parts, time)
        case "tool_result", _:
            yield from content.from_parts("tool", parts, time)
        case "system", "slash_command" if dig(payload, "phase") == "invocation":
            yield from content.typed(dig(payload, "rawCommand"), time)
        case "system", "chat_compression":
            for message in content.listed(dig(payload, "compressedHistory"))[:1]:
                yield from content.summary(content.text_of_parts(dig(message, "parts")), time)


def _without_echoes(records: Iterable[jsonl.Record]) -> Iterator[tuple[object, list[Entry]]]:
    """A command that is sent to the model stands a second time, as a prompt."""
    command = None
    for record in records:
        if entries := list(_entries(record)):
            echo = command if record.get("type") == "user" else None
            yield record.get("uuid"), [entry for entry in entries if entry.text != echo]
            command = entries[0].text if record.get("subtype") == "slash_command" else None


class QwenReader(Reader):
    spills = Spills(
        r"\A.{0,2000}?(?i:saved to|full output).{0,1000}?"
        r"([0-9a-f]{64}[/\\](?:tool-results[/\\][\w@-]+\.\w+|[\w-]+\.output))",
        "tmp",
    )

    def facts(self, path: str) -> Facts:
        file = jsonl.Skimmed(path)
        names = (dig(r, "systemPayload", "customTitle") for r in file.having(b'"custom_title"'))
        records = file.having(b'"user"', b'"slash_command"')
        prompt = first_prompt(entry for record in records for entry in _entries(record))
        return Facts(
            [prompt, *filter(None, map(headline, names))][-1],
            file.first_text("cwd"),
            file.newest("timestamp"),
            empty=is_empty(prompt, path),
        )

    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        records = (record for path in paths for _, record in jsonl.records(path, jsonl.OBJECT))
        return once(_without_echoes(records))

    def remnants(self, path: str, known: Container[str]) -> Iterable[Remnant]:
        return remnants.from_prompts("qwen", path, remnants.logged_prompts(path, None), known)


READER = QwenReader()
