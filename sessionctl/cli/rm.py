from collections.abc import Iterator
from math import inf
from typing import Annotated

import typer

from sessionctl.actions import rm as action
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import counted, duration_text, size_text
from sessionctl.system.shell import operand


@options.selecting(names=True)
def rm(
    selection: Selection,
    purge: Annotated[
        bool, typer.Option("--purge", help="Erase every copy of ours too. There is no undo.")
    ] = False,
    now: Annotated[
        bool, typer.Option("--now", help="Also if active in the last hour. Quit its agent first.")
    ] = False,
    store: options.Stores = None,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Remove sessions, with undo for 30 days.

    What is pinned, live or needed by another session is refused. A rule or --purge asks first.

    \b
    Examples:
      sessionctl rm --empty --older-than 7d
      sessionctl rm 5496f578 --purge
    """
    named, verb = bool(selection.names), "erase" if purge else "remove"
    remarks = ["Its archives and backups go too. This cannot be undone."] * purge
    confirm = changes.asking(verb, not yes and (purge or not named), *remarks)
    with terminal.progress() as progress:
        report = action.rm(
            Workspace(store),
            selection,
            purge=purge,
            recent_too=now,
            dry_run=dry_run,
            confirm=confirm,
            progress=progress,
        )
    if as_json:
        document = {
            "dryRun": dry_run,
            "purge": purge,
            "bytesFreed": report.outcome.freed,
            "diskBytesFreed": report.outcome.disk_freed,
            "removed": [{"store": s.store, "session": s.id} for s in report.removed],
            "survives": report.survives,
        }
        terminal.emit_json(document | changes.outcome_json(report.outcome))
    elif report.removed or not changes.fell_short(report.outcome):
        done = bool(report.removed) and not dry_run
        lines = _result(report, purge) if done else changes.plan_lines(verb, report.removed)
        terminal.say(*lines, *_survivors(report))
    recent = "To remove a recent session, quit its agent and add --now."
    changes.end(report.outcome, "removed", named, as_json, recent=recent)


def _result(report: action.RmReport, purge: bool) -> Iterator[str]:
    sessions, freed = (
        counted(len(report.removed), "session"),
        size_text(max(report.outcome.freed, 0)),
    )
    yield terminal.styled(
        f"{'Erased' if purge else 'Removed'} {sessions}, and freed {freed}.", bold=True
    )
    if purge:
        yield "If it held a secret, revoke that too: the model's provider has seen it."
    else:
        time = f" within {duration_text(report.keep_removed)}" if report.keep_removed < inf else ""
        if len(report.removed) == 1:
            yield terminal.printable(
                f"To undo{time}: sessionctl restore {operand(report.removed[0].id)}"
            )
        else:
            yield f"To undo{time}: sessionctl list --removed, then sessionctl restore SESSION"


def _survivors(report: action.RmReport) -> Iterator[str]:
    if report.survives:
        yield "The text may survive in:"
    for trace in report.survives:
        yield terminal.printable(f"  {terminal.short_path(trace.path)}")
        yield terminal.paragraph(trace.what, "    ")
