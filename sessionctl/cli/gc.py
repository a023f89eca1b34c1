from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from sessionctl import stores
from sessionctl.actions import gc as action
from sessionctl.actions.doctor.checks import describe_hold
from sessionctl.actions.doctor.usage import tally
from sessionctl.actions.gc import GcReport
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Outcome
from sessionctl.model.units import counted, size_text
from sessionctl.state import runs


def gc(
    dry_run: options.DryRun = False,
    older_than: options.OlderThan = None,
    max_tokens: options.MaxTokens = None,
    logs: options.Logs = False,
    max_size: options.MaxSize = None,
    vacuum: options.Vacuum = False,
    store: options.Stores = None,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Remove what can be rebuilt, and say why the rest stays.

    Acts on billion-context alone unless --store is given, and never removes an agent's
    transcript. The maximum age is 7 days unless a setting says otherwise.

    \b
    Examples:
      sessionctl gc --dry-run -v
      sessionctl gc --older-than 30d --logs --store all
    """
    with (
        runs.recording_refusals() if quiet and not dry_run else nullcontext(),
        terminal.progress(wanted=not quiet) as progress,
    ):
        workspace = Workspace(store, stores.DEFAULT)
        policy = workspace.policy(older_than, max_tokens, logs, max_size, vacuum)
        report = action.gc(workspace, policy, dry_run=dry_run, progress=progress)
    if as_json:
        terminal.emit_json(_document(report, dry_run, policy.max_size))
    elif not quiet:
        terminal.say(
            *_render(report, dry_run, verbose), *_size_verdict(report.size_after, policy.max_size)
        )
        if not store and not report.outcome.items and not report.outcome.kept:
            terminal.note("That is of billion-context alone. For the agents too: sessionctl tidy")
    if report.warning:
        terminal.error(terminal.printable(report.warning))
    changes.exit_with(report.outcome.failed, report.outcome.interrupted)


def _document(report: GcReport, dry_run: bool, limit: int | None) -> dict[str, Any]:
    outcome, after = report.outcome, report.size_after
    document = {
        "dryRun": dry_run,
        "bytesReclaimable": report.reclaimable,
        "bytesFreed": 0 if dry_run else outcome.freed,
        "diskBytesFreed": 0 if dry_run else outcome.disk_freed,
        "bytesFreedInDatabase": outcome.freed_inside,
        "items": outcome.items,
        "holds": [{"code": h.code, "message": h.message, "fix": h.fix} for h in report.holds],
        "notes": report.notes,
        **changes.outcome_json(outcome),
    }
    if after is not None and limit is not None:
        document["maxSize"] = {"bytes": limit, "bytesAfter": after, "met": after <= limit}
    return document


def _removals(outcome: Outcome, verbose: bool) -> list[str]:
    if verbose:
        lines = [
            (size_text(i.bytes), i.kind, i.reason, i.session or "-", terminal.short_path(i.path))
            for i in outcome.items
        ]
        return terminal.table(lines, "><<<<", "  ", cut=False)
    kinds = tally(((item.kind, item.bytes) for item in outcome.items), "kind", "items")
    rows = [(size_text(k["bytes"]), f"{k['items']:,}", k["kind"]) for k in kinds]
    return terminal.table(rows, ">><", "  ")


def _render(report: GcReport, dry_run: bool, verbose: bool) -> Iterator[str]:
    outcome = report.outcome
    if outcome.items:
        yield terminal.styled("Would remove" if dry_run else "Removed", bold=True)
        yield from _removals(outcome, verbose)
    if outcome.kept:
        yield terminal.styled(
            f"{'Would keep' if dry_run else 'Kept'} {counted(len(outcome.kept), 'session')}",
            bold=True,
        )
        yield from changes.kept_lines(outcome.kept, verbose)
    yield from map(terminal.paragraph, report.notes)
    for hold in report.holds:
        yield from changes.hold_lines(describe_hold(hold, outcome.kept), hold.fix)
    if outcome.freed_inside:
        verb = "would be" if dry_run else "was"
        yield terminal.paragraph(
            f"{size_text(outcome.freed_inside)} {verb} freed inside the database. The total below "
            "counts only what its file shrinks by, which may take --vacuum."
        )
    size = size_text(outcome.removed)
    if dry_run:
        yield terminal.styled(f"Would free {size}. Nothing was changed.", bold=True)
    else:
        yield terminal.styled(f"{'Interrupted. ' * outcome.interrupted}Freed {size}.", bold=True)


def _size_verdict(size_after: int | None, limit: int | None) -> Iterator[str]:
    if size_after is not None and limit is not None and size_after > limit:
        yield terminal.advice(
            f"The target of {size_text(limit)} cannot be met: {size_text(size_after)} remains, and "
            "none of it is safe to evict. To pack idle sessions away: "
            "sessionctl tidy --archive-after 30d"
        )
