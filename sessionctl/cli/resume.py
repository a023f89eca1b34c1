import os
import sys
from typing import Annotated

import typer

from sessionctl.actions import resume as action
from sessionctl.cli import options, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.system import native


def resume(
    session: options.SessionName,
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the line that does it, and change nothing.")
    ] = False,
    store: options.Stores = None,
    source: options.Source = None,
) -> None:
    """Carry on with a session, in its agent and its project's folder.

    An archived session is restored first.

    \b
    Examples:
      sessionctl resume 3f2a91c0
      sessionctl resume "Billing rewrite" --print
    """
    workspace = Workspace(store, source=source)
    with terminal.progress() as progress:
        resumption = action.plan(workspace, session, progress)
    if only_print:
        terminal.say(terminal.printable(action.line(resumption, workspace.vault.source)))
        return
    action.check(resumption)
    with terminal.progress() as progress:
        notes = action.put_back(workspace, resumption, progress)
    for note in notes:
        terminal.note(note)
    sys.stderr.flush()
    command = resumption.command
    native.replace_process(
        command.arguments, resumption.folder, {**os.environ, **command.environment}
    )
