import re
from typing import Annotated, Literal

import typer

from sessionctl import stores
from sessionctl.cli import options, terminal
from sessionctl.model.errors import SettingsError
from sessionctl.model.units import iso
from sessionctl.schedule import crontab, job
from sessionctl.state import runs as memory
from sessionctl.state import settings as config


def schedule(
    action: Annotated[
        Literal["install", "status", "remove"], typer.Argument(metavar="[install|status|remove]")
    ] = "status",
    at: Annotated[str, typer.Option(metavar="HH:MM", help="The time of day.")] = "03:17",
    just_print: Annotated[
        bool, typer.Option("--print", help="Print the job instead of installing it.")
    ] = False,
    form: Annotated[
        Literal["cron", "systemd", "launchd", "windows"] | None,
        typer.Option("--format", help="Print it for this scheduler. The default is cron."),
    ] = None,
    older_than: options.OlderThan = None,
    max_tokens: options.MaxTokens = None,
    logs: options.Logs = False,
    max_size: options.MaxSize = None,
    vacuum: options.Vacuum = False,
    store: options.Stores = None,
    as_json: options.Json = False,
) -> None:
    """Install, inspect or remove the daily gc job.

    The job is one marked crontab line. It carries the options given here and the root and
    policy variables now in force, but never the encryption key.

    \b
    Examples:
      sessionctl schedule install --logs --older-than 14d
      sessionctl schedule --print --format systemd
    """
    if action == "install" or just_print or form:
        if action == "remove":
            raise SettingsError("--print and --format go with install, not with remove")
        # A job with a bad setting would fail every night, so fail now instead.
        config.load(older_than, max_tokens).policy(logs, max_size, vacuum)
        chosen = [stores.open_store(name) for name in stores.select(store, stores.DEFAULT)]
        values = {"--older-than": older_than, "--max-tokens": max_tokens, "--max-size": max_size}
        flags = [f"{flag}={value}" for flag, value in values.items() if value is not None]
        flags += [flag for flag, given in (("--logs", logs), ("--vacuum", vacuum)) if given]
        flags += [f"--store={name}" for name in store or ()]
        daily = job.daily(flags, (name for each in chosen for name in each.variables), *_clock(at))
        if just_print or form:
            terminal.say(terminal.printable_lines(job.FORMATS[form or "cron"](daily)))
            return
        changed = crontab.put(job.crontab_line(daily))
        terminal.note("Installed." if changed else "It was already installed.")
    elif action == "remove":
        terminal.note("Removed." if crontab.put(None) else "It was not installed.")
    _status(as_json)


def _clock(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", text)
    if not match:
        raise SettingsError(f"--at: {text!r} is not a time such as 03:17")
    return int(match[1]), int(match[2])


def _status(as_json: bool) -> None:
    line, history = crontab.installed(), memory.history()
    runs = [{"time": iso(r.time), "status": r.status, "detail": r.detail} for r in history.runs]
    if as_json:
        success = history.last_success and iso(history.last_success)
        terminal.emit_json(
            {"installed": bool(line), "line": line, "lastSuccessfulRun": success, "runs": runs}
        )
        return
    terminal.say(
        terminal.printable(line or "No job is installed. To add one: sessionctl schedule install")
    )
    if runs:
        terminal.say(
            "Latest runs of gc:",
            *terminal.table([list(r.values()) for r in runs[-3:]], "<<<", "  "),
        )
