"""What a proxy needs and aiohttp's client has no public way to. Each has a test that fails if aiohttp changes."""

import asyncio

import aiohttp
from aiohttp.http import HttpProcessingError


def never_repeat(session: aiohttp.ClientSession) -> None:
    """aiohttp sends a GET, PUT or DELETE again if its connection drops."""
    session._retry_connection = False


def was_reset(reply: aiohttp.ClientResponse) -> bool:
    """Where only the connection's end marks the end of a body, aiohttp takes a reset for that end too."""
    return reply._protocol is not None and isinstance(reply._protocol.exception(), aiohttp.ClientOSError)


def notice_bad_chunks(reply: aiohttp.ClientResponse) -> None:
    """At a malformed chunk aiohttp closes the connection, but leaves the body's reader waiting for ever."""
    protocol = reply._protocol
    if protocol is None or reply.content.is_eof():
        return

    def tell_reader(_: object = None) -> None:
        if isinstance(fault := protocol.exception(), HttpProcessingError):
            reply.content.set_exception(fault)

    if (closed := protocol.closed) is None:
        tell_reader()
        return

    def leave_connection() -> None:
        closed.remove_done_callback(tell_reader)

    # The connection may serve many more requests, so callbacks must not pile up on it.
    closed.remove_done_callback(_take_exception)
    closed.add_done_callback(_take_exception)
    closed.add_done_callback(tell_reader)
    reply.content.on_eof(leave_connection)


def _take_exception(closed: asyncio.Future[None]) -> None:
    """asyncio logs an exception that nobody has looked at."""
    if not closed.cancelled():
        closed.exception()
