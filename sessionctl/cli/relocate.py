import os
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from sessionctl.actions import relocate as moving
from sessionctl.actions.relocate import Relocation
from sessionctl.cli import changes, options, terminal
from sessionctl.model.units import counted, size_text
from sessionctl.system.files import is_within
from sessionctl.system.shell import quote, set_variable


def relocate(
    destination: Annotated[str, typer.Argument(metavar="DEST", help="A folder on the new volume.")],
    remove_old: Annotated[
        bool,
        typer.Option(
            "--remove-old", help="Verify again, switch to the copy, remove the originals."
        ),
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Move billion-context's folders to another volume.

    With the proxy stopped, run it once to copy and verify. Run it again with --remove-old, which
    leaves a link at each old folder. No other program is affected.

    \b
    Examples:
      sessionctl relocate /mnt/data/bili
      sessionctl relocate /mnt/data/bili --remove-old
    """
    if not destination.strip():
        raise typer.BadParameter("it is empty", param_hint="DEST")
    destination = os.path.abspath(os.path.expanduser(destination))
    with terminal.progress() as progress:
        result = moving.relocate(
            destination, remove_old=remove_old, dry_run=dry_run, progress=progress
        )
    if as_json:
        terminal.emit_json(_report(result, dry_run, remove_old))
    else:
        rest = _removal_lines(result) if remove_old else _copy_lines(result, destination, dry_run)
        terminal.say(*_root_lines(result), *rest)
    changes.exit_with(result.failed, bool(result.outcome and result.outcome.interrupted))


def _report(result: Relocation, dry_run: bool, removing: bool) -> dict[str, Any]:
    report = {
        "dryRun": dry_run,
        "roots": result.roots,
        "stays": result.stays,
        "files": result.files,
        "bytes": result.bytes,
        "superseded": result.superseded,
        "failed": [failure.as_json() for failure in result.failed],
    }
    if not removing:
        return report | {"environment": result.environment}
    outcome = result.outcome
    return report | {
        "links": result.links,
        "withoutOriginal": result.without_original,
        "bytesFreed": outcome.freed if outcome else 0,
        "diskBytesFreed": outcome.disk_freed if outcome else 0,
        "interrupted": bool(outcome and outcome.interrupted),
    }


def _amount(result: Relocation) -> str:
    return f"{counted(result.files, 'file')} ({size_text(result.bytes)})"


def _root_lines(result: Relocation) -> list[str]:
    present = [move for move in result.roots if os.path.isdir(move.source)]
    outermost = [
        move
        for move in present
        if not any(is_within(os.path.dirname(move.target), other.target) for other in present)
    ]
    rows = [(terminal.short_path(move.source), "->", move.target) for move in outermost]
    rows += [(terminal.short_path(stay.path), "stays:", stay.reason) for stay in result.stays]
    return terminal.table(rows, "<<<", cut=False) if rows else []


def _removal_lines(result: Relocation) -> Iterator[str]:
    if not result.outcome:
        yield f"Would switch to the copy, and remove {_amount(result)}. Nothing was changed."
        return
    yield f"Verified {_amount(result)} against the copies. Freed {size_text(result.outcome.freed)}."
    if result.outcome.interrupted or result.failed:
        yield "The move is not finished. The same command goes on with it."
    elif result.links:
        yield f"Left {counted(len(result.links), 'link')}, so the proxy needs no new setting."
    if result.superseded:
        yield terminal.printable(f"Earlier copies of files that changed are in {result.superseded}")
    if extra := result.without_original:
        yield terminal.paragraph(
            f"Kept {counted(len(extra), 'file')} that only the new place has, such as {extra[0]}"
        )


def _copy_lines(result: Relocation, destination: str, dry_run: bool) -> Iterator[str]:
    if result.failed:
        yield "The copy is incomplete. Nothing was overwritten or removed."
        yield f"Where two files differ: {moving.KEEP_BOTH}"
        return
    yield f"{'Would copy' if dry_run else 'Copied and verified'} {_amount(result)}."
    if result.superseded and not dry_run:
        yield terminal.printable(f"Earlier copies of files that changed are in {result.superseded}")
    yield ""
    if result.environment:
        yield "No link can be made here. Set the proxy's own variables, now and for future logins:"
        yield ""
        yield from (terminal.printable(set_variable(*pair)) for pair in result.environment.items())
        yield ""
        yield "Run `sessionctl schedule install` again if you use it. The originals stay until:"
    else:
        yield "The proxy goes on using the originals until this puts links in their place:"
    yield terminal.printable(f"  sessionctl relocate {quote(destination)} --remove-old")
