import os
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from sessionctl import stores
from sessionctl.actions import archive as action
from sessionctl.actions.report import Report
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Outcome, Session
from sessionctl.model.units import counted, size_text

_FILES_SHOWN = 3


@options.selecting(names=True)
def archive(
    selection: Selection,
    to: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Write the archives here, such as on another volume."),
    ] = None,
    copy: Annotated[bool, typer.Option("--copy", help="Keep the originals: a backup.")] = False,
    store: options.Stores = None,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Pack sessions into verified archives, then remove the originals.

    Name the sessions, or select them by rule. A rule acts on billion-context alone unless
    --store is given, and asks first.

    \b
    Examples:
      sessionctl archive ses_billing
      sessionctl archive --store all --older-than 30d --to /mnt/backup
    """
    named, verb = bool(selection.names), "copy" if copy else "archive"
    workspace = Workspace(store, stores.EVERY if named else stores.DEFAULT)
    confirm = changes.asking(verb, not named and not yes)
    with terminal.progress() as progress:
        report = action.archive(
            workspace,
            selection,
            to=to,
            copy=copy,
            dry_run=dry_run,
            confirm=confirm,
            progress=progress,
        )
    notes = [] if copy else _notes(workspace, report.planned)
    if as_json:
        terminal.emit_json(_document(report, dry_run, copy) | {"notes": notes})
    elif report.outcome.done and not dry_run:
        terminal.say(*_lines(report.outcome, copy), *map(terminal.paragraph, notes))
    elif not changes.fell_short(report.outcome) or (dry_run and report.planned):
        terminal.say(*changes.plan_lines(verb, report.planned), *map(terminal.paragraph, notes))
    if not (named or store or as_json):
        terminal.note("That is of billion-context alone. For the agents too, add --store all.")
    changes.end(report.outcome, "archived", named, as_json)


def _notes(workspace: Workspace, sessions: Sequence[Session]) -> list[str]:
    names = {session.store for session in sessions}
    agents = any(store.name in names and not store.starts_afresh for store in workspace.stores)
    unlisted = "An agent does not list an archived session. sessionctl resume brings it back."
    return [*changes.afresh_notes(workspace.stores, names), *[unlisted] * agents]


def _lines(outcome: Outcome, copy: bool) -> Iterator[str]:
    for path in sorted({path for done in outcome.done for path in done.left}):
        if os.path.exists(path):
            yield terminal.paragraph(f"Left in place, because another session uses it: {path}")
    sessions = counted(sum(len(done.removal.sessions) for done in outcome.done), "session")
    figures = f"wrote {size_text(outcome.written)}"
    if not copy:
        figures += f", removed {size_text(outcome.removed)}, freed {size_text(outcome.freed)}"
    yield terminal.styled(
        f"{'Backed up' if copy else 'Archived'} {sessions}: {figures}.", bold=True
    )
    paths = [done.path for done in outcome.done if done.path]
    places = paths if len(paths) <= _FILES_SHOWN else dict.fromkeys(map(os.path.dirname, paths))
    yield from (terminal.printable(f"  {terminal.short_path(place)}") for place in places)


def _document(report: Report, dry_run: bool, copy: bool) -> dict[str, Any]:
    outcome = report.outcome
    listed = [(session, done.path) for done in outcome.done for session in done.removal.sessions]
    return {
        "dryRun": dry_run,
        "copy": copy,
        "bytesRemoved": outcome.removed,
        "bytesWritten": outcome.written,
        "bytesFreed": 0 if copy else outcome.freed,
        "diskBytesFreed": 0 if copy else outcome.disk_freed,
        "items": [
            {"store": s.store, "session": s.id, "bytes": s.size, "path": path}
            for s, path in ([(session, None) for session in report.planned] if dry_run else listed)
        ],
        **changes.outcome_json(outcome),
    }
