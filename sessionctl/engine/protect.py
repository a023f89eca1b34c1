"""Pins, liveness, needs and holds: what keeps a session, decided once for every verb."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct, field

from sessionctl.model import HOUR, Hold, Reason, Session
from sessionctl.state.restores import Restore
from sessionctl.system.processes import OpenFiles

PINNED = Reason("pinned", "pinned with sessionctl pin")
OPEN = Reason("open", "a process has one of its files open")
ACTIVE = Reason("recent", "it was active in the last hour")


def is_pinned(session: Session, pinned: Collection[str]) -> bool:
    # A session that could not be read when it was pinned went by its key.
    return session.id in pinned or session.key in pinned


class Protection(Struct, frozen=True):
    """What is known of one store's sessions beyond their own facts."""

    now: float
    pinned: Collection[str] = ()  # ids
    holds: Sequence[Hold] = ()
    needed: Collection[str] = ()  # keys that sessions out of sight cannot do without
    restores: Mapping[str, Restore] = {}
    open_files: OpenFiles = field(default_factory=OpenFiles)
    patience: float = HOUR  # how long a session has to be idle

    def claim(self, session: Session) -> Reason | None:
        """Somebody has said that it is to stay, or is running it."""
        return PINNED if self.pinned and is_pinned(session, self.pinned) else session.in_use

    def last_active(self, session: Session) -> float:
        """A restore counts, so that tonight's run does not take the session again."""
        restore = self.restores.get(session.key)
        return max(session.last_activity, restore.time) if restore else session.last_activity

    def is_stirring(self, session: Session) -> bool:
        """It may be in mid-turn, though several programs give no sign of that."""
        if session.in_use and session.in_use.code == "live":
            return True
        restore = self.restores.get(session.key)
        written = max([file.mtime_ns for file in session.files], default=0) / 1e9
        by_us = restore and written <= restore.time
        return max(session.last_activity, 0 if by_us else written) > self.now - self.patience

    def activity(self, session: Session) -> Reason | None:
        if session.in_use and session.in_use.code == "live":
            return session.in_use
        if self.open_files.any_of(session.files):
            return OPEN
        return ACTIVE if self.is_stirring(session) else None

    @property
    def hold(self) -> Reason | None:
        return Reason(self.holds[0].code, self.holds[0].message) if self.holds else None

    def against_moving(self, session: Session) -> Reason | None:
        """Why its files must stay as they are, even if a copy is kept."""
        if session.archive:
            return self.claim(session)
        return self.claim(session) or self.activity(session) or self.hold
