from collections.abc import Iterable
from contextlib import ExitStack
from typing import Annotated, Literal

import typer

from sessionctl import stores
from sessionctl.actions import export as action
from sessionctl.actions.export_formats import json_lines, markdown
from sessionctl.cli import changes, options, output, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.model.errors import SettingsError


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
    subagents: Annotated[
        bool, typer.Option("--subagents", help="Add the conversations of its sub-agents.")
    ] = False,
    store: options.Stores = None,
    source: options.Source = None,
) -> None:
    """Export a whole conversation, or one stored text.

    Prints the conversation. With a REF, writes that exact text to retrieve/<session>/<ref>.txt
    and prints the path. Archived sessions work too.

    \b
    Examples:
      sessionctl export 3f2a91c0 --subagents -o talk.md
      sessionctl export ses_billing m00003
    """
    if ref is not None and (form or subagents):
        flag = "--format" if form else "--subagents"
        raise SettingsError(f"{flag} is for a whole conversation; a REF is exported as it is")
    if ref is None:
        _conversation(Workspace(store, source=source), session, form, subagents, target or "-")
    else:
        _stored_text(Workspace(store, stores.DEFAULT, source), session, ref, target)


def _write(target: str, chunks: Iterable[bytes]) -> None:
    output.write(target, chunks, action.protected())
    if target != "-":
        output.print_path(target)


def _conversation(
    workspace: Workspace, name: str, form: str | None, subagents: bool, target: str
) -> None:
    with ExitStack() as stack:
        with terminal.progress() as progress:
            reading = action.conversation(workspace, name, subagents=subagents, progress=progress)
            entries = stack.enter_context(reading)
        _write(target, (json_lines if form == "jsonl" else markdown)(entries.session, entries))
    changes.exit_with(list(dict.fromkeys(entries.gaps)), False)


def _stored_text(workspace: Workspace, name: str, ref: str, target: str | None) -> None:
    with ExitStack() as stack:
        with terminal.progress() as progress:
            refs, session = stack.enter_context(action.with_refs(workspace, name, progress))
        text = refs.text(session, ref)
        if text.note:
            terminal.note(terminal.printable(text.note))
        if target:
            _write(target, [text.data])
        else:
            output.print_path(refs.export(session, ref, text.data))
