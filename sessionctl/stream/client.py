"""Makes the request and folds the live response, with retries and timeouts."""

import random
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from math import inf
from typing import Any

import urllib3
from msgspec import Struct
from urllib3.exceptions import HTTPError, InvalidHeader

from sessionctl import __version__
from sessionctl.stream.connection import Connection
from sessionctl.stream.fold import CANCELLED, EMPTY, ERROR, TRUNCATED, Fold
from sessionctl.stream.reading import ERROR_SOURCE, READ_SIZE, Watcher, describe, pour, shortened
from sessionctl.stream.secret import masked, without_key
from sessionctl.stream.watchdog import Watchdog

MAX_ATTEMPTS = 7  # on 429 and 5xx
FIRST_WAIT, MAX_WAIT, JITTER = 1.5, 30.0, 0.3
MAX_RETRY_AFTER = 300.0
EMPTY_RETRIES, EMPTY_WAIT = 4, 2.0


class Request(Struct, frozen=True):
    url: str
    body: bytes
    api_key: str | None = None
    idle_timeout: float = 300
    max_time: float = inf

    def __repr__(self) -> str:
        return "Request(...)"  # keeps the key out of tracebacks and logs


class _Attempt:
    """One request. Each starts with an empty record and a new connection."""

    def __init__(self, request: Request, watchdog: Watchdog, watch: Watcher) -> None:
        self._request, self._watchdog, self._watch = request, watchdog, watch
        self._connection = Connection()
        self.fold = Fold()
        self.http_status = 0
        self.retry_after: float | None = None
        self.ttft_ms: int | None = None
        self._sent = time.monotonic()
        self._events = 0

    def run(self) -> None:
        self._watchdog.run(self._exchange, self.fold, self._connection.cut)

    def _exchange(self) -> None:
        request = self._request
        headers = {
            "Content-Type": "application/json",
            "Accept": "text/event-stream",
            "User-Agent": f"sessionctl/{__version__}",
        } | ({"Authorization": f"Bearer {request.api_key}"} if request.api_key else {})
        try:
            response = self._connection.post(request.url, request.body, headers)
        except ValueError as error:  # its text may quote a password or the key
            cause = f"the URL, the key or the proxy setting is unusable ({type(error).__name__})"
            return self.fold.fail(ERROR, cause)
        except (HTTPError, OSError) as error:
            return self.fold.fail(ERROR, f"the request failed: {error.__cause__ or error}")
        with closing(response):
            self.http_status = response.status
            media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
            if response.status != 200 or media_type not in ("text/event-stream", ""):
                return self._refuse(response, media_type)
            return pour(partial(self._read, response), self.fold, self._after_read)

    def _read(self, response: urllib3.BaseHTTPResponse, size: int) -> bytes:
        """A broken connection is the end of the input; the fold knows whether that is too soon."""
        try:
            return response.read1(size, decode_content=True)
        except (HTTPError, OSError):
            if not self.fold.status:
                self.fold.warnings["connectionLost"] += 1
        return b""

    def _after_read(self, fold: Fold) -> None:
        if fold.events != self._events:
            self._events = fold.events
            self._watchdog.saw_event()
            if self.ttft_ms is None and fold.has_token:
                self.ttft_ms = round((time.monotonic() - self._sent) * 1000)
        self._watch(fold)

    def _refuse(self, response: urllib3.BaseHTTPResponse, media_type: str) -> None:
        if header := response.headers.get("Retry-After"):
            with suppress(InvalidHeader, ValueError, OverflowError):
                self.retry_after = urllib3.Retry(0).parse_retry_after(header)
        body = b""
        while len(body) < ERROR_SOURCE and (chunk := self._read(response, READ_SIZE)):
            body += chunk
        what = f"HTTP {response.status}"
        if response.status == 200:
            what = f"{describe(body) or 'another type'} ({media_type}), not an event stream"
        elif response.get_redirect_location():
            what += ", a redirect, which is never followed"
        self.fold.fail(ERROR, f"the server answered with {what}: {body.decode(errors='replace')}")


class _Retries:
    """Throttling and empty answers each have a budget of their own."""

    def __init__(self) -> None:
        self._throttled = self._empty = 0

    def wait_after(self, attempt: _Attempt) -> float | None:
        fold, status = attempt.fold, attempt.http_status
        if fold.status == CANCELLED:
            return None
        if status == 429 or status >= 500:
            self._throttled += 1
            if self._throttled >= MAX_ATTEMPTS:
                return None
            if status == 429 and attempt.retry_after is not None:
                return min(attempt.retry_after, MAX_RETRY_AFTER)
            wait = min(FIRST_WAIT * 2.0 ** (self._throttled - 1), MAX_WAIT)
            return wait * random.uniform(1 - JITTER, 1 + JITTER)
        answered = fold.has_output or fold.cut_short_by
        if fold.status in (EMPTY, TRUNCATED) and not answered and self._empty < EMPTY_RETRIES:
            self._empty += 1
            return EMPTY_WAIT * self._empty
        return None


def fold_url(
    request: Request,
    watch: Watcher = lambda _: None,
    sleep: Callable[[float], None] = time.sleep,
) -> dict[str, Any]:
    """The record of a live stream. Ctrl-C closes the connection and marks the record cancelled."""
    watchdog, retries = Watchdog(request.max_time, request.idle_timeout), _Retries()
    attempt, attempts = _Attempt(request, watchdog, watch), 1
    try:
        attempt.run()
        while (wait := retries.wait_after(attempt)) is not None:
            if time.monotonic() + wait >= watchdog.deadline:
                break
            sleep(wait)
            attempt, attempts = _Attempt(request, watchdog, watch), attempts + 1
            attempt.run()
    except KeyboardInterrupt:
        attempt.fold.status, attempt.fold.error = CANCELLED, "cancelled"
    fold, key = attempt.fold, request.api_key
    if fold.error and key:
        fold.error = masked(fold.error[:ERROR_SOURCE], key)
    fold.error = shortened(fold.error)
    record = fold.record(attempt.ttft_ms, attempts)
    if key and (clean := without_key(record, key)) != record:
        record = clean
        record["stream"]["warnings"]["keyInOutput"] = 1
    return record
