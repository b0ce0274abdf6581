"""Passes an upstream's reply on to the client as it arrives."""

import asyncio
import re
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from turnfold.dialects import sse
from turnfold.errors import ClientLeft
from turnfold.server.replies.masking import MIN_SECRET_CHARS, KeyMask
from turnfold.server.replies.peek import ResponsePeek, is_stream
from turnfold.upstream.aiohttp_compat import was_reset
from turnfold.upstream.client import CONNECTION_ERRORS, UpstreamClient
from turnfold.upstream.compression import encoding_of
from turnfold.upstream.headers import HOP_BY_HOP, end_to_end

UNREAD_SECONDS = 600
"""How long a client may leave its reply unread."""

_UNBLOCKED_BYTES = 16 * 1024
_DECODED = HOP_BY_HOP | {"content-encoding", "content-length"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UPSTREAM_HEADERS: web.RequestKey[Mapping[str, str]] = web.RequestKey("upstream_headers")


async def drop_default_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Take back what aiohttp adds to a relayed reply."""
    if (sent := request.get(_UPSTREAM_HEADERS)) is not None:
        for name in ("Server", "Date", "Content-Type"):
            if name not in sent:
                response.headers.pop(name, None)


class Relay:
    """Writes an upstream's reply to the client. Raises ClientLeft when there is nobody to write to."""

    def __init__(
        self,
        request: web.Request,
        upstream: UpstreamClient,
        *,
        decoded: bool = True,
        watch: Callable[[bytes], None] = lambda chunk: None,
    ) -> None:
        self._request = request
        self._upstream = upstream
        self._decoded = decoded
        self._watch = watch
        self._response: web.StreamResponse | None = None
        self.broke_off = False
        key = upstream.settings.api_key
        self._mask = KeyMask(key.get_secret_value()) if key and len(key) >= MIN_SECRET_CHARS else None

    @property
    def has_begun(self) -> bool:
        return self._response is not None

    @property
    def response(self) -> web.StreamResponse:
        assert self._response is not None
        return self._response

    async def deliver(
        self, reply: aiohttp.ClientResponse, peek: ResponsePeek, extra: Mapping[str, str]
    ) -> web.StreamResponse:
        """Relay what is held of the reply, and all that follows."""
        last = peek.held
        if peek.is_whole:
            self._watch(last)
            return await self._send_whole(reply, self._mask.in_whole(last) if self._mask else last, extra)
        await self.start(reply, extra)
        await self.write(last)
        try:
            while chunk := await reply.content.readany():
                await self.write(last := chunk)
        except CONNECTION_ERRORS:
            return self.break_off()
        if _ended_early(reply, last):
            return self.break_off()
        if self._mask:
            await self._write(self._mask.held)
        return self.response

    async def start(self, reply: aiohttp.ClientResponse, extra: Mapping[str, str], *, may_change: bool = False) -> None:
        """Send the status and the headers, unless an earlier attempt's are already out.

        The body `may_change` if another attempt can still carry it on.
        """
        if self._response is not None:
            return
        headers = self._response_headers(reply, extra, has_length=not may_change)
        self._response = web.StreamResponse(status=reply.status, reason=self._reason(reply), headers=headers)
        try:
            await self._response.prepare(self._request)
        except ConnectionError:
            raise ClientLeft from None

    async def write(self, chunk: bytes) -> None:
        """Send a chunk of the body, and wait while the client is behind."""
        self._watch(chunk)
        await self._write(self._mask.in_chunk(chunk) if self._mask else chunk)

    async def _write(self, chunk: bytes) -> None:
        if not (transport := self._request.transport):
            raise ClientLeft
        try:
            # A write this small never waits, so the events of a stream are spared a timer each.
            if transport.get_write_buffer_size() + len(chunk) < _UNBLOCKED_BYTES:
                return await self.response.write(chunk)
            async with asyncio.timeout(UNREAD_SECONDS):
                await self.response.write(chunk)
        except (ConnectionError, TimeoutError):
            transport.abort()
            raise ClientLeft from None

    async def _send_whole(self, reply: aiohttp.ClientResponse, body: bytes, extra: Mapping[str, str]) -> web.Response:
        """Return a whole reply as a response. A small one is sent at once, ahead of its recording."""
        headers = self._response_headers(reply, extra, has_length=len(body) == reply.content_length)
        response = web.Response(body=body, status=reply.status, reason=self._reason(reply), headers=headers)
        if len(body) < _UNBLOCKED_BYTES:
            with suppress(ConnectionError):
                await response.prepare(self._request)
                await response.write_eof()
        return response

    def break_off(self) -> web.StreamResponse:
        """Close without the last chunk, so that the client cannot take the reply for complete."""
        self.broke_off = True
        if transport := self._request.transport:
            if self._request.version < aiohttp.HttpVersion11:
                # Without chunks, as from nginx by default, only a reset tells a break from the end.
                no_linger = struct.pack("ii", 1, 0)
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            transport.close()
        return self.response

    def _reason(self, reply: aiohttp.ClientResponse) -> str | None:
        return self._mask.in_text(reply.reason) if self._mask and reply.reason else reply.reason

    def _response_headers(
        self, reply: aiohttp.ClientResponse, extra: Mapping[str, str], *, has_length: bool
    ) -> Mapping[str, str]:
        # aiohttp reads these characters in a reply, but refuses to write them.
        if _CONTROL.search("".join([reply.reason or "", *reply.headers, *reply.headers.values()])):
            raise self._upstream.failure(ValueError())
        was_decoded = self._decoded and encoding_of(reply.headers)
        headers = end_to_end(reply.headers, _DECODED if was_decoded else HOP_BY_HOP)
        if not has_length:
            headers.popall("Content-Length", None)
        if self._mask:
            headers = CIMultiDict([(name, self._mask.in_text(value)) for name, value in headers.items()])
        headers.update(extra)
        self._request[_UPSTREAM_HEADERS] = headers
        return headers


def _ended_early(reply: aiohttp.ClientResponse, last: bytes) -> bool:
    """Return whether a reply with neither a length nor chunks was cut off. aiohttp finds no fault in any end."""
    if "Content-Length" in reply.headers or "Transfer-Encoding" in reply.headers:
        return False
    return was_reset(reply) or (is_stream(reply) and sse.ends_within_line(last))
