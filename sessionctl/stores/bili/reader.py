"""The text of a ref, and the conversation, from whichever copy the proxy would use."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

from sessionctl.model import ROWS, Entry, Problem, Session
from sessionctl.model.errors import DamagedError, SessionctlError, attempt
from sessionctl.model.units import ranges
from sessionctl.stores.bili import content, names, records
from sessionctl.stores.bili.db import index, rows
from sessionctl.stores.bili.db.history import RowHistory
from sessionctl.stores.bili.history import History, RecordHistory
from sessionctl.stores.optional import RefText
from sessionctl.stores.transcripts.long_text import in_pieces
from sessionctl.system.shell import quote

# A bili command that opens index.db can take the WAL from under a running proxy.
_STOP_FIRST = "stop the proxy first, then"


class Reader:
    """Make one with `reading`."""

    def __init__(self, session: Session, key: bytes | None) -> None:
        self.session, self._key = session, key
        self.problems: list[Problem] = []
        self.history: History | None = None
        self.source = ""
        self.from_rows = False
        self.refusal: str | None = None  # why the rows do not hold the conversation
        self._record = self._choose_record()
        self._row_history: History | None = None

    def _choose_record(self) -> str | None:
        files = [file for file in self.session.files if file.kind == "record"]
        if len(files) == 1:
            return files[0].path
        copies = [(file, facts) for file in files if (facts := self._facts(file.path))]
        return records.winner_last(copies)[-1][0].path if copies else None

    def _facts(self, path: str) -> records.RecordFacts | None:
        facts = attempt(partial(records.read_facts, key=self._key), path)
        if isinstance(facts, Problem):
            self.problems.append(facts)
            return None
        return facts if facts.key == self.session.key else None

    def open_rows(self, stack: ExitStack, database: str) -> None:
        self.source = database
        with ExitStack() as opening:
            schema = opening.enter_context(index.reading(database))
            row = rows.read_one(schema, self.session.id)
            stack.push(opening.pop_all())
        if row is None:
            return
        if row.archived:
            self.refusal = (
                f"the proxy archived it; {_STOP_FIRST}: bili sessions restore {quote(row.id)}"
            )
            return
        if row.egress:
            self.refusal = (
                f"it is in egress tables; {_STOP_FIRST}: bili export {quote(row.id)} --full"
            )
        self._row_history = RowHistory(schema, row.id)
        facts = self._facts(self._record) if self._record else None
        if not facts or (facts.progress <= row.progress and not row.egress):
            self.history, self.from_rows = self._row_history, True

    def open_record(self) -> None:
        if self.history or not self._record:
            return
        history = attempt(partial(RecordHistory, key=self._key), self._record)
        if isinstance(history, Problem):
            self.problems.append(history)
        elif names.key_of(history.id) != self.session.key:
            self.problems.append(Problem(self._record, "its name does not fit the id inside"))
        else:
            self.history, self.source, self.refusal = history, self._record, None

    def _companions(self) -> list[str]:
        """In the order in which the proxy looks."""
        own = f"{records.stem_of(self._record or '')}{names.COMPANION_SUFFIX}"
        files = [file for file in self.session.files if file.kind == "companion"]
        unknown = os.path.join("_unknown", f"{self.session.key}{names.COMPANION_SUFFIX}")
        files.sort(key=lambda f: (f.path != own, not f.path.endswith(unknown), -f.mtime_ns))
        return [file.path for file in files]

    def _stores(self) -> Iterator[tuple[str, Mapping[str, str]]]:
        """(where, texts by ref). The proxy uses the first alone; the rest are a last resort."""
        refs = self.history.refs if self.history else {}
        if self.history and (own := self.history.store()):
            # A store saved with the history was renumbered with it.
            yield self.source, own.texts(refs) | own.texts({})
        for path in self._companions():
            store = attempt(partial(content.read, key=self._key), path)
            if isinstance(store, Problem):
                self.problems.append(store)
            else:
                yield path, store.texts(refs)
        if self._row_history and not self.from_rows and (mirror := self._row_history.store()):
            yield "index.db", mirror.texts(refs)

    @cached_property
    def _every_store(self) -> list[tuple[str, Mapping[str, str]]]:
        return list(self._stores())

    @cached_property
    def _message_ids(self) -> Mapping[str, str]:
        return {ref: raw for raw, ref in self.history.refs.items()} if self.history else {}

    def _stored(self, ref: str) -> tuple[str, str] | None:
        return next(((at, texts[ref]) for at, texts in self._every_store if ref in texts), None)

    def stored_refs(self) -> set[str]:
        return {ref for _, texts in self._every_store for ref in texts}

    def message_refs(self) -> set[str]:
        """Those that export gives a text for."""
        if not self.history:
            return set()
        plain = (m for m in self.history.messages() if m.has_text and not m.stub)
        return {self.history.refs[m.id] for m in plain if m.id in self.history.refs}

    def _caveat(self, where: str) -> str | None:
        """A part that cannot be read may have held something newer."""
        return f"{self.problems[-1]}; this is from {where}" if self.problems else None

    def ref_text(self, ref: str) -> RefText:
        where, texts = next(self._stores(), ("", {}))
        if ref in texts:
            return RefText(texts[ref].encode(), self._caveat(where))
        for history in (self.history, self._row_history) if ref in self._message_ids else ():
            for message in history.messages(self._message_ids[ref]) if history else ():
                if message.has_text and not message.stub:
                    data = b"".join(piece.encode() for piece in message.pieces())
                    return RefText(data, self._caveat(self.source))
        if found := self._stored(ref):
            note = f"{ref} is not in the session's current store; took it from {found[0]}"
            return RefText(found[1].encode(), note)
        raise SessionctlError(self._why_not(ref))

    def _why_not(self, ref: str) -> str:
        lines = [f"session {self.session.id} has no text for {ref}"]
        lines += dict.fromkeys([*map(str, self.problems), *filter(None, [self.refusal])])
        for block, _ in self.history.blocks() if self.history else ():
            if block.active and self._message_ids.get(ref) in block.effective_message_ids:
                lines.append(f"It was folded into {block.block_id}; export the whole session.")
        lines.append(f"Refs that exist: {ranges(self.stored_refs() | self.message_refs())}")
        return "\n".join(lines)

    def conversation(self) -> Iterator[Entry]:
        if not self.history or self.refusal:
            why = self.refusal or next(map(str, self.problems), "it has no record")
            raise SessionctlError(f"session {self.session.id} cannot be exported: {why}")
        if caveat := self._caveat(self.source):
            yield Entry("note", "text", caveat)
        for block, originals in self.history.blocks():
            topic = " ".join(filter(None, [block.block_id, block.topic]))
            topic += "" if block.active else " (superseded)"
            yield Entry("summary", "summary", block.summary or "", topic=topic, originals=originals)
        for message in self.history.messages():
            ref, pieces = self.history.refs.get(message.id), message.pieces()
            if stub := message.stub:
                named = names.REF.search(stub)
                if found := self._stored(ref or (named[0] if named else "")):
                    pieces = iter(found[1:])
            ref = ref if names.REF.fullmatch(ref or "") else None
            entry = Entry(message.role, message.content_type, "", message.tool_name, ref)
            yield from in_pieces(entry, pieces)


@contextmanager
def reading(session: Session, database: str, key: bytes | None) -> Iterator[Reader]:
    """An archived session's rows are in its own file, which has the tables of index.db."""
    reader = Reader(session, key)
    packed = next((file.path for file in session.files if file.kind == ROWS), "")
    database = packed or ("" if session.archive else database)
    try:
        with ExitStack() as stack:
            if packed or os.path.isfile(database):
                try:
                    reader.open_rows(stack, database)
                except DamagedError as error:
                    reader.problems.append(Problem(database, str(error)))
            reader.open_record()
            yield reader
    except DamagedError as error:
        raise SessionctlError(f"{reader.source}: {error}") from None
