"""Time limits that hold whatever the reader is blocked in: DNS, a handshake, headers or a pipe."""

import threading
import time
from collections.abc import Callable
from math import inf

from sessionctl.stream.fold import CANCELLED, TIMEOUT, Fold

# Windows delivers Ctrl-C only between waits.
_TICK = 0.1


class Watchdog:
    """Runs the reading on a thread of its own, so that the caller can always walk away from it."""

    def __init__(self, max_time: float, idle_timeout: float = inf) -> None:
        self._max_time, self._idle_timeout = max_time, idle_timeout
        self._last_event = time.monotonic()
        self.deadline = self._last_event + max_time

    def saw_event(self) -> None:
        self._last_event = time.monotonic()

    def _time_left(self) -> float:
        return min(self._last_event + self._idle_timeout, self.deadline) - time.monotonic()

    def run(self, read: Callable[[], None], fold: Fold, hang_up: Callable[[], None]) -> None:
        """Returns with the fold ended: by `read`, by a time limit or by Ctrl-C."""
        over = threading.Event()
        errors: list[BaseException] = []

        def work() -> None:
            try:
                read()
            except BaseException as error:
                errors.append(error)
            over.set()

        self.saw_event()
        try:
            threading.Thread(target=work, daemon=True).start()
            while not over.wait(min(self._time_left(), _TICK)) and self._time_left() > 0:
                pass
            if errors:
                raise errors[0]
            if time.monotonic() >= self.deadline:
                fold.fail(TIMEOUT, f"still running after {self._max_time:g} s")
            fold.fail(TIMEOUT, f"no chunk for {self._idle_timeout:g} s")
        except KeyboardInterrupt:
            fold.status, fold.error = CANCELLED, "cancelled"
        finally:
            hang_up()
        over.wait(_TICK)  # for the event that it may be in the middle of
