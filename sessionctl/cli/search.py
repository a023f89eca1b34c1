import re
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich.cells import cell_len, set_cell_size

from sessionctl.actions.list import summary_of
from sessionctl.actions.search import find
from sessionctl.actions.search.find import Hit
from sessionctl.actions.search.query import Match, Query
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import counted, duration_text
from sessionctl.system import shell

_MARKS = {
    "older-copy": "only in an older copy",
    "prompt-history": "only in the prompt history",
    "saved-chat": "saved chat",
}
_INDENT = "  "


@options.selecting(names=False)
def search(
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT...", help="One phrase, as typed, in any case.")
    ],
    selection: Selection,
    regex: Annotated[bool, typer.Option("--regex", help="TEXT is a regular expression.")] = False,
    tools: Annotated[
        bool, typer.Option("--tools", help="Look in tool calls and results too. This is slower.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show the newest N.")
    ] = None,
    source: options.Source = None,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """Find sessions by what was said, archived ones too.

    \b
    Examples:
      sessionctl search "connection reset"
      sessionctl search --regex "ticket-[0-9]+" --project . --newer-than 90d
    """
    query = Query(" ".join(text), regex=regex, tools=tools)
    workspace = Workspace(store, source=source)
    with terminal.progress() as progress:
        results = find.search(workspace, query, selection, progress)
    shown = results.hits[:limit]
    if as_json:
        unread = [problem.as_json() for problem in results.unread]
        terminal.emit_json({"sessions": list(map(_as_json, shown)), "unread": unread})
    elif shown:
        terminal.say(*(line for hit in shown for line in _lines(hit)))
        terminal.note(f"{counted(len(results.hits), 'session')}.")
    else:
        terminal.note("No match." if tools else "No match. --tools looks in tool output too.")
    changes.exit_with(results.unread, False, refused=not shown)


def _as_json(hit: Hit) -> dict[str, Any]:
    session = hit.session
    found = {"source": hit.source, "path": hit.path, "resume": hit.resume, "matches": hit.matches}
    return summary_of(session) | {"helperOf": session.helper_of} | found


def _excerpt(match: Match) -> str:
    """One line, in which what was found is always in view."""
    parts = match.text[: match.start], match.text[match.start : match.end], match.text[match.end :]
    before, found, after = (terminal.printable(re.sub(r"\s+", " ", part)) for part in parts)
    label, before, after = (
        f"{_INDENT}{terminal.printable(match.role)}: ",
        before.lstrip(),
        after.rstrip(),
    )
    if width := terminal.width():
        room = max(width - len(label) - cell_len(found), 0)
        while cell_len(before) > max(room // 3, room - cell_len(after)):
            before = before[1:]
        after = set_cell_size(after, room - cell_len(before)).rstrip()
    return (
        terminal.styled(label, dim=True) + before + terminal.styled(found, "red", bold=True) + after
    )


def _lines(hit: Hit) -> Iterator[str]:
    session = hit.session
    facts = [
        session.store,
        session.project and terminal.short_path(session.project),
        f"{duration_text(time.time() - session.last_activity)} ago",
        "archived" if session.archive or session.archived else None,
        "sub-agent" if session.helper_of else None,
        _MARKS.get(hit.source),
    ]
    yield terminal.styled(*terminal.table([[session.title or session.id]], "<"), bold=True)
    yield terminal.styled(_INDENT + ", ".join(filter(None, facts)), dim=True)
    yield from map(_excerpt, hit.matches)
    if hit.source == "saved-chat":
        yield terminal.styled(
            f"{_INDENT}In Gemini CLI, in that folder: /chat resume {session.id}", "cyan"
        )
    elif hit.path:
        yield terminal.styled(f"{_INDENT}in {terminal.short_path(hit.path)}", dim=True)
    if hit.resume:
        yield terminal.styled(_INDENT + hit.resume, "cyan")
    elif hit.source == "session":
        verb = "export --subagents" if session.orphan else "export"
        yield terminal.styled(f"{_INDENT}sessionctl {verb} {shell.operand(session.id)}", "cyan")
    yield ""
