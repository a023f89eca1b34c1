"""The entry point. Only the command that was asked for is imported, which keeps start-up short."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from sessionctl import __version__
from sessionctl.cli import terminal
from sessionctl.model.errors import SessionctlError, explain

#: Command -> "module:function", in the order that --help shows them.
COMMANDS = {
    "doctor": "doctor:doctor",
    "gc": "gc:gc",
    "list": "list:list_sessions",
    "show": "show:show",
    "export": "export:export",
    "pin": "pin:pin",
    "unpin": "pin:unpin",
    "archive": "archive:archive",
    "restore": "restore:restore",
    "relocate": "relocate:relocate",
    "schedule": "schedule:schedule",
    "stream": "stream:stream",
    "demo": "demo:demo",
}
INTERRUPTED = 130


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sessionctl {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Inspect, clean, export and archive the session storage of AI coding agents.

    gc removes only what can be rebuilt. archive takes anything else, and gives it back byte
    for byte.

    \b
    Examples:
      sessionctl demo
      sessionctl doctor
      sessionctl gc --dry-run
    """


def build(arguments: Sequence[str]) -> typer.Typer:
    first = arguments[0] if arguments else ""
    direct = first in (*COMMANDS, "--version")
    app = typer.Typer(
        callback=_top,
        no_args_is_help=True,
        add_completion=not direct,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, place in COMMANDS.items():
        if name == first or not direct:
            module, _, function = place.partition(":")
            app.command(name)(getattr(import_module(f"sessionctl.cli.{module}"), function))
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        try:
            build(arguments)(list(arguments), prog_name="sessionctl")
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (SessionctlError, OSError, MemoryError, RecursionError) as error:
        terminal.error(explain(error))
        return getattr(error, "exit_status", 1)
    return 0


def main() -> None:
    # A scan makes many objects and no cycles; looking for them every 700 would double its time.
    gc.set_threshold(500_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temp files are cleared
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
