"""The terms in which the table of junk is written."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from sessionctl.model import File, Session


class Home(Struct, frozen=True):
    """One home of one agent."""

    store: str
    path: str
    sessions: Sequence[Session]


class Place(Struct, frozen=True):
    """Where to look. `base` may be a link or another user's, like /tmp. Nothing below it may."""

    source: str  # the variable, setting or default that chose it
    base: str
    below: tuple[str, ...] = ()
    retention: float = 0  # how long the user has told the program to keep what is here

    @property
    def path(self) -> str:
        return os.path.join(self.base, *self.below)


class Find(Struct, frozen=True, gc=False):
    """A recognised file, or a recognised folder with all that is in it. It ages and goes as one."""

    path: str
    groups: Mapping[str, str]  # what its pattern's named groups matched
    files: Sequence[File]
    newest: float
    folders: Sequence[str] = ()
    has_links: bool = False
    whole: bool = True  # all of it could be read, and is the user's own


#: For each find, the ids of the sessions whose it could be.
Owners = Callable[[Home, Sequence[Find]], Sequence[Collection[str]]]


class Rule(Struct, frozen=True):
    """One kind of junk."""

    kind: str
    places: Callable[[Home], Iterable[Place]]
    patterns: Sequence[str]  # paths below a place, with one regular expression a level
    folder: bool = False  # the patterns name folders, not files
    in_use: Callable[[str], bool] | None = None  # by path. An OSError counts as in use
    owners: Owners | None = None
    holds: str = ""  # what of its owners' text is in it
    unowned_holds: str = ""  # the same for those that name no session, if they may hold any
    variables: Sequence[str] = ()  # the environment that decides its places
