import os
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from sessionctl.actions import restore as action
from sessionctl.actions.restore import Restored
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Session
from sessionctl.model.errors import SettingsError
from sessionctl.model.units import counted, size_text

_ONE_BY_ONE, _NOTES_SHOWN = 3, 10


@options.selecting(names=True)
def restore(
    selection: Selection,
    source: options.Source = None,
    moves: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="OLD=NEW", help="Projects at OLD are now at NEW. Repeatable."
        ),
    ] = None,
    here: Annotated[
        bool, typer.Option("--here", help="Into the agent's present home, whichever it came from.")
    ] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Remove the archives afterwards.")] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the archives, which is the default.")
    ] = False,
    store: options.Stores = None,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Put sessions back after archive, compress or rm.

    SESSION may also be an archive's path. Sessions that it needs come back too. No file is
    ever overwritten.

    \b
    Examples:
      sessionctl restore ses_billing
      sessionctl restore --from /mnt/usb --map /Users/me=/home/me
    """
    if source is None and not store:
        selection.require_condition()
    if drop and keep:
        raise SettingsError("give --drop or --keep, not both")
    wishes = action.Options(drop, [action.parse_move(text) for text in moves or ()], here)

    def plan(sessions: Sequence[Session], every: bool = False) -> list[str]:
        return [*changes.plan_lines("restore", sessions, every=every), *_astray(sessions, wishes)]

    def confirm(sessions: Sequence[Session]) -> None:
        if not selection.names and not yes:
            changes.ask(plan(sessions))

    with terminal.progress() as progress:
        report = action.restore(
            Workspace(store, source=source),
            selection,
            wishes,
            dry_run=dry_run,
            confirm=confirm,
            progress=progress,
        )
    if as_json:
        restored, failed = map(_entry, report.restored), (each.as_json() for each in report.failed)
        terminal.emit_json({"dryRun": dry_run, "restored": list(restored), "failed": list(failed)})
    elif dry_run:
        terminal.say(*plan([each.session for each in report.restored], every=True))
    elif report.restored or not report.failed:
        terminal.say(*_lines(report.restored))
    changes.exit_with(report.failed, report.interrupted)


def _astray(sessions: Sequence[Session], wishes: action.Options) -> Iterator[str]:
    """An agent finds a session by its project's folder."""
    folders = {wishes.moved(s.project) or s.project for s in sessions if s.project}
    if absent := sorted(folder for folder in folders if not os.path.isdir(folder)):
        yield terminal.paragraph(
            f"{counted(len(absent), 'project')} cannot be found here, such as {absent[0]}. "
            "If they have moved, add --map OLD=NEW."
        )


def _lines(restored: Sequence[Restored]) -> Iterator[str]:
    if not restored:
        yield changes.nothing_to("restore")
        return
    few = len(restored) <= _ONE_BY_ONE
    for group in [[each] for each in restored] if few else [restored]:
        what = group[0].session.id if few else counted(len(group), "session")
        files = counted(sum(len(each.files) for each in group), "file")
        written = size_text(sum(each.written for each in group))
        yield terminal.styled(f"Restored {what}: {files}, {written} written.", bold=True)
        notes = list(dict.fromkeys(note for each in group for note in each.notes))
        yield from (terminal.paragraph(note, "  ") for note in notes[:_NOTES_SHOWN])
        if len(notes) > _NOTES_SHOWN:
            yield f"  and {counted(len(notes) - _NOTES_SHOWN, 'more note')}"
    if kept := sum(bool(each.archive and each.archive_kept) for each in restored):
        yield "The archives stay, as backups." if kept > 1 else "The archive stays, as a backup."


def _entry(restored: Restored) -> dict[str, Any]:
    return {
        "store": restored.session.store,
        "session": restored.session.id,
        "archive": restored.archive,
        "archiveKept": restored.archive_kept,
        "files": list(restored.files),
        "bytesWritten": restored.written,
        "mtimesRefreshed": restored.refreshed,
        "notes": list(restored.notes),
    }
