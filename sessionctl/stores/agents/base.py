"""The Store protocol for any agent. A subclass gives its layout and reads its records."""

import os
from collections.abc import Sequence
from typing import ClassVar

from sessionctl.model import Policy, Progress, Retention, Session
from sessionctl.stores import locating
from sessionctl.stores.agents.agent import Agent
from sessionctl.stores.agents.layout import SESSION_KINDS
from sessionctl.stores.agents.snapshot import AgentSnapshot
from sessionctl.stores.optional import Command


class AgentStore(Agent):
    starts_afresh = False
    #: The command that resumes a session, up to its id.
    resume: ClassVar[Sequence[str]]

    def __init__(self, home: str | None = None) -> None:
        super().__init__(home)
        self._sweeps: dict[tuple[str, str | None], Retention | None] = {}

    def scan(self, policy: Policy | None, progress: Progress) -> AgentSnapshot:
        return AgentSnapshot(self, policy, progress)

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        if folder:
            return self.layout.is_session_folder(root, relative)
        return self.layout.kind_of(root, relative) in SESSION_KINDS

    def follows_link(self, root: str, relative: str) -> bool:
        return self.layout.is_linkable(relative)

    def retention(self, session: Session, kind: str, policy: Policy) -> Retention | None:
        asked = kind, session.project
        if asked not in self._sweeps:
            self._sweeps[asked] = self.sweep(*asked)
        return self._sweeps[asked]

    def resume_command(self, session: Session) -> Command:
        # Naming the default home is not harmless: Claude Code then looks elsewhere for its login.
        found_anyway = self.given_home in (None, locating.home(*self.default_home))
        unsaid = found_anyway and not os.environ.get(self.variables[0])
        return Command([*self.resume, session.id], {} if unsaid else self.pointing_at(self.home))
