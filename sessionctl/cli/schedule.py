from typing import Annotated, Literal

import typer

from sessionctl.actions import schedule as scheduling
from sessionctl.actions.schedule import GcOptions, Installation, Status, TidyOptions
from sessionctl.cli import options, terminal
from sessionctl.model.errors import SettingsError
from sessionctl.model.units import iso

_TidyAge = Annotated[
    str | None, typer.Option(metavar="DURATION|never", help="With --tidy: as tidy takes it.")
]
_NAMES = {
    "cron": "a crontab line",
    "systemd": "a systemd user timer",
    "launchd": "a launch agent",
    "windows": "a scheduled task",
}
_CAVEATS = {
    "cron": "cron makes up no missed run, so choose a time when this machine is awake (--at).",
    "systemd": "To have it run while you are logged out, too: loginctl enable-linger",
}


def schedule(
    action: Annotated[
        Literal["install", "status", "remove"], typer.Argument(metavar="[install|status|remove]")
    ] = "status",
    tidy: Annotated[
        bool, typer.Option("--tidy", help="Run tidy on every store, in place of gc.")
    ] = False,
    at: Annotated[str, typer.Option(metavar="HH:MM", help="The time of day.")] = "03:17",
    just_print: Annotated[
        bool, typer.Option("--print", help="Print the job instead of installing it.")
    ] = False,
    form: Annotated[
        Literal["cron", "systemd", "launchd", "windows"] | None,
        typer.Option("--format", help="Print it for this scheduler, not for cron or Windows."),
    ] = None,
    store: options.Stores = None,
    archive_after: _TidyAge = None,
    compress_after: _TidyAge = None,
    keep_removed: _TidyAge = None,
    backup: Annotated[
        Literal["at-risk", "all", "none"] | None,
        typer.Option(help="With --tidy: which sessions to back up."),
    ] = None,
    older_than: options.OlderThan = None,
    max_tokens: options.MaxTokens = None,
    logs: options.Logs = False,
    max_size: options.MaxSize = None,
    vacuum: options.Vacuum = False,
    as_json: options.Json = False,
) -> None:
    """Install, inspect or remove the daily gc or tidy job.

    It uses this machine's own scheduler: Task Scheduler, launchd, a systemd user timer or cron.
    The job carries the options given here and the root and policy variables now in force, but
    never the encryption key.

    \b
    Examples:
      sessionctl schedule install --tidy
      sessionctl schedule install --logs --older-than 14d
      sessionctl schedule --print --format systemd
    """
    printing = just_print or form is not None
    if printing and action == "remove":
        raise SettingsError("--print and --format go with install, not with remove")
    for_gc = GcOptions(older_than, max_tokens, max_size, logs, vacuum)
    for_tidy = TidyOptions(archive_after, compress_after, keep_removed, backup)
    if stray := scheduling.flags(for_gc if tidy else for_tidy):
        rule = "is gc's; for tidy, set it under [gc] in config.toml" if tidy else "needs --tidy"
        raise SettingsError(f"{stray[0].partition('=')[0]} {rule}")
    if printing or action == "install":
        planned = scheduling.plan(for_tidy if tidy else for_gc, store or (), at)
        for broken in planned.broken:
            terminal.note(f"For now the job will pass over {broken.path}: {broken.error}")
        if printing:
            terminal.say(terminal.printable_lines(scheduling.render(planned.job, form)))
            return
        _tell(scheduling.install(planned.job))
    elif action == "remove":
        terminal.note("Removed." if scheduling.remove() else "It was not installed.")
    _show(scheduling.status(), as_json)


def _tell(done: Installation) -> None:
    if not done.changed:
        terminal.note("It was already installed.")
        return
    replaced = "".join(f", in place of {_NAMES[name]}" for name in done.replaced)
    terminal.note(f"Installed as {_NAMES[done.scheduler]}{replaced}.")
    if caveat := _CAVEATS.get(done.scheduler):
        terminal.note(caveat)


def _show(status: Status, as_json: bool) -> None:
    job, history = next(iter(status.jobs), None), status.history
    runs = [{"time": iso(r.time), "status": r.status, "detail": r.detail} for r in history.runs]
    if as_json:
        terminal.emit_json(
            {
                "installed": job is not None,
                "scheduler": job and job.scheduler,
                "line": job and job.line,
                "files": job.files if job else [],
                "log": job and job.log,
                "warnings": status.warnings,
                "lastSuccessfulRun": history.last_success and iso(history.last_success),
                "runs": runs,
            }
        )
        return
    if not job:
        terminal.say("No job is installed. To add one: sessionctl schedule install --tidy")
    for job in status.jobs:
        places = [(job.scheduler, path) for path in job.files]
        places += [("failures", job.log)] if job.log else []
        terminal.say(terminal.printable(job.line), *terminal.table(places, "<<", "  ", cut=False))
    if runs:
        latest = [list(run.values()) for run in runs[-3:]]
        terminal.say("Latest runs:", *terminal.table(latest, "<<<", "  "))
    for warning in status.warnings:
        terminal.note(warning)
