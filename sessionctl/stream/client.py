"""Makes the request and folds the live response, with retries and timeouts."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from msgspec import Struct
from urllib3.exceptions import HTTPError, InvalidHeader, ReadTimeoutError

from sessionctl import __version__
from sessionctl.stream.fold import CANCELLED, EMPTY, ERROR, TIMEOUT, TRUNCATED, Fold
from sessionctl.stream.reading import READ_SIZE, Watcher, conclude, describe, pour, shortened

MAX_ATTEMPTS = 7  # on 429 and 5xx
FIRST_WAIT, MAX_WAIT, JITTER = 1.5, 30.0, 0.3
MAX_RETRY_AFTER = 300.0
EMPTY_RETRIES, EMPTY_WAIT = 4, 2.0
_CONNECT_TIMEOUT = 30.0


class Request(Struct, frozen=True):
    url: str
    body: bytes
    api_key: str | None = None
    idle_timeout: float = 300
    max_time: float = inf

    def __repr__(self) -> str:
        return "Request(...)"  # keeps the key out of tracebacks and logs


class _Attempt:
    """One request. Each starts with an empty record."""

    def __init__(self, request: Request, deadline: float, watch: Watcher) -> None:
        self._request, self._deadline, self._watch = request, deadline, watch
        self.fold = Fold()
        self.http_status = 0
        self.retry_after: float | None = None
        self.ttft_ms: int | None = None
        self._sent = self._last_event = time.monotonic()
        self._events = 0

    def _after_read(self, fold: Fold) -> None:
        if fold.events != self._events:
            self._events, self._last_event = fold.events, time.monotonic()
            if self.ttft_ms is None and fold.has_token:
                self.ttft_ms = round((self._last_event - self._sent) * 1000)
        self._watch(fold)

    def _time_left(self) -> float:
        return min(self._last_event + self._request.idle_timeout, self._deadline) - time.monotonic()

    def _time_out(self) -> None:
        if time.monotonic() >= self._deadline:
            self.fold.fail(TIMEOUT, f"still running after {self._request.max_time:g} s")
        self.fold.fail(TIMEOUT, f"no chunk for {self._request.idle_timeout:g} s")

    @contextmanager
    def _watchdog(self, response: urllib3.BaseHTTPResponse) -> Iterator[None]:
        """A socket timeout would not do: comments would restart it, and they must not."""
        over = threading.Event()

        def guard() -> None:
            while not over.wait(min(max(self._time_left(), 0), 60)):
                if self._time_left() <= 0:
                    self._time_out()
                    with suppress(OSError, ValueError, RuntimeError):
                        response.shutdown()
                    return

        threading.Thread(target=guard, daemon=True).start()
        try:
            yield
        finally:
            over.set()
            response.close()  # at once, and without draining

    def _read(self, response: urllib3.BaseHTTPResponse, size: int) -> bytes:
        """A broken connection is the end of the input; the fold knows whether that is too soon."""
        try:
            return response.read1(size, decode_content=True)
        except ReadTimeoutError:
            self._time_out()
        except (HTTPError, OSError):
            self.fold.warnings["connectionLost"] += not self.fold.status
        return b""

    def _refuse(self, response: urllib3.BaseHTTPResponse, media_type: str) -> None:
        if header := response.headers.get("Retry-After"):
            with suppress(InvalidHeader):
                self.retry_after = urllib3.Retry(0).parse_retry_after(header)
        body = b""
        while len(body) < 4096 and (chunk := self._read(response, READ_SIZE)):
            body += chunk
        what = f"HTTP {response.status}"
        if response.status == 200:
            what = f"{describe(body) or 'another type'} ({media_type}), not an event stream"
        elif response.get_redirect_location():
            what += ", a redirect, which is never followed"
        self.fold.fail(ERROR, f"the server answered with {what}: {body.decode(errors='replace')}")

    def run(self, pool: urllib3.PoolManager, headers: Mapping[str, str]) -> None:
        patience = max(min(self._time_left(), 1e6), 0.001)
        try:
            response = pool.request(
                "POST",
                self._request.url,
                body=self._request.body,
                headers=headers,
                timeout=urllib3.Timeout(connect=min(_CONNECT_TIMEOUT, patience), read=patience),
                retries=False,
                redirect=False,
                preload_content=False,
            )
        except ReadTimeoutError:
            return self._time_out()
        except (HTTPError, OSError) as error:
            return self.fold.fail(ERROR, f"the request failed: {error.__cause__ or error}")
        with self._watchdog(response):
            self.http_status = response.status
            media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
            if response.status != 200 or media_type not in ("text/event-stream", ""):
                return self._refuse(response, media_type)
            poured = pour(lambda size: self._read(response, size), self.fold, self._after_read)
        conclude(self.fold, *poured)
        return self._after_read(self.fold)


def _pool(url: str) -> urllib3.PoolManager:
    target = urllib3.util.parse_url(url)
    proxy, host = getproxies().get(target.scheme or ""), target.host or ""
    if not proxy or host in ("localhost", "[::1]") or host.startswith("127.") or proxy_bypass(host):
        return urllib3.PoolManager()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=headers)


class _Retries:
    """Throttling and empty answers each have a budget of their own."""

    def __init__(self) -> None:
        self._throttled = self._empty = 0

    def wait_after(self, attempt: _Attempt) -> float | None:
        fold, status = attempt.fold, attempt.http_status
        if status == 429 or status >= 500:
            self._throttled += 1
            if self._throttled >= MAX_ATTEMPTS:
                return None
            if status == 429 and attempt.retry_after is not None:
                return min(attempt.retry_after, MAX_RETRY_AFTER)
            wait = min(FIRST_WAIT * 2.0 ** (self._throttled - 1), MAX_WAIT)
            return wait * random.uniform(1 - JITTER, 1 + JITTER)
        if (
            fold.status in (EMPTY, TRUNCATED)
            and not fold.has_output
            and self._empty < EMPTY_RETRIES
        ):
            self._empty += 1
            return EMPTY_WAIT * self._empty
        return None


def fold_url(
    request: Request,
    watch: Watcher = lambda _: None,
    sleep: Callable[[float], None] = time.sleep,
) -> dict[str, Any]:
    """The record of a live stream. Ctrl-C closes the connection and marks the record cancelled."""
    headers = {
        "Content-Type": "application/json",
        "Accept": "text/event-stream",
        "User-Agent": f"sessionctl/{__version__}",
    } | ({"Authorization": f"Bearer {request.api_key}"} if request.api_key else {})
    deadline, retries, attempts = time.monotonic() + request.max_time, _Retries(), 1
    attempt = _Attempt(request, deadline, watch)
    try:
        with _pool(request.url) as pool:
            attempt.run(pool, headers)
            while (
                wait := retries.wait_after(attempt)
            ) is not None and time.monotonic() + wait < deadline:
                pool.clear()  # the server may close an idle connection just as we use it again
                sleep(wait)
                attempt, attempts = _Attempt(request, deadline, watch), attempts + 1
                attempt.run(pool, headers)
    except KeyboardInterrupt:
        attempt.fold.status, attempt.fold.error = CANCELLED, "cancelled"
    except HTTPError as error:
        attempt.fold.fail(
            ERROR, f"the URL or the proxy setting is unusable ({type(error).__name__})"
        )
    fold = attempt.fold
    if fold.error and request.api_key:  # servers quote a key that they reject
        fold.error = fold.error.replace(request.api_key, "[key]")
    fold.error = shortened(fold.error)
    return fold.record(attempt.ttft_ms, attempts)
