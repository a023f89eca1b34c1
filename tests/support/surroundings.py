"""A clock that can be set, and a drive that can be unplugged."""

import os
import time
from contextlib import contextmanager

from sessionctl.model import DAY
from sessionctl.state import volumes
from sessionctl.system.files import is_within


def days_pass(monkeypatch, days):
    """In this process only. Below zero, the clock is set back."""
    before, before_ns = time.time, time.time_ns
    monkeypatch.setattr(time, "time", lambda: before() + days * DAY)
    monkeypatch.setattr(time, "time_ns", lambda: before_ns() + int(days * DAY * 10**9))


class Drive:
    """A folder that passes for a mounted volume. Unplugged, it is a bare mount point."""

    def __init__(self, monkeypatch, point):
        self.point, self.plugged = point, True
        self._shelf = point.with_name(f"{point.name}-unplugged")
        point.mkdir(parents=True, exist_ok=True)
        is_mount, mount_point = os.path.ismount, volumes._mount_point

        def on_it(path):
            return self.plugged and is_within(os.path.realpath(path), str(point))

        monkeypatch.setattr(
            os.path, "ismount", lambda path: self.plugged if path == str(point) else is_mount(path)
        )
        monkeypatch.setattr(
            volumes, "_mount_point", lambda path: str(point) if on_it(path) else mount_point(path)
        )

    def unplug(self):
        self.point.rename(self._shelf)
        self.point.mkdir()
        self.plugged = False

    def plug(self):
        assert os.listdir(self.point) == [], "something was written under the bare mount point"
        self.point.rmdir()
        self._shelf.rename(self.point)
        self.plugged = True

    @contextmanager
    def unplugged(self):
        self.unplug()
        yield
        self.plug()
