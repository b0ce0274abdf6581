"""Passes an upstream's reply on to the client as it arrives."""

from collections.abc import Callable, Mapping

import aiohttp
from aiohttp import web

from turnfold.pipeline.callers import HOP_BY_HOP, end_to_end

DECODED = HOP_BY_HOP | {"content-encoding", "content-length"}
KNOWN_ENCODINGS = ("gzip", "deflate", "br", "zstd")


class Relay:
    """The client's side of one request."""

    def __init__(self, request: web.Request, watch: Callable[[bytes], None] | None = None) -> None:
        self._request, self._watch = request, watch
        self.response: web.StreamResponse | None = None

    def whole(self, reply: aiohttp.ClientResponse, body: bytes, extra: Mapping[str, str]) -> web.Response:
        """A reply that is already complete goes out in one write."""
        if self._watch:
            self._watch(body)
        return web.Response(body=body, status=reply.status, reason=reply.reason, headers=_headers(reply, extra, True))

    async def start(self, reply: aiohttp.ClientResponse, extra: Mapping[str, str], *, decoded: bool = True) -> None:
        """Send the status and the headers, unless an earlier attempt's are already out."""
        if self.response is None:
            self.response = web.StreamResponse(
                status=reply.status, reason=reply.reason, headers=_headers(reply, extra, decoded)
            )
            await self.response.prepare(self._request)

    async def write(self, chunk: bytes) -> None:
        assert self.response is not None
        if self._watch:
            self._watch(chunk)
        await self.response.write(chunk)

    async def pump(self, reply: aiohttp.ClientResponse) -> bool:
        """Relay all that is left. False if either side broke off."""
        try:
            while chunk := await reply.content.readany():
                await self.write(chunk)
        except (aiohttp.ClientError, TimeoutError, ConnectionError):
            self.break_off()
            return False
        return True

    def break_off(self) -> None:
        """Close without the last chunk, so that the client cannot take the reply for complete."""
        if self._request.transport:
            self._request.transport.close()


def _headers(reply: aiohttp.ClientResponse, extra: Mapping[str, str], decoded: bool) -> Mapping[str, str]:
    was_decoded = decoded and reply.headers.get("Content-Encoding", "").lower() in KNOWN_ENCODINGS
    headers = end_to_end(reply.headers, DECODED if was_decoded else HOP_BY_HOP)
    headers.update(extra)
    return headers
