import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Annotated, Any

import typer

from sessionctl import stores
from sessionctl.actions.archive import Result, carry_out
from sessionctl.cli import options, terminal
from sessionctl.engine import select as selection
from sessionctl.engine.select import Selected
from sessionctl.model import Kept
from sessionctl.model.errors import SessionctlError, SettingsError
from sessionctl.model.units import counted, size_text
from sessionctl.state import settings as config
from sessionctl.state.lock import exclusive_run

_NOTES = {
    True: "Restore a billion-context session before you resume it, or the proxy starts it afresh.",
    False: "The agent cannot list or resume an archived session until it is restored.",
}


def archive(
    names: options.SessionNames = None,
    older_than: options.OlderThan = None,
    larger_than: options.LargerThan = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Write the archives here, such as on another volume."),
    ] = None,
    copy: Annotated[bool, typer.Option("--copy", help="Keep the originals.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: options.DryRun = False,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """Pack sessions into verified .tar.zst files, then remove the originals.

    Name the sessions, or select them by age and size. A selection acts on billion-context
    alone unless --store is given, and asks first.

    \b
    Examples:
      sessionctl archive ses_billing
      sessionctl archive --store all --older-than 30d --to /mnt/backup
    """
    by_rule = older_than is not None or larger_than is not None
    if by_rule == bool(names):
        raise SettingsError(
            "either name sessions, or select them with --older-than or --larger-than"
        )
    settings, rule = config.load(), config.selection(older_than, larger_than)
    destination = os.path.abspath(os.path.expanduser(to)) if to else settings.archive_to.value
    chosen = stores.present(store or (stores.DEFAULT if by_rule else None))
    policy = settings.policy()
    with nullcontext() if dry_run else exclusive_run():
        with terminal.progress() as progress:
            selected = selection.select(chosen, names or (), rule, policy, copy, progress)
        result = Result(refused=[kept for each in selected for kept in each.plan.refused])
        if by_rule and not (yes or dry_run) and any(each.sessions for each in selected):
            _confirm(selected, copy)
        if not dry_run:
            with terminal.progress() as progress:
                result = carry_out(selected, policy, destination, copy, progress)
    document = _document(selected, result, dry_run, copy)
    if as_json:
        terminal.emit_json(document)
    else:
        terminal.say(
            *(_plan_lines(selected, copy) if dry_run else _result_lines(selected, result, document))
        )
    _complain(result.refused, [failure.error for failure in result.failed])
    raise typer.Exit(130 if result.interrupted else 1 if result.refused or result.failed else 0)


def _complain(refused: Sequence[Kept], errors: Sequence[str]) -> None:
    messages = [f"{kept.session.id} was not archived: {kept.why.detail}" for kept in refused]
    for message in (*messages, *errors):
        terminal.error(terminal.printable(message))


def _confirm(selected: Sequence[Selected], copy: bool) -> None:
    terminal.note("\n".join(_plan_lines(selected, copy)))
    if not sys.stdin.isatty():
        raise SettingsError("there is no terminal to ask on; add --yes to go ahead")
    if not typer.confirm("Go ahead?", err=True):
        raise SessionctlError("nothing was archived")


def _restore_notes(selected: Sequence[Selected], copy: bool) -> list[str]:
    notes = {
        _NOTES[each.store.starts_afresh]: None for each in selected if each.sessions and not copy
    }
    return [terminal.paragraph(note) for note in notes]


def _plan_lines(selected: Sequence[Selected], copy: bool) -> Iterator[str]:
    sessions = [session for each in selected for session in each.sessions]
    rows = [(size_text(s.size), s.store, s.id, s.title or "") for s in sessions]
    yield from terminal.table(rows, "><<<")
    size = size_text(sum(session.size for session in sessions))
    verb = "copy" if copy else "archive"
    yield f"Would {verb} {counted(len(sessions), 'session')}, {size} in all."
    yield from _restore_notes(selected, copy)


def _result_lines(
    selected: Sequence[Selected], result: Result, document: dict[str, Any]
) -> Iterator[str]:
    rows = [(size_text(a.session.size), terminal.short_path(a.path)) for a in result.archived]
    yield from terminal.table(rows, "><", cut=False)
    for path in sorted({path for archived in result.archived for path in archived.left}):
        if os.path.exists(path):
            yield terminal.paragraph(f"Left in place, because another session uses it: {path}")
    yield terminal.paragraph(
        f"Archived {counted(len(result.archived), 'session')}: wrote "
        f"{size_text(document['bytesWritten'])}, removed {size_text(document['bytesRemoved'])}, "
        f"freed {size_text(document['bytesFreed'])}."
    )
    yield from _restore_notes(selected, document["copy"]) if result.archived else ()


def _document(
    selected: Sequence[Selected], result: Result, dry_run: bool, copy: bool
) -> dict[str, Any]:
    listed: list[tuple[Any, str | None]] = [(a.session, a.path) for a in result.archived]
    if dry_run:
        listed = [(session, None) for each in selected for session in each.sessions]
    written = sum(archived.written for archived in result.archived)
    return {
        "dryRun": dry_run,
        "copy": copy,
        "bytesRemoved": result.removed,
        "bytesWritten": written,
        "bytesFreed": 0 if copy else result.removed - written,
        "interrupted": result.interrupted,
        "items": [
            {"store": s.store, "session": s.id, "bytes": s.size, "path": path} for s, path in listed
        ],
        "kept": [kept.as_json() for kept in result.refused],
        "failed": [failure.as_json() for failure in result.failed],
        "notes": [
            _NOTES[each.store.starts_afresh] for each in selected if each.sessions and not copy
        ],
    }
