"""One POST on a connection of its own, which another thread can cut at any stage."""

import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, port_by_scheme
from urllib3.util import parse_url

_CONNECT_TIMEOUT = 30.0


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    """As the environment or the system says. A NO_PROXY entry may name a port."""
    target = parse_url(url)
    scheme, host = target.scheme or "", target.host or ""
    proxy, bare = getproxies().get(scheme), host.strip("[]")
    names = (f"{host}:{target.port or port_by_scheme.get(scheme)}", bare)
    if not proxy or _is_loopback(bare) or any(map(proxy_bypass, names)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _manager(proxy: str | None) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager()
    login = parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    return urllib3.ProxyManager(proxy, proxy_headers=headers)


class Connection:
    def __init__(self) -> None:
        self._is_cut = False
        self._http: HTTPConnection | None = None
        self._socket: Any = None

    def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> urllib3.BaseHTTPResponse:
        """Returns once the headers are in. Raises urllib3's HTTPError, or OSError."""
        manager, owner = _manager(proxy_for(url)), self
        pool = manager.connection_from_url(url)

        # urllib3 shows its socket only with the response, which is too late.
        class Watched(pool.ConnectionCls):  # type: ignore[name-defined,misc]
            def connect(self) -> None:
                owner._http = self
                super().connect()
                owner._socket = self.sock
                if owner._is_cut:
                    raise ConnectionAbortedError("given up while connecting")

        pool.ConnectionCls = Watched
        return manager.request(
            "POST",
            url,
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(connect=_CONNECT_TIMEOUT, read=None),
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def cut(self) -> None:
        """At once, and without draining. A request that has not been sent never will be."""
        self._is_cut = True
        if wire := self._socket or (self._http and self._http.sock):
            with suppress(OSError):
                # TLS inside a proxy's TLS wraps the socket once more.
                getattr(wire, "socket", wire).shutdown(socket.SHUT_RDWR)
