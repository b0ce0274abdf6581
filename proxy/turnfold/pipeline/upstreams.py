"""The one place that talks to upstreams, and turns their failures into turnfold's own errors."""

import ipaddress
import urllib.request
from collections.abc import AsyncIterable, Mapping

import aiohttp
from yarl import URL

from turnfold.errors import HttpError
from turnfold.pipeline.callers import Inbound
from turnfold.settings.models import Upstream

LONGEST_HEADER = 64 * 1024


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
        max_field_size=LONGEST_HEADER,
        max_line_size=LONGEST_HEADER,
    )


class Connection:
    """The way to one named upstream. No request leaves for any other address."""

    def __init__(self, name: str, settings: Upstream, session: aiohttp.ClientSession) -> None:
        self.name = name
        self.settings = settings
        self._session = session
        base = URL(settings.url)
        self._origin, self.base_path = str(base.origin()), base.raw_path.rstrip("/")
        self._timeout = aiohttp.ClientTimeout(connect=settings.connect_timeout, sock_read=settings.read_timeout)
        # aiohttp's own switch for proxy variables would also send credentials from `.netrc`.
        direct = is_loopback(base.host or "") or urllib.request.proxy_bypass(base.host or "")
        self._proxy = None if direct else urllib.request.getproxies().get(base.scheme)

    def target(self, inbound: Inbound) -> str:
        """The path and query upstream. The base URL stands for the client's `/v1`, with or without it."""
        path, base = inbound.path, self.base_path
        if not path.startswith(f"{base}/"):
            # Anthropic's clients add `/v1` themselves, to a base URL without it.
            adds_version = "anthropic-version" in inbound.headers and not base.endswith("/v1")
            path = base + (path[3:] if f"{path}/".startswith("/v1/") and not adds_version else path)
        return f"{path}?{inbound.query}" if inbound.query else path

    async def send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None = None,
        *,
        decode: bool = True,
    ) -> aiohttp.ClientResponse:
        try:
            return await self._session.request(
                method,
                URL(self._origin + target, encoded=True),
                headers=headers,
                data=body,
                allow_redirects=False,
                auto_decompress=decode,
                proxy=self._proxy,
                timeout=self._timeout,
            )
        except (aiohttp.ClientError, TimeoutError) as fault:
            raise self.failure(fault) from fault

    def failure(self, fault: Exception) -> HttpError:
        """An exception's own text can hold the URL's query, and so a key."""
        where = f"the upstream {self.name!r} at {self._origin}"
        if isinstance(fault, aiohttp.ConnectionTimeoutError):
            return HttpError(502, "upstream_unreachable", f"cannot reach {where}: the connection timed out")
        if isinstance(fault, TimeoutError):
            return HttpError(504, "upstream_timeout", f"{where} sent nothing for {self.settings.read_timeout:g} s")
        if isinstance(fault, aiohttp.ClientConnectorError):
            cause = (
                "the connection was refused" if isinstance(fault.os_error, ConnectionRefusedError) else fault.os_error
            )
            return HttpError(502, "upstream_unreachable", f"cannot reach {where}: {cause}")
        return HttpError(502, "upstream_failed", f"{where} closed the connection or sent a broken reply")
