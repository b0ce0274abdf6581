"""Who sent a request, and with which headers it goes on."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from urllib.parse import parse_qs

from msgspec import Struct
from multidict import CIMultiDict

from turnfold.errors import HttpError
from turnfold.settings.models import Access, Upstream

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
    }
    | {"transfer-encoding", "upgrade"}
)
NOT_FORWARDED = HOP_BY_HOP | {"host", "content-length", "expect", "x-turnfold-bypass"}
VIA = f"1.1 turnfold-{secrets.token_hex(4)}"
"""Unique to this process, so that it can tell its own requests from those of another turnfold."""


class Inbound(Struct, frozen=True):
    """A request without its body. `path` and `query` are as the client encoded them."""

    path: str
    query: str
    headers: Mapping[str, str]


def end_to_end(headers: Mapping[str, str], dropped: frozenset[str]) -> CIMultiDict[str]:
    """The headers that a proxy passes on, with its own `Via`."""
    if (connection := headers.get("connection", "").lower()) not in ("", "keep-alive", "close"):
        dropped |= {name.strip() for name in connection.split(",")}
    kept = CIMultiDict([item for item in headers.items() if item[0].lower() not in dropped])
    kept["Via"] = ", ".join([*kept.getall("Via", ()), VIA])
    return kept


def upstream_headers(inbound: Inbound, upstream: Upstream, access: Access) -> CIMultiDict[str]:
    """Raises HttpError if the caller may not use this upstream."""
    headers = end_to_end(inbound.headers, NOT_FORWARDED)
    if not (upstream.api_key or access.client_keys):
        return headers
    presented = [headers[name].split()[-1] for name in KEY_HEADERS if headers.get(name, "").strip()]
    is_client = any(same_secret(given, key.get_secret_value()) for given in presented for key in access.client_keys)
    if upstream.api_key and not is_client:
        raise HttpError(401, "invalid_api_key", "this upstream needs one of the proxy's client keys")
    if upstream.api_key:
        return with_key(headers, upstream.api_key.get_secret_value())
    # A client key unlocks the operator's key, so no other upstream gets to see it.
    return with_key(headers, None) if is_client else headers


def with_key(headers: Mapping[str, str], key: str | None) -> CIMultiDict[str]:
    """Replace the caller's key, in the header that the caller chose, since that is the one its provider reads."""
    keyed = CIMultiDict([item for item in headers.items() if item[0].lower() not in KEY_HEADERS])
    name = next((name for name in KEY_HEADERS if name in headers), "authorization")
    if key:
        keyed[name] = f"Bearer {key}" if name == "authorization" else key
    return keyed


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def identity(inbound: Inbound, access: Access) -> bytes:
    """A digest that stands for the caller. Everything that turnfold remembers is filed under one."""
    headers = inbound.headers
    named = access.identity_header and headers.get(access.identity_header)
    in_query = parse_qs(inbound.query).get("key") if "key=" in inbound.query else None
    return hashlib.sha256(ascii(named or [in_query, *map(headers.get, KEY_HEADERS)]).encode()).digest()
