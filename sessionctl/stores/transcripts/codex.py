"""A Codex thread, followed back through the rollouts that it was forked or rewound from."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from math import inf

from msgspec import Struct

from sessionctl.model import Entry, Session
from sessionctl.stores.searchable import Remnant
from sessionctl.stores.transcripts import codex_records, content, jsonl, remnants
from sessionctl.stores.transcripts.codex_records import ROLLBACK
from sessionctl.stores.transcripts.reader import (
    UUID,
    Needed,
    Reader,
    first_prompt,
    is_empty,
    of_subagent,
    transcripts,
)
from sessionctl.stores.transcripts.store import Facts
from sessionctl.system.jsontext import dig, number_or_none, text_or_none

_SAID = (b'"user', b'"UserMessage"', b'"assistant"')


def rollout_id(path: str) -> str | None:
    """What `history_base.thread_id` names a file by: the last UUID in its name."""
    return next(reversed(re.findall(UUID, os.path.basename(path))), None)


class _Span(Struct, frozen=True):
    """The start of a rollout, up to an ordinal or else an offset."""

    path: str
    end_ordinal: float = inf
    end_offset: float = inf

    def records(self) -> Iterator[jsonl.Record]:
        highest, latest = -inf, ""
        for offset, record in jsonl.records(self.path, jsonl.OBJECT):
            ordinal = number_or_none(record.get("ordinal"))
            if ordinal is not None and self.end_ordinal < inf:
                if ordinal >= self.end_ordinal:
                    return
            elif offset >= self.end_offset:
                return
            if ordinal is not None:
                time = str(record.get("timestamp"))
                if ordinal <= highest and time <= latest:
                    continue  # it was appended twice
                highest, latest = ordinal, max(time, latest)
            yield record


def _chain(own: Sequence[str], needed: Needed) -> tuple[list[_Span], str | None]:
    """The thread's history from its oldest file on, and the id of any file that is missing."""
    unused = sorted(own, key=os.path.basename)
    spans, asked = [_Span(unused.pop())] if unused else [], False
    while spans and (base := dig(jsonl.Skimmed(spans[0].path).header(), "payload", "history_base")):
        wanted = text_or_none(dig(base, "thread_id"))
        ordinal, offset = (
            inf if (number := number_or_none(dig(base, key))) is None else number
            for key in ("end_ordinal_exclusive", "end_byte_offset")
        )
        if not asked and wanted not in map(rollout_id, unused):
            others = (path for session in needed() for path in transcripts(session))
            unused, asked = [*sorted(others, key=os.path.basename), *unused], True
        fitting = [path for path in unused if rollout_id(path) == wanted]
        if not fitting:
            return spans, wanted if ordinal else None
        unused.remove(fitting[-1])
        spans.insert(0, _Span(fitting[-1], min(ordinal, spans[0].end_ordinal), offset))
    return spans, None


def _turns(spans: Iterable[_Span]) -> Iterator[tuple[int, Entry]]:
    """Each entry, after the number of the prompt that led to it."""
    turn = 0
    for span in spans:
        for entry in codex_records.entries(span.records()):
            turn += entry.role == "user" and entry.kind == "text" and entry.text[0] != "!"
            yield turn, entry


def _without_undone(spans: Sequence[_Span]) -> Iterator[Entry]:
    undone: set[int] = set()
    if any(any(jsonl.Skimmed(span.path).having(b'"thread_rolled_back"')) for span in spans):
        standing: list[int] = []
        for turn, entry in _turns(spans):
            if turn and turn not in undone and standing[-1:] != [turn]:
                standing.append(turn)
            if entry.kind == ROLLBACK:
                undone.update([standing.pop() for _ in standing[: max(int(entry.text), 0)]])
    return (e for turn, e in _turns(spans) if turn not in undone and e.kind != ROLLBACK)


class CodexReader(Reader):
    def facts(self, path: str) -> Facts:
        file = jsonl.Skimmed(path)
        header = file.header()
        meta = header.get("payload") if header.get("type") == "session_meta" else None
        base = text_or_none(dig(meta, "history_base", "thread_id"))
        records = file.of_kind(*_SAID, unless=b'"type":"compacted"')
        prompt = first_prompt(codex_records.entries(records))
        # Only a whole reading can show that there is none.
        prompt = prompt or first_prompt(codex_records.entries(file.having(*_SAID)))
        return Facts(
            prompt,
            text_or_none(dig(meta, "cwd")),
            # The earliest files date only their start.
            None if "id" in header and "type" not in header else file.newest("timestamp"),
            text_or_none(dig(meta, "id")),  # not session_id, which in a sub-agent is its parent's
            (base,) if base else (),
            text_or_none(dig(meta, "parent_thread_id")),
            empty=not base and is_empty(prompt, path),
        )

    def entries(self, paths: Sequence[str]) -> Iterator[Entry]:
        """All that these files hold, undone turns included."""
        return (entry for _, entry in _turns(map(_Span, paths)) if entry.kind != ROLLBACK)

    def history(self, session: Session, needed: Needed) -> Iterator[Entry]:
        spans, missing = _chain(transcripts(session), needed)
        if missing:
            yield content.gap(f"The history before this, in session {missing}, is gone.")
        yield from _without_undone(spans)

    def subagents(self, session: Session, needed: Needed) -> Iterator[Entry]:
        family, others = [session.key], {other.key: other for other in needed()}
        for parent in family:
            for helper in [other for other in others.values() if other.helper_of == parent]:
                family.append(others.pop(helper.key).key)
                yield from of_subagent(helper.id, self.entries(transcripts(helper)))

    def remnants(self, path: str, known: Container[str]) -> Iterable[Remnant]:
        prompts = (
            remnants.Prompt(
                text_or_none(line.get("session_id")), text, number_or_none(line.get("ts"))
            )
            for _, line in jsonl.records(path, jsonl.OBJECT)
            if (text := text_or_none(line.get("text")))
        )
        return remnants.from_prompts("codex", path, prompts, known)


READER = CodexReader()
