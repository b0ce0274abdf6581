"""Keeps web pages away from the proxy, and strangers away from its dashboard and metrics."""

import base64
import binascii
import ipaddress
from fnmatch import fnmatchcase
from functools import lru_cache

from aiohttp import web

from turnfold.errors import HttpError
from turnfold.pipeline.callers import same_secret
from turnfold.pipeline.upstreams import is_loopback
from turnfold.settings.models import Settings

FORWARDING_HEADERS = (
    "Forwarded",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Real-IP",
    "Via",
)
# No public name ends in these, so no web page can point one at this machine.
PRIVATE_SUFFIXES = (".localhost", ".internal", ".local", ".svc")


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._access = settings.access
        self._on_loopback = is_loopback(settings.listen.host)
        self._origins = [origin.lower().rstrip("/") for origin in settings.access.allowed_origins]

    def check_page(self, request: web.Request) -> None:
        """Refuse what a web page sends: from its own origin, or through a name that it has pointed here."""
        headers = request.headers
        origin = headers.get("Origin", "").lower()
        if origin and any(fnmatchcase(origin, allowed) for allowed in self._origins):
            return
        # Desktop apps send origins with schemes of their own, which no page can.
        from_page = origin == "null" or origin.startswith(("http://", "https://", "file://"))
        embedded = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not origin
        opens_dashboard = headers.get("Sec-Fetch-Dest") == "document" and request.path.startswith("/turnfold")
        if from_page or (embedded and not opens_dashboard):
            raise HttpError(403, "origin_not_allowed", "a web page may not use this proxy; see access.allowed_origins")

        host = _host_name(headers.get("Host", ""))
        in_doubt = self._on_loopback or headers.get("User-Agent", "").startswith("Mozilla/")
        if in_doubt and not _is_private(host) and not self._is_allowed(host):
            raise HttpError(
                403, "host_not_allowed", "the proxy is not served under this name; see access.allowed_hosts"
            )

    def check_admin(self, request: web.Request) -> None:
        headers, token = request.headers, self._access.admin_token
        forwarded = any(name in headers for name in FORWARDING_HEADERS)
        if self._on_loopback and is_loopback(_host_name(headers.get("Host", ""))) and not forwarded:
            return
        if not token:
            raise HttpError(403, "admin_token_unset", "from here this needs a token; set access.admin_token")
        if not same_secret(_presented_token(headers.get("Authorization", "")), token.get_secret_value()):
            raise HttpError(401, "admin_token_needed", "send the admin token, as a bearer token or as the password")

    def _is_allowed(self, host: str) -> bool:
        return any(fnmatchcase(host, _host_name(allowed)) for allowed in self._access.allowed_hosts)


def _host_name(host: str) -> str:
    name, colon, port = host.lower().rpartition(":")
    return (name if colon and port.isdigit() else host.lower()).strip("[]").rstrip(".")


@lru_cache(maxsize=64)
def _is_private(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." not in host or host.endswith(PRIVATE_SUFFIXES)
    return True


def _presented_token(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return value.strip()
    try:
        return base64.b64decode(value).decode(errors="replace").partition(":")[2]
    except (binascii.Error, ValueError):
        return ""
