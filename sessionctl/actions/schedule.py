"""The daily job: what it runs, and keeping exactly one of it among the machine's schedulers."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from sessionctl import stores
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Problem
from sessionctl.model.errors import SessionctlError, SettingsError
from sessionctl.schedule import crontab, launchd, systemd, task_scheduler
from sessionctl.schedule.job import Job, carried, daily
from sessionctl.schedule.scheduler import Installed, Scheduler
from sessionctl.state import runs, settings
from sessionctl.system import native

SCHEDULERS: Mapping[str, Scheduler] = {
    "cron": crontab,
    "systemd": systemd,
    "launchd": launchd,
    "windows": task_scheduler,
}
# These place our own files and set the policy, whichever stores the job works on.
_OWN_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")
_POLICY_VARIABLES = (settings.AGE_VARIABLE, settings.TOKENS_VARIABLE)


class GcOptions(Struct, frozen=True):
    """Each field is the flag of that name, as it was typed."""

    older_than: str | None = None
    max_tokens: str | None = None
    max_size: str | None = None
    logs: bool = False
    vacuum: bool = False


class TidyOptions(Struct, frozen=True):
    archive_after: str | None = None
    compress_after: str | None = None
    keep_removed: str | None = None
    backup: str | None = None


class Planned(Struct, frozen=True):
    job: Job
    broken: Sequence[Problem]  # stores that it will pass over until they are repaired


class Installation(Struct, frozen=True):
    scheduler: str
    changed: bool
    replaced: Sequence[str]  # other schedulers that had the job


class Status(Struct, frozen=True):
    jobs: Sequence[Installed]
    history: runs.History
    warnings: Sequence[str]


def flags(options: GcOptions | TidyOptions) -> list[str]:
    named = {f"--{name.replace('_', '-')}": value for name, value in asdict(options).items()}
    given = {flag: value for flag, value in named.items() if value not in (None, False)}
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]


def _clock(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", text)
    if not match:
        raise SettingsError(f"--at: {text!r} is not a time such as 03:17")
    return int(match[1]), int(match[2])


def plan(options: GcOptions | TidyOptions, asked: Sequence[str] = (), at: str = "03:17") -> Planned:
    """A job that could only fail is refused now, instead of every night."""
    if isinstance(options, TidyOptions):
        verb, workspace = ["tidy", "--yes"], Workspace(asked)
        workspace.policy()
        for name in workspace.names:
            workspace.settings.tidy(name, settings.TidyRules(), asdict(options))
    else:
        verb, workspace = ["gc"], Workspace(asked, stores.DEFAULT)
        workspace.policy(**asdict(options))
    arguments = [*verb, "--quiet", *flags(options), *(f"--store={name}" for name in asked)]
    theirs = [variable for name in workspace.names for variable in stores.variables(name)]
    job = daily(arguments, (*_OWN_VARIABLES, *theirs, *_POLICY_VARIABLES), *_clock(at))
    return Planned(job, workspace.failed)


def _carrier(name: str, job: Job) -> Scheduler:
    for text in (*job.command, *job.assignments) if name != "cron" else ():
        if re.search(r"[\ud800-\udfff]", text):
            raise SettingsError(f"{text!r} is not valid UTF-8, which only cron can carry")
    return SCHEDULERS[name]


def render(job: Job, scheduler: str | None = None) -> str:
    """By default for the scheduler that this kind of system always has."""
    return _carrier(scheduler or native.SCHEDULERS[-1], job).render(job)


def installed() -> list[Installed]:
    """Raises SessionctlError if a scheduler cannot be asked."""
    return [found for name in native.SCHEDULERS if (found := SCHEDULERS[name].installed())]


def install(job: Job) -> Installation:
    """The old job goes only once the new one is in."""
    name = next((name for name in native.SCHEDULERS if SCHEDULERS[name].is_available()), None)
    if name is None:
        raise SessionctlError(
            f"no scheduler answers (tried {', '.join(native.SCHEDULERS)}); "
            "--print and --format show the job, for installing it by hand"
        )
    others = [found.scheduler for found in installed() if found.scheduler != name]
    changed = _carrier(name, job).install(job)
    for other in others:
        try:
            SCHEDULERS[other].remove()
        except (SessionctlError, OSError):
            if changed:
                SCHEDULERS[name].remove()  # rather the old job than both
            raise
    return Installation(name, changed or bool(others), others)


def remove() -> list[str]:
    """Returns the schedulers that had the job."""
    names = [found.scheduler for found in installed()]
    for name in names:
        SCHEDULERS[name].remove()
    return names


def stranded(store: str, variables: Iterable[str]) -> Installed | None:
    """A job that works on this store, but would not give these variables the values they have."""
    now = carried(variables)
    for job in installed():
        named = {word.partition("=")[2] for word in job.words if word.startswith("--store=")}
        on_store = job.words and (not named or named & {store, "all"})
        if on_store and not now.items() <= job.environment.items():
            return job
    return None


def _troubles(jobs: Sequence[Installed]) -> list[str]:
    found = [f"{job.scheduler} has the job switched off" for job in jobs if not job.enabled]
    if jobs[1:]:
        found.append(f"{' and '.join(job.scheduler for job in jobs)} both have the job")
    for job in jobs:
        program = next(filter(os.path.isabs, job.words), None)
        if program and not os.path.exists(program):
            found.append(f"The job starts {program}, which is not there")
    return [f"{trouble}. Install it again: sessionctl schedule install" for trouble in found]


def status() -> Status:
    jobs = installed()
    return Status(jobs, runs.history(), _troubles(jobs))
