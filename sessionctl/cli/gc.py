import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any

import typer

from sessionctl import stores
from sessionctl.actions import gc as run
from sessionctl.cli import options, terminal
from sessionctl.model import Hold, Outcome
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.model.units import counted, size_text
from sessionctl.state import pins
from sessionctl.state import runs as memory
from sessionctl.state import settings as config
from sessionctl.state.lock import exclusive_run


def gc(
    dry_run: options.DryRun = False,
    older_than: options.OlderThan = None,
    max_tokens: options.MaxTokens = None,
    logs: options.Logs = False,
    max_size: options.MaxSize = None,
    vacuum: options.Vacuum = False,
    store: options.Stores = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show each item.")] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print nothing unless something failed.")
    ] = False,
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
    with _remembering_refusals() if quiet and not dry_run else nullcontext():
        policy = config.load(older_than, max_tokens).policy(logs, max_size, vacuum)
        chosen = [stores.open_store(name) for name in stores.select(store, stores.DEFAULT)]
        with (
            nullcontext() if dry_run else exclusive_run(),
            terminal.progress(wanted=not quiet) as bar,
        ):
            pinned, size_before = pins.load(), 0
            prepared = [run.prepare(each, policy, pinned, bar) for each in chosen]
            if policy.max_size is not None:
                prepared, size_before = run.fit(prepared, policy.max_size, bar)
            expected = run.expected(prepared)
            outcome = expected if dry_run else run.collect(prepared, policy, bar)
    holds = [hold for each in prepared for hold in each.plan.holds]
    size_after = None if policy.max_size is None else size_before - _total(outcome)
    if as_json:
        report = _document(outcome, holds, dry_run, _total(expected))
        if size_after is not None and policy.max_size is not None:
            met = size_after <= policy.max_size
            report["maxSize"] = {"bytes": policy.max_size, "bytesAfter": size_after, "met": met}
        terminal.emit_json(report)
    elif not quiet:
        terminal.say(
            *_render(outcome, holds, dry_run, verbose), *_size_verdict(size_after, policy.max_size)
        )
    for message in (*outcome.failed, *filter(None, [outcome.warning])):
        terminal.error(terminal.printable(str(message)))
    raise typer.Exit(130 if outcome.interrupted else 1 if outcome.failed else 0)


@contextmanager
def _remembering_refusals() -> Iterator[None]:
    """Nobody watches a quiet run, so doctor has to be able to tell that it keeps failing."""
    try:
        yield
    except (SessionctlError, OSError) as error:
        memory.record(memory.Run(time.time(), "failed", explain(error)))
        raise


def _total(outcome: Outcome) -> int:
    return sum(item.bytes for item in outcome.items)


def _document(
    outcome: Outcome, holds: Sequence[Hold], dry_run: bool, planned: int
) -> dict[str, Any]:
    return {
        "dryRun": dry_run,
        "bytesReclaimable": planned,
        "bytesFreed": 0 if dry_run else _total(outcome),
        "bytesFreedInDatabase": outcome.freed_inside,
        "interrupted": outcome.interrupted,
        "items": outcome.items,
        "kept": [kept.as_json() for kept in outcome.kept],
        "holds": [{"code": h.code, "message": h.message, "fix": h.fix} for h in holds],
        "failed": [failure.as_json() for failure in outcome.failed],
    }


def _removals(outcome: Outcome, verbose: bool) -> list[str]:
    from sessionctl.actions.doctor.usage import tally

    if verbose:
        lines = [
            (size_text(i.bytes), i.kind, i.reason, i.session or "-", terminal.short_path(i.path))
            for i in outcome.items
        ]
        return terminal.table(lines, "><<<<", "  ", cut=False)
    kinds = tally(((item.kind, item.bytes) for item in outcome.items), "kind", "items")
    rows = [(size_text(k["bytes"]), f"{k['items']:,}", k["kind"], "") for k in kinds]
    return terminal.table(rows, ">><<", "  ")


def _keeps(outcome: Outcome, verbose: bool) -> list[str]:
    from sessionctl.actions.doctor.usage import by_reason

    if verbose:
        rows = [
            (size_text(k.session.size), k.why.code, k.session.id, k.why.detail)
            for k in outcome.kept
        ]
        return terminal.table(rows, "><<<", "  ", cut=False)
    example = {kept.why.code: kept.why.detail for kept in outcome.kept}
    example["unreadable"] = "damaged or undecryptable; -v names the files"
    rows = [
        (size_text(r["bytes"]), f"{r['sessions']:,}", r["reason"], example[r["reason"]])
        for r in by_reason(outcome.kept)
    ]
    return terminal.table(rows, ">><<", "  ")


def _render(outcome: Outcome, holds: Sequence[Hold], dry_run: bool, verbose: bool) -> Iterator[str]:
    from sessionctl.actions.doctor.checks import describe_hold

    if outcome.items:
        yield terminal.styled("Would remove" if dry_run else "Removed", bold=True)
        yield from _removals(outcome, verbose)
    if outcome.kept:
        yield terminal.styled(
            f"{'Would keep' if dry_run else 'Kept'} {counted(len(outcome.kept), 'session')}",
            bold=True,
        )
        yield from _keeps(outcome, verbose)
    for hold in holds:
        yield terminal.paragraph(f"Note: {describe_hold(hold, outcome.kept)}. {hold.fix}")
    if outcome.freed_inside:
        verb = "would be" if dry_run else "was"
        yield terminal.paragraph(
            f"{size_text(outcome.freed_inside)} {verb} freed inside the database. The total below "
            "counts only what the file shrinks by; --vacuum returns all of it to the disk."
        )
    size = size_text(_total(outcome))
    if dry_run:
        yield terminal.styled(f"Would free {size}. Nothing was changed.", bold=True)
    else:
        yield terminal.styled(f"{'Interrupted. ' * outcome.interrupted}Freed {size}.", bold=True)


def _size_verdict(size_after: int | None, limit: int | None) -> Iterator[str]:
    if size_after is not None and limit is not None and size_after > limit:
        yield terminal.paragraph(
            f"The target of {size_text(limit)} cannot be met: {size_text(size_after)} remains, and "
            "none of it is safe to evict. sessionctl archive can pack sessions away."
        )
