"""The command line. Only the command that was asked for is imported, which keeps start-up short."""

import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sessionctl import __version__
from sessionctl.cli import terminal
from sessionctl.model.errors import SessionctlError, explain
from sessionctl.system import native, stdio

#: As --help shows them. Each is the function of its name, in the module of its name.
GROUPS = {
    "Look": ("doctor", "list", "show", "search", "export"),
    "Free space": ("tidy", "gc", "compress", "archive", "rm"),
    "Get back": ("restore", "resume"),
    "Set up": ("pin", "unpin", "schedule", "relocate"),
    "Other": ("stream", "demo"),
}
COMMANDS = [name for names in GROUPS.values() for name in names]
_EXCEPTIONS = {"list": ("list", "list_sessions"), "unpin": ("pin", "unpin")}
INTERRUPTED = 130


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for group, names in GROUPS.items():
            summaries = (self.commands[name].get_short_help_str(200) for name in names)
            with formatter.section(group):
                formatter.write_dl(
                    list(zip((n.ljust(width) for n in names), summaries, strict=True))
                )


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
    """Free the disk space that AI coding agents' sessions take, and lose none of them.

    Only what can be rebuilt is removed. The rest is packed, and can still be searched, read
    and resumed. sessionctl COMMAND --help has examples of each command.

    \b
    Examples:
      sessionctl doctor
      sessionctl tidy
      sessionctl search "connection reset"
    """


def build(arguments: Sequence[str]) -> typer.Typer:
    first = arguments[0] if arguments else ""
    direct = first in (*COMMANDS, "--version")
    app = typer.Typer(
        cls=_Grouped,
        callback=_top,
        no_args_is_help=True,
        add_completion=not direct,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        if name == first or not direct:
            module, function = _EXCEPTIONS.get(name, (name, name))
            app.command(name)(getattr(import_module(f"sessionctl.cli.{module}"), function))
    return app


def _fail(arguments: Sequence[str], code: str, message: str) -> None:
    if "--json" in takewhile("--".__ne__, arguments):
        terminal.emit_json({"error": {"code": code, "message": message}})


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        native.become_home_owner()
        return int(build(arguments)(list(arguments), "sessionctl", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except (SessionctlError, OSError, MemoryError, RecursionError) as error:
        if stdio.is_closed_pipe(error):
            raise
        terminal.error(explain(error))
        _fail(arguments, getattr(error, "code", "failed"), explain(error))
        return getattr(error, "exit_status", 1)
    except typer.TyperException as error:  # the parser's
        usage: Any = error
        usage.show()
        _fail(arguments, "usage", usage.format_message())
        return int(usage.exit_code)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        try:
            return _dispatch(arguments)
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except OSError as error:
        if not stdio.is_closed_pipe(error):
            terminal.error(explain(error))
        stdio.abandon_output()  # or Python would complain again when it flushes at exit
        return 1


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temp files are cleared
    stdio.prepare()
    return run(sys.argv[1:])
