import time
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Annotated, Literal

import typer

from sessionctl.actions import list as action
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Session
from sessionctl.model.units import counted, duration_text, size_text

_SHORTEST_ID, _ROOMY = 13, 120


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
        header, *rows = _table(shown, [each.session.id for each in listing.everything])
        terminal.say(terminal.styled(header, bold=True), *rows)
        terminal.note(f"{counted(len(found), 'session')}, {size_text(sum(s.size for s in found))}")
    else:
        hint = "" if listing.everything or removed else " sessionctl doctor shows where it looked."
        terminal.note(f"No sessions{' match' * bool(listing.everything)}.{hint}")
    if problems:
        terminal.note(f"{counted(len(problems), 'file')} could not be read; see sessionctl doctor.")
    changes.exit_with(listing.skipped, False)


def _unique_lengths(ids: Iterable[str]) -> dict[str, int]:
    """How much of each id it takes to name it."""
    lengths = dict.fromkeys(ids, _SHORTEST_ID)
    for pair in pairwise(sorted(lengths)):
        if pair[0][:_SHORTEST_ID] == pair[1][:_SHORTEST_ID]:
            shared = sum(1 for _ in takewhile(bool, map(str.__eq__, *pair)))
            for each in pair:
                lengths[each] = max(lengths[each], shared + 1)
    return lengths


def _table(shown: Sequence[Session], every_id: Iterable[str]) -> list[str]:
    now, width = time.time(), terminal.width()
    lengths = _unique_lengths(every_id) if width else {}
    usual, longest = (36, 48) if (width or 0) >= _ROOMY else (18, 28)

    def short_id(whole: str) -> str:
        length = max(lengths[whole], usual) if width else len(whole)
        return (
            whole[:length]
            if not width or length <= longest
            else f"{whole[: longest - 12]}...{whole[-9:]}"
        )

    def title(session: Session) -> str:
        archived = "[archived] " if session.archived or session.archive else ""
        untitled = "[unreadable]" if session.problem else "[leftovers]" if session.orphan else ""
        return archived + (session.title or untitled)

    rows = [
        (s.store, short_id(s.id), duration_text(now - s.last_activity), size_text(s.size), title(s))
        for s in shown
    ]
    return terminal.table([("STORE", "ID", "AGE", "SIZE", "TITLE"), *rows], "<<>><")
