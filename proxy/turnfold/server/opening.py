"""Looks at the start of a reply for a refusal, while the request can still be sent again."""

import asyncio
import re
from collections.abc import Awaitable, Callable

import aiohttp
from msgspec import Struct

from turnfold.dialects import Dialect
from turnfold.dialects.refusals import Refusal, classify

HOLD_SECONDS = 0.4
"""How long events without output are held back, in case a refusal follows them."""
LONGEST_ERROR = 256 * 1024
LONGEST_OPENING = 8 * 2**20

_EVENT_END = re.compile(rb"\n\r?\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)
_TYPE = re.compile(rb'^event: ?(\S+)|"type": ?"([^"]+)"', re.MULTILINE)


class Opening(Struct, frozen=True):
    held: bytes
    """Read from the upstream, and not yet sent to the client."""
    refusal: Refusal | None = None
    is_whole: bool = False


def is_stream(reply: aiohttp.ClientResponse) -> bool:
    return reply.status == 200 and reply.headers.get("Content-Type", "").lower().startswith("text/event-stream")


async def of_body(reply: aiohttp.ClientResponse) -> Opening:
    """An error, or a plain reply of a known small size, is read whole. Anything else is left to flow."""
    held, content = b"", reply.content
    waits = reply.status >= 400 or (reply.content_length or LONGEST_ERROR) < LONGEST_ERROR
    while not content.at_eof() and len(held) < LONGEST_ERROR and (waits or not held):
        held += await content.readany()
        # Some gateways send blanks to keep the connection open, and an error after them.
        waits = waits or (held.lstrip()[:9] == b'{"error":')
    return Opening(held, classify(reply.status, held) if content.at_eof() else None, content.at_eof())


async def of_stream(
    reply: aiohttp.ClientResponse,
    dialect: Dialect,
    flush: Callable[[bytes], Awaitable[None]],
    *,
    has_begun: bool,
) -> Opening:
    """Read up to the first event that is an error or holds output.

    What comes before it goes to `flush` after a short wait, and keep-alives go at once. If the client
    already `has_begun` a stream from an earlier attempt, it is spared a second prelude.
    """
    held, pending = b"", bytearray()
    deadline: float | None = asyncio.get_running_loop().time() + HOLD_SECONDS
    while len(pending) < LONGEST_OPENING:
        try:
            async with asyncio.timeout_at(deadline) as wait:
                chunk = await reply.content.readany()
        except TimeoutError:
            if not wait.expired():
                raise
            if pending:
                break
            chunk, deadline = b"", None
        else:
            if not chunk:
                break
        searched = max(0, len(pending) - 2)
        pending += chunk
        while end := _EVENT_END.search(pending, searched):
            event, searched = bytes(pending[: end.end()]), 0
            data, kind = b"\n".join(_DATA.findall(event)), _type_of(event)
            if not data or kind == "ping":
                held, deadline = held + event, None
            elif kind in dialect.preludes:
                held += b"" if has_begun else event
            else:
                return Opening(held + pending, classify(200, data))
            del pending[: end.end()]
        if deadline is None:
            await flush(held)
            held = b""
    return Opening(held + pending)


def _type_of(event: bytes) -> str:
    found = _TYPE.search(event, 0, 200)
    return (found[1] or found[2]).decode(errors="replace") if found else ""
