"""Claude Code's transcripts."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from sessionctl.model import Entry
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import content, jsonl, remnants
from sessionctl.stores.transcripts.reader import UUID, Reader, first_prompt, is_empty, once
from sessionctl.stores.transcripts.spills import Spills
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system.jsontext import dig, headline, number_or_none, text_or_none

_TAGS = content.Elements(
    *("command-name", "command-message", "command-args", "bash-input", "user-memory-input"),
    *("bash-stdout", "bash-stderr", "system-reminder", "ide_opened_file", "ide_selection"),
    *("local-command-caveat", "local-command-stdout", "local-command-stderr"),
    *("session-start-hook", "task-notification", "tick", "goal"),
)
_INTERRUPTED = re.compile(r"\A\[Request interrupted by user[^\]\n]*\]\s*")
#: These versions write a name where it is given. Later ones repeat it near the end of the file.
_NAMES_ONCE = re.compile(r"[01]\.|2\.0\.")
_REACH, _REACH_FOR_ONE = 4 << 20, 256 << 20
_TYPED = (b'"user"', b'"queued_command"', b'"local_command"')
_MESSAGE_ID = re.compile(rb'"uuid": ?"([^"]+)"')


class _Line(msgspec.Struct, rename="camel", gc=False):
    type: Any = None
    subtype: Any = None
    uuid: Any = None
    timestamp: Any = None
    is_sidechain: Any = None
    is_meta: Any = None
    is_compact_summary: Any = None
    message: Any = None
    attachment: Any = None
    content: Any = None


_LINE = msgspec.json.Decoder(_Line)


def _sift(text: str, time: Any) -> Iterator[Entry]:
    rest, held = _TAGS.split(text)
    if name := held.get("command-name"):
        command = f"/{name.strip().removeprefix('/')} {held.get('command-args', '')}"
        yield from content.typed(command.strip(), time)
    for tag, sign in (("bash-input", "!"), ("user-memory-input", "#")):
        if tag in held:
            yield from content.typed(sign + held[tag], time)
    if output := held.get("bash-stdout", "") + held.get("bash-stderr", ""):
        yield content.returned("bash", output, time)
    yield from content.typed(_INTERRUPTED.sub("", rest), time)


def _entries(line: _Line) -> Iterator[Entry]:
    time, blocks = line.timestamp, dig(line.message, "content")
    if line.is_compact_summary:
        return content.summary(content.as_text(blocks), time)
    if line.is_meta:
        return iter(())
    if line.type in ("user", "assistant"):
        return content.from_blocks(line.type, blocks, time, _sift)
    if line.subtype == "local_command" and "<command-name>" in str(line.content):
        return _sift(str(line.content), time)
    queued = line.attachment if dig(line.attachment, "type") == "queued_command" else None
    if queued and queued.get("commandMode") in (None, "prompt") and not queued.get("isMeta"):
        return content.from_blocks("user", queued.get("prompt"), time, _sift)
    return iter(())


def _attributed(line: _Line) -> Iterator[Entry]:
    """The first versions wrote a sub-agent's records into its parent's transcript."""
    for entry in _entries(line):
        is_brief = line.is_sidechain and entry.role == "user"
        yield msgspec.structs.replace(entry, role="parent") if is_brief else entry


def _first_prompt(records: Iterable[jsonl.Record]) -> str | None:
    return first_prompt(e for r in records for e in _attributed(msgspec.convert(r, _Line)))


def _given_title(file: jsonl.Skimmed) -> str | None:
    titles, summaries = {}, {}
    once_only = _NAMES_ONCE.match(file.first_text("version", reach=_REACH) or "0.")
    reach = _REACH_FOR_ONE if once_only else _REACH
    for record in file.of_kind(b'-title"', b'"leafUuid"', unless=b'"message":{', reach=reach):
        match record.get("type"):
            case "custom-title":
                titles["custom"] = headline(record.get("customTitle"))
            case "ai-title":
                titles["ai"] = headline(record.get("aiTitle"))
            case "summary":
                summaries[str(record.get("leafUuid")).encode()] = headline(record.get("summary"))
    title = titles.get("custom") or titles.get("ai")
    if title or not summaries:
        return title
    # A summary is often another session's.
    names = (name for block in file.blocks() for name in _MESSAGE_ID.findall(block))
    own = [summaries[name] for name in names if summaries.get(name)]
    return own[-1] if own else None


def _logged_prompt(line: jsonl.Record) -> remnants.Prompt:
    pasted = line.get("pastedContents")
    pastes = (dig(p, "content") for p in pasted.values()) if isinstance(pasted, dict) else ()
    return remnants.Prompt(
        text_or_none(line.get("sessionId")),
        "\n".join(filter(None, map(text_or_none, [line.get("display"), *pastes]))),
        (number_or_none(line.get("timestamp")) or 0) / 1000,
        text_or_none(line.get("project")),
    )


class ClaudeReader(Reader):
    spills = Spills(
        rf"\A\s*<persisted-output>.{{0,2000}}?({UUID}[/\\]tool-results[/\\][\w@-]+\.\w+)",
        "projects/*",
    )

    def facts(self, path: str) -> Facts:
        file = jsonl.Skimmed(path)
        # Only a whole reading can show that there is none.
        prompt = _first_prompt(file.of_kind(*_TYPED)) or _first_prompt(file.having(*_TYPED))
        return Facts(
            _given_title(file) or prompt,
            file.first_text("cwd"),
            file.newest("timestamp"),
            empty=is_empty(prompt, path),
        )

    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        lines = (line for path in paths for _, line in jsonl.records(path, _LINE))
        return once((line.uuid, _attributed(line)) for line in lines)

    def remnants(self, path: str, known: Container[str]) -> Iterable[Remnant]:
        prompts = (_logged_prompt(line) for _, line in jsonl.records(path, jsonl.OBJECT))
        return remnants.from_prompts("claude", path, prompts, known)


READER = ClaudeReader()
