from sessionctl.actions import compress as action
from sessionctl.cli import changes, options, terminal
from sessionctl.engine.select import Selection
from sessionctl.engine.workspace import Workspace
from sessionctl.model.units import counted, size_text


@options.selecting(names=True)
def compress(
    selection: Selection,
    store: options.Stores = None,
    yes: options.Yes = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Shrink idle sessions in place, where their agent still reads them.

    That is Codex. With no SESSION and no rule, it takes those idle for 3 days, as tidy does.
    restore undoes it.

    \b
    Example:
      sessionctl compress --older-than 1d
    """
    named = bool(selection.names)
    confirm = changes.asking("compress", not named and not yes)
    with terminal.progress() as progress:
        report = action.compress(
            Workspace(store), selection, dry_run=dry_run, confirm=confirm, progress=progress
        )
    outcome = report.outcome
    sessions = report.planned if dry_run else [done.removal.sessions[0] for done in outcome.done]
    if as_json:
        document = {
            "dryRun": dry_run,
            "bytesFreed": outcome.freed,
            "diskBytesFreed": outcome.disk_freed,
            "items": [{"store": s.store, "session": s.id, "bytes": s.size} for s in sessions],
        }
        terminal.emit_json(document | changes.outcome_json(outcome))
    elif sessions and not dry_run:
        count, freed = counted(len(sessions), "session"), size_text(outcome.freed)
        terminal.say(terminal.styled(f"Compressed {count}, and freed {freed}.", bold=True))
    elif sessions or not changes.fell_short(outcome):
        terminal.say(*changes.plan_lines("compress", sessions))
    changes.end(outcome, "compressed", named, as_json)
