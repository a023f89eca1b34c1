from collections.abc import Sequence
from itertools import chain, islice
from typing import Annotated, Literal

import typer

from sessionctl import stores
from sessionctl.cli import options, output, terminal
from sessionctl.model import Session
from sessionctl.model.errors import SettingsError
from sessionctl.stores.optional import RefStore


def export(
    session: options.SessionName,
    ref: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="Such as m00007, M7 or 7.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here; - is standard output."),
    ] = None,
    form: Annotated[
        Literal["markdown", "jsonl"] | None,
        typer.Option("--format", help="Of a whole conversation. The default is markdown."),
    ] = None,
    store: options.Stores = None,
) -> None:
    """Export one stored text, or a whole conversation.

    With a REF, writes the exact text to retrieve/<session>/<ref>.txt and prints that path.
    Without, prints the conversation. Archived sessions work too.

    \b
    Examples:
      sessionctl export ses_billing m00003
      sessionctl export ses_billing --format jsonl -o talk.jsonl
    """
    if ref is None:
        _export_conversation(session, stores.select(store), form, target or "-")
    elif form:
        raise SettingsError("--format is for a whole conversation; a REF is exported as it is")
    else:
        _export_ref(session, stores.select(store, stores.DEFAULT), ref, target)
    if target and target != "-":
        output.print_path(target)


def _export_conversation(query: str, names: Sequence[str], form: str | None, target: str) -> None:
    from sessionctl.actions import export
    from sessionctl.engine import sessions
    from sessionctl.engine.workspace import Workspace

    with terminal.progress() as progress:
        workspace = Workspace(names)
        known = workspace.listed(workspace.scan(None, progress), removed=None)
    chosen = sessions.resolve(query, known)
    with export.conversation(chosen, known) as entries:
        # A session that cannot be read should fail before its heading is printed.
        started = chain(list(islice(entries, 1)), entries)
        if form == "jsonl":
            output.write(target, export.json_lines(chosen.session, started))
        else:
            pieces = export.markdown(chosen.session, started)
            output.write(target, (piece.encode(errors="replace") for piece in pieces))


def _export_ref(query: str, names: Sequence[str], ref: str, target: str | None) -> None:
    with_refs = [s for s in map(stores.open_store, names) if isinstance(s, RefStore)]
    if not with_refs:
        raise SettingsError(
            f"{', '.join(names)} has no refs; leave out REF to export the conversation"
        )
    for refs in with_refs:
        if session := refs.find(query):
            return _write_ref(refs, session, ref, target)
    from sessionctl.engine import sessions
    from sessionctl.engine.workspace import Workspace

    with terminal.progress() as progress:
        workspace = Workspace(names)
        known = [
            k
            for k in workspace.listed(workspace.scan(None, progress), removed=None)
            if isinstance(k.store, RefStore)
        ]
    chosen = sessions.resolve(query, known, "session with refs")
    with sessions.readable(chosen.session) as session:
        return _write_ref(with_refs[0], session, ref, target)


def _write_ref(refs: RefStore, session: Session, ref: str, target: str | None) -> None:
    text = refs.text(session, ref)
    if text.note:
        terminal.note(terminal.printable(text.note))
    if target:
        output.write(target, [text.data])
    else:
        output.print_path(refs.export(session, ref, text.data))
