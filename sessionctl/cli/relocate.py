import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from sessionctl.actions import relocate as moving
from sessionctl.cli import options, terminal
from sessionctl.engine.unlink import Unlinker
from sessionctl.model import Outcome, Problem, Progress
from sessionctl.model.units import counted, size_text
from sessionctl.state.audit import audit_log
from sessionctl.state.lock import exclusive_run
from sessionctl.stores.bili import relocation
from sessionctl.system.shell import quote, set_variable
from sessionctl.system.signals import deferred_stop

_Report = dict[str, Any]


def relocate(
    destination: Annotated[str, typer.Argument(metavar="DEST", help="A folder on the new volume.")],
    remove_old: Annotated[
        bool, typer.Option("--remove-old", help="Verify again, then remove the originals.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Move billion-context's folders to another volume.

    First run it to copy and verify, with the proxy stopped. Then set the variables that it
    prints, and run it again with --remove-old.

    \b
    Examples:
      sessionctl relocate /mnt/data/bili
      sessionctl relocate /mnt/data/bili --remove-old
    """
    destination = os.path.abspath(os.path.expanduser(destination))
    with nullcontext() if dry_run else exclusive_run(), terminal.progress() as progress:
        report = (_remove_old if remove_old else _copy)(destination, dry_run, progress)
    if as_json:
        terminal.emit_json(report)
    else:
        terminal.say(*(_removal_lines(report) if remove_old else _copy_lines(report, destination)))
    for failure in report["failed"]:
        terminal.error(terminal.printable(f"{failure['path']}: {failure['error']}"))
    raise typer.Exit(130 if report.get("interrupted") else 1 if report["failed"] else 0)


def _report(
    moves: Sequence[moving.Move],
    contents: moving.Contents,
    dry_run: bool,
    failed: Sequence[Problem],
) -> _Report:
    return {
        "dryRun": dry_run,
        "roots": [asdict(move) for move in moves],
        "files": len(contents.files),
        "bytes": sum(file.size for file, _ in contents.files),
        "failed": [failure.as_json() for failure in failed],
    }


def _copy(destination: str, dry_run: bool, progress: Progress) -> _Report:
    moves = moving.plan(destination)
    contents = moving.contents_of(moves)
    moving.check(destination, contents)
    failed = [] if dry_run else moving.copy(destination, moves, contents, progress)
    return _report(moves, contents, dry_run, failed) | {
        "environment": relocation.variables(destination)
    }


def _remove_old(destination: str, dry_run: bool, progress: Progress) -> _Report:
    moves = moving.recorded(destination)
    contents = moving.contents_of(moves)
    moving.verify(moves, contents, progress)
    with deferred_stop() as stopped, audit_log() as audit:
        remover = Unlinker("billion-context", audit, outcome := Outcome())
        if not dry_run:
            moving.remove_old(contents, remover, outcome.failed, stopped)
    freed = sum(item.bytes for item in outcome.items)
    return _report(moves, contents, dry_run, outcome.failed) | {
        "bytesFreed": freed,
        "interrupted": stopped(),
    }


def _amount(report: _Report) -> str:
    return f"{counted(report['files'], 'file')} ({size_text(report['bytes'])})"


def _removal_lines(report: _Report) -> Iterator[str]:
    yield f"Verified {_amount(report)} against the copies."
    yield (
        "Nothing was changed." if report["dryRun"] else f"Freed {size_text(report['bytesFreed'])}."
    )


def _copy_lines(report: _Report, destination: str) -> Iterator[str]:
    present = [root for root in report["roots"] if os.path.isdir(root["source"])]
    rows = [(terminal.short_path(root["source"]), "->", root["target"]) for root in present]
    yield from terminal.table(rows, "<<<", cut=False)
    if report["failed"]:
        yield "The copy is incomplete, so do not switch yet. Nothing was overwritten or removed."
        return
    yield f"{'Would copy' if report['dryRun'] else 'Copied and verified'} {_amount(report)}."
    yield ""
    yield (
        "To switch, run these in PowerShell:"
        if os.name == "nt"
        else "To switch, run these and add them to your shell profile:"
    )
    yield ""
    yield from (terminal.printable(set_variable(*pair)) for pair in report["environment"].items())
    yield ""
    yield terminal.paragraph(
        "The XDG variables affect other programs too, which will look for their files in the new "
        "place. Run `sessionctl schedule install` again if you use it. The originals stay until:"
    )
    yield terminal.printable(f"  sessionctl relocate {quote(destination)} --remove-old")
