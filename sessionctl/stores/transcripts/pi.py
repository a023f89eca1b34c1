"""pi's transcripts."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sessionctl.model import Entry, Root
from sessionctl.stores.transcripts import content, jsonl
from sessionctl.stores.transcripts.reader import Reader, first_prompt, is_empty, once
from sessionctl.stores.transcripts.spills import Spills
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system import native
from sessionctl.system.jsontext import dig, headline, text_or_none

_SKILL = re.compile(r'<skill name="([^"]*)" location="[^"]*">.*?</skill>\s*', re.S)


def _sift(text: str, time: Any) -> Iterator[Entry]:
    if skill := _SKILL.match(text):
        text = f"/skill:{skill[1]} {text[skill.end() :]}".rstrip()
    return content.typed(text, time)


def _result(name: Any, output: Any, spill: Any, time: Any) -> Entry:
    text = content.as_text(output)
    if isinstance(spill, str) and f"Full output: {spill}]" not in text:
        text += f"\n[Full output: {spill}]"
    return content.returned(name, text, time)


def _entries(record: jsonl.Record) -> Iterator[Entry]:
    time, message = record.get("timestamp"), record.get("message")
    if record.get("type") in ("compaction", "branch_summary"):
        yield from content.summary(record.get("summary"), time)
    match dig(message, "role") if record.get("type") == "message" else None:
        case "user" | "assistant" as role:
            yield from content.from_blocks(role, dig(message, "content"), time, _sift)
        case "toolResult":
            spill = dig(message, "details", "fullOutputPath")
            yield _result(dig(message, "toolName"), dig(message, "content"), spill, time)
        case "bashExecution":
            yield from content.typed(f"!{content.as_text(dig(message, 'command'))}", time)
            yield _result("bash", dig(message, "output"), dig(message, "fullOutputPath"), time)


class PiReader(Reader):
    spills = Spills(r"Full output: [^\n]{0,1000}?(pi-bash-[0-9a-f]+\.log)\]", "")

    def spill_roots(self, roots: Sequence[Root]) -> Sequence[str]:
        return [native.temp_dir()]

    def facts(self, path: str) -> Facts:
        file = jsonl.Skimmed(path)
        header = file.header()
        infos = (r for r in file.having(b'"session_info"') if r.get("type") == "session_info")
        records = file.having(b'"user"', b'"bashExecution"')
        prompt = first_prompt(entry for record in records for entry in _entries(record))
        return Facts(
            [None, *(headline(info.get("name")) for info in infos)][-1] or prompt,
            text_or_none(header.get("cwd")),
            file.newest("timestamp"),
            text_or_none(header.get("id")) if header.get("type") == "session" else None,
            empty=is_empty(prompt, path),
        )

    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        records = (record for path in paths for _, record in jsonl.records(path, jsonl.OBJECT))
        return once((record.get("id"), _entries(record)) for record in records)


READER = PiReader()
