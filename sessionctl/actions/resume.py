"""resume: put a session back if need be, and say how its agent is started on it."""

import os
from collections.abc import Sequence

from msgspec import Struct

from sessionctl.actions.restore import restore
from sessionctl.engine.select import Selection
from sessionctl.engine.sessions import Listed, needed_by, resolve
from sessionctl.engine.workspace import Workspace
from sessionctl.model import Progress, no_progress
from sessionctl.model.errors import NotFoundError, SessionctlError
from sessionctl.stores.optional import Command, ResumableStore
from sessionctl.system import native, shell


class Resumption(Struct, frozen=True):
    listed: Listed
    command: Command
    archived: Sequence[Listed]  # the session, or those that it needs, to be restored first

    @property
    def folder(self) -> str:
        return self.listed.session.project or os.getcwd()


def command_line(verb: str, name: str, source: str | None) -> str:
    """One of our own commands on one session, for pasting."""
    options = f" --from {shell.quote(source)}" if source else ""
    return f"sessionctl {verb}{options} {shell.operand(name)}"


def plan(workspace: Workspace, name: str, progress: Progress = no_progress) -> Resumption:
    listed = workspace.listed(workspace.scan(None, progress), removed=None)
    try:  # the proxy's session may bear the id of the agent's
        chosen = resolve(name, [e for e in listed if hasattr(e.store, "resume_command")])
    except NotFoundError:
        chosen = resolve(name, listed)
    store, session = chosen.store, chosen.session
    if session.orphan:
        raise NotFoundError(f"session {session.id} is gone; only leftovers of it were archived")
    if not isinstance(store, ResumableStore):
        first = f"Run {command_line('restore', session.id, workspace.vault.source)}, then"
        raise SessionctlError(
            f"{store.title} has no command that resumes a session. "
            f"{first if session.archive else 'Just'} go on with it in the client that began it."
        )
    wanted = [chosen] if session.archive else needed_by(chosen, listed)
    archived = [each for each in wanted if each.session.archive]
    return Resumption(chosen, store.resume_command(session), archived)


def line(resumption: Resumption, source: str | None = None) -> str:
    """What does the same in a shell."""
    command, project = resumption.command, resumption.listed.session.project
    return shell.in_turn(
        *[command_line("restore", each.session.id, source) for each in resumption.archived],
        *([shell.change_folder(project)] if project else []),
        shell.run(command.arguments, command.environment),
    )


def check(resumption: Resumption) -> None:
    """Raise, with what to do about it, if the agent or the project's folder is missing."""
    store, session = resumption.listed.store, resumption.listed.session
    program, folder = resumption.command.arguments[0], resumption.folder
    if not os.path.isdir(folder):
        name = shell.quote(session.id)
        steps = [] if session.archive else [f"sessionctl archive {name}"]
        steps.append(f"sessionctl restore {name} --map {shell.quote(f'{folder}=NEW')}")
        raise NotFoundError(
            f"the project's folder, {folder}, is not there.\n"
            f"If it has moved to NEW: {shell.in_turn(*steps)}\n"
            f"If it is gone: {shell.make_folder(folder)}"
        )
    if not native.find_program(program):
        raise NotFoundError(
            f"{program} is not on PATH. Install {store.title}, or read the conversation with: "
            f"{command_line('export', session.id, None)}"
        )


def put_back(
    workspace: Workspace, resumption: Resumption, progress: Progress = no_progress
) -> list[str]:
    """Restore what the agent needs, and return what the user should know."""
    store, notes = resumption.listed.store, []
    if resumption.archived:
        names = [f"{each.session.id}@{store.home}" for each in resumption.archived]
        report = restore(workspace, Selection(names), progress=progress)
        if report.interrupted:
            raise KeyboardInterrupt
        if report.failed:
            raise SessionctlError("\n".join(map(str, report.failed)))
        notes = [note for each in report.restored for note in each.notes]
    if resumption.listed.session.archived:
        notes.append(
            f"{store.title} has archived this session itself. If it refuses, unarchive it."
        )
    return notes
