"""What sets one agent apart from the others: where its files lie, and what they say."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from msgspec import Struct

from sessionctl.model import Retention, Root, Session
from sessionctl.stores import locating
from sessionctl.stores.agents import settings
from sessionctl.stores.agents.found import Found
from sessionctl.stores.agents.layout import Layout, Rule
from sessionctl.stores.agents.markers import Live
from sessionctl.stores.agents.mentions import Naming
from sessionctl.stores.transcripts.store import TranscriptStore


class PinsAndTitles(Struct, frozen=True):
    """What the agent records about its sessions outside their own files."""

    pinned: set[str] = set()
    titles: dict[str, str] = {}


class Agent(TranscriptStore):
    """One home of an agent: the given folder, or else the one that the environment chooses."""

    title: str
    #: The first of them moves the home.
    variables: Sequence[str]
    #: Below the user's home folder.
    default_home: ClassVar[Sequence[str]]
    #: Globs below the user's home folder, for where people keep a second home.
    likely_homes: ClassVar[Sequence[str]] = ()
    rules: ClassVar[Sequence[Rule]]
    #: The folders directly in a root that hold sessions' files or logs. The rest are only counted.
    scanned: ClassVar[str] = ".*"
    #: The folders on the way to transcripts. A link is followed there, and nowhere else.
    linkable: ClassVar[str]
    #: The program and its npm package, if its processes are its only sign of life.
    process: ClassVar[tuple[str, str] | None] = None
    naming: ClassVar[Naming] = Naming()
    archived_folder: ClassVar[str | None] = None
    #: Where text outlives a removed session: globs below a root, and what such a file is.
    text_survives_in: ClassVar[Mapping[str, str]] = {}

    def __init__(self, home: str | None = None) -> None:
        self.given_home = home and os.path.abspath(os.path.expanduser(home))
        #: The variables that apply to this home. Read these, and never os.environ.
        self.environment = (
            self.pointing_at(self.given_home)
            if self.given_home
            else {name: os.environ[name] for name in self.variables if name in os.environ}
        )
        self.roots = self.locate()
        self.home = self.roots[0].path
        self.layout = Layout(self.rules, self.scanned, self.linkable)

    def pointing_at(self, home: str) -> Mapping[str, str]:
        """The variables that make the agent use this home."""
        return {self.variables[0]: home}

    def home_root(self) -> Root:
        variable = self.variables[0]
        return locating.first_root(
            self.name,
            "home",
            ("homes", self.given_home),
            (variable, self.environment.get(variable)),
            ("default", locating.home(*self.default_home)),
        )

    def locate(self) -> Sequence[Root]:
        """The home comes first."""
        return (self.home_root(),)

    @cached_property
    def user_settings(self) -> settings.Settings:
        return settings.read(self.home, "settings.json")

    def read_owner(self, path: str) -> str | None:
        """The session of a sub-agent's transcript whose path names none."""
        return None

    def project_of(self, folder: str) -> str | None:
        """The project of the transcripts in this folder, where they do not name it."""
        return None

    def live(self) -> Mapping[str, Live]:
        return {}

    def marks(self, found: Found) -> PinsAndTitles:
        """Raises OSError or DamagedError when pins exist but cannot be read."""
        return PinsAndTitles()

    def survivors(self, session: Session) -> Mapping[str, str]:
        """As `text_survives_in`, for one session."""
        return self.text_survives_in

    def sweep(self, kind: str, project: str | None) -> Retention | None:
        """How the agent deletes such files by itself. None if no setting could make it."""
        return None

    def expiring(self, sessions: Sequence[Session], now: float) -> Mapping[str, float]:
        """When the settings in force will have each session deleted, by key."""
        return {}
