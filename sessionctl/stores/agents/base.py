"""The Store protocol for any agent. A subclass gives its layout and reads its records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from sessionctl.model import (
    Entry,
    Policy,
    Progress,
    Retention,
    Root,
    Session,
)
from sessionctl.model.errors import DamagedError
from sessionctl.stores.agents.layout import SESSION_KINDS, Found, Layout, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.agents.snapshot import AgentSnapshot, Facts, PinsAndTitles
from sessionctl.system import jsontext


def settings(path: str) -> dict[str, Any]:
    """An agent's settings. Without them its defaults hold, and those delete soonest."""
    with suppress(OSError, DamagedError):
        return jsontext.read_settings(path)
    return {}


def transcripts(session: Session) -> list[str]:
    return [file.path for file in session.files if file.kind == "transcript"]


class AgentStore(ABC):
    name: str
    title: str
    variables: Sequence[str]
    starts_afresh = False
    rules: ClassVar[Sequence[Rule]]
    naming: ClassVar[Naming] = Naming()
    archived_folder: ClassVar[str | None] = None

    def __init__(self) -> None:
        self.roots = self.locate()
        self.home, self.layout = self.roots[0].path, Layout(self.rules)

    @abstractmethod
    def locate(self) -> Sequence[Root]: ...

    @abstractmethod
    def read_facts(self, path: str) -> Facts: ...

    @abstractmethod
    def conversation(
        self, session: Session, needed: Callable[[], Sequence[Session]], *, subagents: bool = False
    ) -> Iterator[Entry]: ...

    def live(self) -> Mapping[str, Live]:
        return {}

    def marks(self, found: Found) -> PinsAndTitles:
        """Raises OSError or DamagedError when pins exist but cannot be read."""
        return PinsAndTitles()

    def retention(self, session: Session, kind: str, policy: Policy) -> Retention | None:
        return None

    def retention_fix(self) -> str:
        """How to turn off the sweep that threatens transcripts."""
        return f"Change the retention in {self.title}'s settings"

    def over_count(
        self, sessions: Sequence[Session], newest: Mapping[str, float]
    ) -> Collection[str]:
        """Ids that the agent will delete for their number, whatever their age."""
        return ()

    def scan(self, policy: Policy | None, progress: Progress) -> AgentSnapshot:
        return AgentSnapshot(self, policy, progress)

    def accepts(self, root: str, relative: str, *, folder: bool) -> bool:
        if folder:
            return self.layout.is_session_folder(root, relative)
        return self.layout.kind_of(root, relative) in SESSION_KINDS
