import time
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Annotated, Literal

import typer

from sessionctl import stores
from sessionctl.actions.doctor.usage import summary_of
from sessionctl.cli import options, terminal
from sessionctl.engine import sessions
from sessionctl.model import Session
from sessionctl.model.units import counted, duration_text, size_text
from sessionctl.state import settings as config

_SHORTEST_ID, _ROOMY = 13, 120


def list_sessions(
    sort: Annotated[
        Literal["size", "age"], typer.Option(help="The largest first, or the oldest first.")
    ] = "size",
    reverse: Annotated[bool, typer.Option("--reverse", "-r", help="Reverse the order.")] = False,
    older_than: options.OlderThan = None,
    larger_than: options.LargerThan = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the first N.")] = None,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """List sessions, archived ones too, by size or age.

    \b
    Examples:
      sessionctl list --limit 20
      sessionctl list --store codex --older-than 90d --sort age
    """
    wanted = config.selection(older_than, larger_than)
    with terminal.progress() as progress:
        known, problems = sessions.everything(stores.select(store), progress)
    found = [k.session for k in known if wanted(k.session)]
    found.sort(
        key=lambda s: (-s.size if sort == "size" else s.last_activity, s.id), reverse=reverse
    )
    shown = found[:limit]
    if as_json:
        terminal.emit_json({"sessions": [summary_of(session) for session in shown]})
    elif shown:
        header, *rows = _table(shown, [k.session.id for k in known])
        terminal.say(terminal.styled(header, bold=True), *rows)
        terminal.note(f"{counted(len(found), 'session')}, {size_text(sum(s.size for s in found))}")
    else:
        terminal.note("No sessions. sessionctl doctor shows where it looked.")
    if problems:
        terminal.note(f"{counted(len(problems), 'file')} could not be read; see sessionctl doctor.")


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
        return archived + (session.title or ("[unreadable]" if session.problem else ""))

    rows = [
        (s.store, short_id(s.id), duration_text(now - s.last_activity), size_text(s.size), title(s))
        for s in shown
    ]
    return terminal.table([("STORE", "ID", "AGE", "SIZE", "TITLE"), *rows], "<<>><")
