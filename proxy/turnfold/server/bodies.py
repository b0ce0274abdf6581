"""Reads request bodies within the limits of size and memory."""

import asyncio
import gzip
import io
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any, Self

from aiohttp import web

from turnfold.errors import HttpError
from turnfold.settings.models import Limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DECODERS: dict[str, Callable[[IO[bytes]], Any]] = {"gzip": gzip.open, "x-gzip": gzip.open, "zstd": zstd.open}
STEP = 2**20


class Buffers:
    """Counts the bytes of all the bodies that are held at the moment."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.held = 0


class Body:
    """One request's share of the buffers, given back on leaving the block."""

    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self._held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._buffers.held -= self._held

    async def read(self, request: web.Request) -> bytes:
        self._check(request.content_length or 0)
        chunks, size = [], 0
        try:
            while chunk := await request.content.readany():
                chunks.append(chunk)
                size = self._hold(size, chunk)
        except web.RequestPayloadError:
            raise HttpError(400, "broken_body", "the request's body broke off") from None
        return b"".join(chunks)

    async def decoded(self, raw: bytes, encoding: str) -> bytes:
        """A body in an encoding that turnfold does not know comes back as it is, and so goes upstream unread."""
        if not (decoder := DECODERS.get(encoding.strip().lower())):
            return raw
        chunks, size = [], 0
        try:
            stream = decoder(io.BytesIO(raw))
            while chunk := await asyncio.to_thread(stream.read, STEP):
                chunks.append(chunk)
                size = self._hold(size, chunk)
        except (OSError, EOFError, zlib.error, zstd.ZstdError):
            raise HttpError(400, "broken_encoding", f"the request's body is not valid {encoding}") from None
        return b"".join(chunks)

    def _hold(self, size: int, chunk: bytes) -> int:
        self._held += len(chunk)
        self._buffers.held += len(chunk)
        self._check(size + len(chunk))
        if self._buffers.held > max(self._buffers.limits.max_buffered, self._held):
            raise HttpError(503, "overloaded", "too many large requests are under way; see limits.max_buffered")
        return size + len(chunk)

    def _check(self, size: int) -> None:
        if size > (limit := self._buffers.limits.max_body):
            raise HttpError(
                413, "request_too_large", f"the request's body is over {limit:,} bytes; see limits.max_body"
            )
