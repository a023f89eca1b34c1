from contextlib import ExitStack
from typing import Annotated, Literal

import typer

from sessionctl import stores
from sessionctl.cli import options, output, terminal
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
    from sessionctl.actions import export as action
    from sessionctl.engine.workspace import Workspace

    workspace = Workspace(store, stores.EVERY if ref is None else stores.DEFAULT, source)
    with ExitStack() as stack:
        if ref is None:
            from sessionctl.actions.export_formats import json_lines, markdown

            with terminal.progress() as progress:
                reading = action.conversation(
                    workspace, session, subagents=subagents, progress=progress
                )
                chosen, entries = stack.enter_context(reading)
            render = json_lines if form == "jsonl" else markdown
            output.write(target or "-", render(chosen, entries), action.protected())
        else:
            with terminal.progress() as progress:
                refs, chosen = stack.enter_context(action.with_refs(workspace, session, progress))
            text = refs.text(chosen, ref)
            if text.note:
                terminal.note(terminal.printable(text.note))
            if target:
                output.write(target, [text.data], action.protected())
            else:
                output.print_path(refs.export(chosen, ref, text.data))
    if target and target != "-":
        output.print_path(target)
