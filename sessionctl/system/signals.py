"""Ctrl-C and SIGTERM, taken at a moment of our choosing."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop(handler: Callable[[], None]) -> Iterator[None]:
    stops = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: handler()) for number in stops]
    try:
        yield
    finally:
        for number, previous in zip(stops, before, strict=True):
            signal.signal(number, previous)


@contextmanager
def deferred_stop() -> Iterator[Callable[[], bool]]:
    """Inside, a request to stop raises nothing. The function yielded says whether one came."""
    requests: list[None] = []
    with on_stop(lambda: requests.append(None)):
        yield lambda: bool(requests)


@contextmanager
def interrupt_once() -> Iterator[None]:
    """The first request to stop raises KeyboardInterrupt; later ones leave the clean-up alone."""
    requests: list[None] = []

    def interrupt() -> None:
        requests.append(None)
        if len(requests) == 1:
            raise KeyboardInterrupt

    with on_stop(interrupt):
        yield
