import os
import time
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from sessionctl.actions import list as action
from sessionctl.cli import changes, options, sessions, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Session
from sessionctl.model.units import counted, duration_text, size_text

_PROJECT_WIDTH = 20


@options.selecting(names=False)
def list_sessions(
    selection: Selection,
    sort: Annotated[
        Literal["size", "age"], typer.Option(help="The largest first, or the oldest first.")
    ] = "size",
    reverse: Annotated[bool, typer.Option("--reverse", "-r", help="Reverse the order.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the first N.")] = None,
    removed: Annotated[bool, typer.Option("--removed", help="List what rm put aside.")] = False,
    source: options.Source = None,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """List sessions, archived ones too, with the space each takes now.

    With the same flags, it shows what compress, archive, restore and rm would take.

    \b
    Examples:
      sessionctl list --limit 20
      sessionctl list --project . --older-than 90d --sort age
    """
    with terminal.progress() as progress:
        workspace = Workspace(store, source=source)
        listing = action.list_sessions(workspace, selection, removed=removed, progress=progress)
    found, problems = [each.session for each in listing.chosen], listing.unreadable
    found.sort(
        key=lambda s: (-s.size if sort == "size" else s.last_activity, s.id), reverse=reverse
    )
    shown = found[:limit]
    if as_json:
        terminal.emit_json({"sessions": [action.summary_of(session) for session in shown]})
    elif shown:
        header, *rows = _table(shown, listing, removed)
        terminal.say(terminal.styled(header, bold=True), *rows)
        part = f"The first {len(shown):,} of " * (len(shown) < len(found))
        size = size_text(sum(session.size for session in found))
        terminal.note(f"{part}{counted(len(found), 'session')}, {size} in all.")
    elif listing.everything:
        terminal.note("No sessions match.")
    elif removed or source:
        terminal.note(f"No sessions {'were put aside' if removed else 'are archived there'}.")
    else:
        terminal.note("No sessions were found. Run it with the same variables as your agents.")
    if problems:
        terminal.note(f"{counted(len(problems), 'file')} could not be read; see sessionctl doctor.")
    changes.exit_with(listing.skipped, False)


def _title(session: Session, removed: bool) -> str:
    archived = "[archived] " if (session.archived or session.archive) and not removed else ""
    untitled = "[unreadable]" if session.problem else "[leftovers]" if session.orphan else ""
    return archived + (session.title or untitled)


def _table(shown: Sequence[Session], listing: action.Listing, removed: bool) -> list[str]:
    now, ids = time.time(), sessions.short_ids(each.session.id for each in listing.everything)
    rows = [["STORE", "ID", "AGE", "SIZE", "PROJECT", "TITLE"]] + [
        [
            s.store,
            ids[s.id],
            duration_text(now - s.last_activity),
            size_text(s.size),
            os.path.basename(s.project or "")[:_PROJECT_WIDTH],
            _title(s, removed),
        ]
        for s in shown
    ]
    if (terminal.width() or 0) >= sessions.ROOMY and any(s.project for s in shown):
        return terminal.table(rows, "<<>><<")
    return terminal.table([(*row[:4], row[5]) for row in rows], "<<>><")
