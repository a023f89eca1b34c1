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
    "collect": "old logs, and what can be rebuilt",
    "archive": "packed; restore brings them back",
    "compress": "still resumable where they lie",
    "backup": "copied; they stay in place",
    "expire": "put aside by rm; gone for good",
}
_WAYS_BACK = (
    ("Find a conversation:", "sessionctl search TEXT"),
    ("Carry on with one:", "sessionctl resume SESSION"),
    ("Put one back:", "sessionctl restore SESSION"),
)


def _age(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="DURATION|never", help=text)
    return option


def tidy(
    archive_after: Annotated[
        str | None, _age("Archive sessions idle this long. Default: 30d; billion-context 365d.")
    ] = None,
    compress_after: Annotated[
        str | None, _age("Compress sessions idle this long. Default: 3d.")
    ] = None,
    backup: Annotated[
        str | None,
        typer.Option(
            metavar="at-risk|all|none",
            help="What to back up. Default: at-risk, the sessions that their agent deletes.",
        ),
    ] = None,
    keep_removed: Annotated[
        str | None, _age("Keep what rm put aside this long. Default: 30d.")
    ] = None,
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
            changes.ask(_plan(report, verbose, workspace))

    with (
        runs.recording_refusals() if quiet and not dry_run else nullcontext(),
        terminal.progress(wanted=not quiet) as progress,
    ):
        workspace = Workspace(store)
        report = action.tidy(workspace, flags, dry_run=dry_run, confirm=confirm, progress=progress)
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
        terminal.say(*(_plan if dry_run else _result)(report, verbose, workspace))
    if report.warning:
        terminal.error(terminal.printable(report.warning))
    changes.exit_with(outcome.failed, outcome.interrupted)


def _amount(size: int) -> str:
    return size_text(size) if size >= 0 else f"uses {size_text(-size)}"


def _steps(found: Sequence[Change], verbose: bool, heading: str) -> Iterator[str]:
    if verbose:
        lines = [(c.action, _amount(c.bytes), c.store, c.session or "other files") for c in found]
        yield from terminal.table(lines, "<><<", cut=False)
    rows = []
    for step in action.ACTIONS:
        if own := [change for change in found if change.action == step]:
            count, size = sum(1 for c in own if c.session), sum(change.bytes for change in own)
            sessions = f"{count:,}" if count and step != "collect" else ""
            rows.append((step, _amount(size), sessions, _MEANINGS[step]))
    if rows:
        header, *rest = terminal.table([("STEP", heading, "SESSIONS", ""), *rows], "<>><")
        yield from (terminal.styled(header, dim=True), *rest)


def _remarks(report: TidyReport, verbose: bool) -> Iterator[str]:
    if report.outcome.kept:
        yield f"\nLeft as they are, {counted(len(report.outcome.kept), 'session')}:"
        yield from changes.kept_lines(report.outcome.kept, verbose)
    for hold in report.holds:
        yield from ("", *changes.hold_lines(hold.message, hold.fix))


def _plan(report: TidyReport, verbose: bool, workspace: Workspace) -> Iterator[str]:
    if not report.expected:
        yield from (changes.nothing_to("tidy"), *_remarks(report, verbose))
        return
    yield from _steps(report.expected, verbose, "ESTIMATE")
    yield from _remarks(report, verbose)
    packed = {change.store for change in report.expected if change.action == "archive"}
    notes = [*report.notes, *changes.afresh_notes(workspace.stores, packed)]
    yield from ("", *map(terminal.paragraph, notes))
    net = sum(change.bytes for change in report.expected)
    verdict = f"tidy would {'free' if net >= 0 else 'use'} about {size_text(abs(net))}."
    yield terminal.styled(verdict, bold=True)


def _result(report: TidyReport, verbose: bool, workspace: Workspace) -> Iterator[str]:
    if not report.expected and not report.changes:
        yield from _plan(report, verbose, workspace)
        return
    outcome = report.outcome
    yield from _steps(report.changes, verbose, "FREED")
    yield from _remarks(report, verbose)
    yield "\nInterrupted. Run it again to go on." if outcome.interrupted else ""
    verb = "Freed" if outcome.freed >= 0 else "Used"
    verdict = terminal.styled(f"{verb} {size_text(abs(outcome.freed))}.", bold=True)
    if not any(change.action in ("archive", "backup") for change in report.changes):
        yield verdict
        return
    folder = terminal.printable(terminal.short_path(workspace.settings.archive_to.value))
    yield f"{verdict} The archives are in {folder}"
    for purpose, command in _WAYS_BACK:
        yield f"  {purpose:22}{terminal.styled(command, 'green')}"
