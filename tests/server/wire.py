"""Both ends of a connection in raw bytes, for what no HTTP library would send."""

import asyncio
import json
import socket
import struct
from contextlib import asynccontextmanager

from yarl import URL

CHAT = "/v1/chat/completions"
HELLO = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
HELLO_BYTES = json.dumps(HELLO).encode()
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
CHUNKED_STREAM = STREAM_HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
EVENT = b'data: {"choices":[{"delta":{"content":"one"}}]}\n\n'


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def head(line, *headers, length=None, host="localhost"):
    lengths = [] if length is None else [f"Content-Length: {length}"]
    return "\r\n".join([line, f"Host: {host}", *lengths, *headers, "", ""]).encode(errors="surrogateescape")


def reset(transport):
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    transport.abort()


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@asynccontextmanager
async def connection(proxy):
    url = URL(proxy.origin)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    try:
        async with asyncio.timeout(30):
            yield reader, writer
    finally:
        writer.transport.abort()


async def raw_request(proxy, line, *headers, body=b"", **options):
    """Returns the reply's status, its header lines and its body, which is still in chunks if it came so."""
    async with connection(proxy) as (reader, writer):
        writer.write(head(line, *headers, "Connection: close", length=len(body) or None, **options) + body)
        top, _, rest = (await reader.read()).partition(b"\r\n\r\n")
    status, *lines = top.decode(errors="surrogateescape").split("\r\n")
    return int(status.split()[1]), lines, rest


async def error_of(response):
    return response.status, (await response.json())["error"]["code"]


class Wire:
    """A handler for the provider that writes `first`, and leaves each connection to the test."""

    def __init__(self, provider, first=b"", *, close=False):
        self._first, self._close = first, close
        self.transports = []
        self.ended = 0
        provider.handler = self._handle

    async def _handle(self, request, seen):
        self.transports.append(request.transport)
        request.transport.write(self._first)
        if self._close:
            request.transport.close()
        try:
            await asyncio.Future()
        finally:
            self.ended += 1

    async def attempt(self, number=1):
        await until(lambda: len(self.transports) >= number)
        return self.transports[number - 1]
