"""The Store protocol for any agent. A subclass gives its layout and reads its records."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from sessionctl.model import Entry, Policy, Progress, Retention, Session
from sessionctl.model.errors import DamagedError
from sessionctl.stores import locating
from sessionctl.stores.agents.agent import Agent
from sessionctl.stores.agents.layout import SESSION_KINDS
from sessionctl.stores.agents.snapshot import AgentSnapshot
from sessionctl.stores.optional import Command
from sessionctl.system import jsontext


def settings(path: str) -> dict[str, Any]:
    """An agent's settings. Without them its defaults hold, and those delete soonest."""
    with suppress(OSError, DamagedError):
        return jsontext.read_settings(path) if os.path.isfile(path) else {}
    return {}


def transcripts(session: Session) -> list[str]:
    return [file.path for file in session.files if file.kind == "transcript"]


class AgentStore(Agent):
    starts_afresh = False
    #: The command that resumes a session, up to its id.
    resume: ClassVar[Sequence[str]]

    @abstractmethod
    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]: ...

    def scan(self, policy: Policy | None, progress: Progress) -> AgentSnapshot:
        return AgentSnapshot(self, policy, progress)

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        if folder:
            return self.layout.is_session_folder(root, relative)
        return self.layout.kind_of(root, relative) in SESSION_KINDS

    def follows_link(self, root: str, relative: str) -> bool:
        return self.layout.is_linkable(relative)

    def retention(self, session: Session, kind: str, policy: Policy) -> Retention | None:
        return self.sweep(kind, session.project)

    def resume_command(self, session: Session) -> Command:
        # Naming the default home is not harmless: Claude Code then looks elsewhere for its login.
        usual = self.home == locating.home(*self.default_home)
        unsaid = usual and not os.environ.get(self.variables[0])
        return Command([*self.resume, session.id], {} if unsaid else self.pointing_at(self.home))
