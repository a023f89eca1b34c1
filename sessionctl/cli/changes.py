"""How the commands that change sessions show a plan, ask, and end."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import typer

from sessionctl.cli import terminal
from sessionctl.model import Kept, Outcome, Problem, Session
from sessionctl.model.errors import SessionctlError, SettingsError
from sessionctl.model.units import counted, size_text

_ROWS_SHOWN = 20
INTERRUPTED = 130


def plan_lines(verb: str, sessions: Sequence[Session], *, every: bool = True) -> Iterator[str]:
    largest = sorted(sessions, key=lambda session: -session.size)
    shown = largest if every else largest[:_ROWS_SHOWN]
    rows = [(size_text(s.size), s.store, s.id, s.title or "") for s in shown]
    yield from terminal.table(rows, "><<<")
    if len(shown) < len(sessions):
        yield f"and {len(sessions) - len(shown):,} more; --dry-run lists them all"
    size = size_text(sum(session.size for session in sessions))
    yield f"Would {verb} {counted(len(sessions), 'session')}, {size} in all."


def ask(lines: Iterable[str]) -> None:
    """Returns only on a yes."""
    terminal.pause_progress()
    terminal.note("\n".join(lines))
    if not sys.stdin.isatty():
        raise SettingsError("there is no terminal to ask on; add --yes to go ahead")
    if not typer.confirm("Go ahead?", err=True):
        raise SessionctlError("nothing was changed")


def asking(verb: str, wanted: bool, *remarks: str) -> Callable[[Sequence[Session]], None]:
    def confirm(sessions: Sequence[Session]) -> None:
        if wanted:
            ask([*plan_lines(verb, sessions, every=False), *map(terminal.paragraph, remarks)])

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
        terminal.note("To make room on another volume: sessionctl archive SESSION --to DIR")
    raise typer.Exit(INTERRUPTED if interrupted else 1 if failed or refused else 0)


def end(outcome: Outcome, participle: str, named: bool, as_json: bool) -> None:
    """A session that was named and kept is a failure. One that a rule matched is not."""
    if named:
        for kept in outcome.kept:
            message = f"{kept.session.id} was not {participle}: {kept.why.detail}"
            terminal.error(terminal.printable(message))
    elif outcome.kept and not as_json:
        lines = kept_lines(outcome.kept, len(outcome.kept) <= _ROWS_SHOWN)
        terminal.note("\n".join([f"Not {participle}:", *lines]))
    exit_with(outcome.failed, outcome.interrupted, named and bool(outcome.kept))
