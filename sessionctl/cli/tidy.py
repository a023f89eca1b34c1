from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from sessionctl.actions import tidy as action
from sessionctl.actions.tidy import Change, TidyReport
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import counted, size_text
from sessionctl.state import runs

_MEANINGS = {
    "collect": "logs, and what can be rebuilt",
    "archive": "packed; restore brings them back",
    "compress": "still resumable where they lie",
    "backup": "copied; they stay in place",
    "expire": "put aside by rm; gone for good",
}


def _age(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="DURATION|never", help=text)
    return option


def tidy(
    archive_after: Annotated[
        str | None, _age("Archive sessions idle this long: 30d, or 365d for billion-context.")
    ] = None,
    compress_after: Annotated[str | None, _age("Compress sessions idle this long: 3d.")] = None,
    backup: Annotated[
        str | None,
        typer.Option(
            metavar="at-risk|all|none",
            help="Back up these: at-risk, those that their agent deletes.",
        ),
    ] = None,
    keep_removed: Annotated[str | None, _age("Keep what rm put aside this long: 30d.")] = None,
    store: options.Stores = None,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Free most of the space, and lose no conversation.

    On every store it collects junk, archives idle sessions, compresses Codex's, backs up those
    that their agent would delete, and expires what rm put aside. It asks first.

    \b
    Examples:
      sessionctl tidy
      sessionctl tidy --archive-after 14d --dry-run -v
    """
    flags = {
        "archive_after": archive_after,
        "compress_after": compress_after,
        "backup": backup,
        "keep_removed": keep_removed,
    }

    def confirm(report: TidyReport) -> None:
        if not yes:
            changes.ask(_plan(report, verbose))

    with (
        runs.recording_refusals() if quiet and not dry_run else nullcontext(),
        terminal.progress(wanted=not quiet) as progress,
    ):
        report = action.tidy(
            Workspace(store), flags, dry_run=dry_run, confirm=confirm, progress=progress
        )
    outcome = report.outcome
    if as_json:
        document = {
            "dryRun": dry_run,
            "bytesReclaimable": report.reclaimable,
            "bytesFreed": outcome.freed,
            "diskBytesFreed": outcome.disk_freed,
            "items": report.expected if dry_run else report.changes,
            "holds": [{"code": h.code, "message": h.message, "fix": h.fix} for h in report.holds],
            "notes": report.notes,
        }
        terminal.emit_json(document | changes.outcome_json(outcome))
    elif not quiet:
        terminal.say(*(_plan(report, verbose) if dry_run else _result(report, verbose)))
    if report.warning:
        terminal.error(terminal.printable(report.warning))
    changes.exit_with(outcome.failed, outcome.interrupted)


def _steps(found: Sequence[Change], verbose: bool) -> list[str]:
    def amount(size: int) -> str:
        return size_text(size) if size >= 0 else f"uses {size_text(-size)}"

    if verbose:
        lines = [(c.action, amount(c.bytes), c.store, c.session or "other files") for c in found]
        return terminal.table(lines, "<><<", "  ", cut=False)
    rows = []
    for step in action.ACTIONS:
        if own := [change for change in found if change.action == step]:
            count = 0 if step == "collect" else sum(1 for change in own if change.session)
            sessions = counted(count, "session") if count else ""
            rows.append(
                (step, amount(sum(change.bytes for change in own)), sessions, _MEANINGS[step])
            )
    return terminal.table(rows, "<>><", "  ")


def _remarks(report: TidyReport, verbose: bool) -> Iterator[str]:
    if report.outcome.kept:
        yield f"Left as they are, {counted(len(report.outcome.kept), 'session')}:"
        yield from changes.kept_lines(report.outcome.kept, verbose)
    for hold in report.holds:
        yield terminal.paragraph(f"Note: {hold.message}. {hold.fix}")


def _plan(report: TidyReport, verbose: bool) -> Iterator[str]:
    yield from _steps(report.expected, verbose)
    yield from _remarks(report, verbose)
    yield from map(terminal.paragraph, report.notes)
    yield (
        f"tidy would free about {size_text(report.reclaimable)}."
        if report.expected
        else "There is nothing to tidy."
    )


def _result(report: TidyReport, verbose: bool) -> Iterator[str]:
    outcome = report.outcome
    yield from _steps(report.changes, verbose)
    yield from _remarks(report, verbose)
    if not report.expected and not report.changes:
        yield "There is nothing to tidy."
        return
    verdict = (
        f"Freed {size_text(outcome.freed)}."
        if outcome.freed >= 0
        else f"The backups took {size_text(-outcome.freed)}."
    )
    yield terminal.styled("Interrupted. " * outcome.interrupted + verdict, bold=True)
    if any(change.action in ("archive", "compress", "backup") for change in report.changes):
        rows = [
            ("Find a conversation:", "sessionctl search TEXT"),
            ("Carry on with one:", "sessionctl resume SESSION"),
            ("Put one back:", "sessionctl restore SESSION"),
        ]
        yield from terminal.table(rows, "<<")
