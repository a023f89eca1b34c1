"""How the commands that change sessions show a plan, ask, and end."""

import errno
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import typer

from sessionctl.cli import sessions, terminal
from sessionctl.model import Kept, Outcome, Problem, Session
from sessionctl.model.errors import SessionctlError, SettingsError
from sessionctl.model.units import counted, size_text
from sessionctl.stores.protocol import Store

_ROWS_SHOWN = 20
_ELSEWHERE = "sessionctl archive --store all --older-than 7d --to DIR"
INTERRUPTED = 130
#: What to do about a session that stayed, by its reason.
_WAYS_OUT = {
    "pinned": "Unpin it first: sessionctl unpin SESSION, or in its agent.",
    "live": "Quit the program that runs it, then try again.",
    "open": "Quit the program that has it open, then try again.",
    "recent": "Try again once it has been idle for an hour.",
    "needed": "Name the sessions that need it too.",
}


def plan_lines(verb: str, planned: Sequence[Session], *, every: bool = True) -> Iterator[str]:
    if not planned:
        yield nothing_to(verb)
        return
    largest = sorted(planned, key=lambda session: -session.size)
    shown, ids = (
        largest if every else largest[:_ROWS_SHOWN],
        sessions.short_ids(s.id for s in planned),
    )
    rows = [(size_text(s.size), s.store, ids[s.id], s.title or "") for s in shown]
    yield from terminal.table(rows, "><<<")
    if len(shown) < len(planned):
        yield f"and {len(planned) - len(shown):,} more; --dry-run lists them all"
    size = size_text(sum(session.size for session in planned))
    yield f"Would {verb} {counted(len(planned), 'session')}, {size} in all."


def nothing_to(verb: str) -> str:
    return f"There is nothing to {verb}."


def fell_short(outcome: Outcome) -> bool:
    """If so, `end` says why, and it would be wrong to say that there was nothing to do."""
    return bool(outcome.kept or outcome.failed)


def afresh_notes(stores: Iterable[Store], archived: Collection[str]) -> list[str]:
    """For the stores that will not say that an archived session is missing."""
    return [
        f"Restore a {store.title} session before you resume it, or the proxy starts it afresh."
        for store in stores
        if store.starts_afresh and store.name in archived
    ]


def hold_lines(message: str, fix: str) -> list[str]:
    return [terminal.paragraph(f"Note: {message}."), terminal.advice(fix)]


def ask(lines: Iterable[str]) -> None:
    """Returns only on a yes. The lines are printable already."""
    terminal.pause_progress()
    typer.echo("\n".join(lines), err=True)
    if not sys.stdin.isatty():
        raise SettingsError("there is no terminal to ask on; add --yes to go ahead")
    if not typer.confirm("Go ahead?", err=True):
        raise SessionctlError("nothing was changed")


def asking(verb: str, wanted: bool, *remarks: str) -> Callable[[Sequence[Session]], None]:
    def confirm(planned: Sequence[Session]) -> None:
        if wanted:
            ask([*plan_lines(verb, planned, every=False), *map(terminal.paragraph, remarks)])

    return confirm


def kept_lines(kept: Sequence[Kept], verbose: bool = False) -> list[str]:
    """Each session, or one line for each reason."""
    if verbose:
        rows = [(size_text(k.session.size), k.why.code, k.session.id, k.why.detail) for k in kept]
        return terminal.table(rows, "><<<", "  ", cut=False)
    by_code: dict[str, list[Kept]] = {}
    for each in kept:
        by_code.setdefault(each.why.code, []).append(each)
    groups = sorted(
        ((sum(k.session.size for k in group), group) for group in by_code.values()),
        key=lambda g: -g[0],
    )
    rows = [(size_text(size), f"{len(g):,}", g[0].why.code, g[0].why.detail) for size, g in groups]
    return terminal.table(rows, ">><<", "  ")


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "interrupted": outcome.interrupted,
        "kept": [kept.as_json() for kept in outcome.kept],
        "failed": [failure.as_json() for failure in outcome.failed],
    }


def exit_with(failed: Sequence[Problem], interrupted: bool, refused: bool = False) -> None:
    for failure in failed[:_ROWS_SHOWN]:
        named = failure.path in failure.error or failure.code == "not-whole"
        terminal.error(terminal.printable(failure.error if named else str(failure)))
    if len(failed) > _ROWS_SHOWN:
        terminal.error(f"and {len(failed) - _ROWS_SHOWN:,} more; --json lists them all")
    if any(os.strerror(errno.ENOSPC) in failure.error for failure in failed):
        terminal.note(f"To make room, pack to another volume: {_ELSEWHERE}")
    raise typer.Exit(INTERRUPTED if interrupted else 1 if failed or refused else 0)


def end(outcome: Outcome, participle: str, named: bool, as_json: bool, **ways_out: str) -> None:
    """A session that was named and kept is a failure. One that a rule matched is not."""
    if named:
        for kept in outcome.kept:
            message = f"{kept.session.id} was not {participle}: {kept.why.detail}"
            terminal.error(terminal.printable(message))
    elif outcome.kept and not as_json:
        lines = kept_lines(outcome.kept, len(outcome.kept) <= _ROWS_SHOWN)
        terminal.note("\n".join([f"Not {participle}:", *lines]))
    reasons = {kept.why.code for kept in outcome.kept}
    for reason, way_out in (_WAYS_OUT | ways_out).items():
        if named and reason in reasons:
            terminal.note(way_out)
    exit_with(outcome.failed, outcome.interrupted, named and bool(outcome.kept))
