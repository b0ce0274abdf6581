"""A request that turnfold compacts, from socket to socket."""

from collections.abc import Callable, Sequence

import aiohttp
from aiohttp import web

from turnfold.dialects import Dialect
from turnfold.dialects.usage import UsageWatcher
from turnfold.errors import HttpError
from turnfold.pipeline.callers import Inbound
from turnfold.pipeline.exchange import Exchange
from turnfold.pipeline.services import Services
from turnfold.server import opening
from turnfold.server.bodies import Body
from turnfold.server.outcome import Outcome
from turnfold.server.relay import Relay

Observer = Callable[[Outcome], None]


async def intercept(
    request: web.Request,
    inbound: Inbound,
    body: Body,
    dialect: Dialect,
    services: Services,
    observers: Sequence[Observer],
    *,
    only_counts: bool,
) -> web.StreamResponse:
    raw = await body.read(request)
    encoding = request.headers.get("Content-Encoding")
    decoded = await body.decoded(raw, encoding) if encoding else raw
    exchange = await Exchange.open(services, dialect, inbound, decoded, only_counts=only_counts)
    call = _Call(request, exchange, raw)
    try:
        return await call.answer()
    except HttpError as error:
        call.status = error.status
        if call.relay.response is None:
            raise
        call.relay.break_off()
        return call.relay.response
    finally:
        # Also when the client has left: some hang up the moment they have the last event.
        usage = call.watcher.usage(dialect) if call.accepted else None
        if call.accepted:
            exchange.finish(usage)
        for observer in () if only_counts else observers:
            observer(Outcome(exchange, call.status, usage))


class _Call:
    """The attempts at one request. Only a refusal that turnfold can cure leads to another."""

    def __init__(self, request: web.Request, exchange: Exchange, raw: bytes) -> None:
        self._exchange, self._raw = exchange, raw
        self.watcher = UsageWatcher()
        self.relay = Relay(request, self.watcher.feed)
        self.status: int | None = None
        self.accepted = False
        self._has_prelude = False

    async def answer(self) -> web.StreamResponse:
        refused = b""
        while True:
            async with await self._send() as reply:
                if self.relay.response is not None and not opening.is_stream(reply):
                    # The client's stream is open, and can only be told of the refusal that it carried.
                    await self.relay.write(refused)
                    return self.relay.response
                start = await self._opening(reply)
                if not (start.refusal and await self._exchange.recover(start.refusal)):
                    self.status, self.accepted = reply.status, reply.status == 200 and not start.refusal
                    return await self._deliver(reply, start)
                refused = start.held

    async def _send(self) -> aiohttp.ClientResponse:
        exchange = self._exchange
        untouched = exchange.body is exchange.received
        if not untouched:
            exchange.headers.popall("Content-Encoding", None)
        return await exchange.upstream.send(
            "POST", exchange.target, exchange.headers, self._raw if untouched else exchange.body
        )

    async def _opening(self, reply: aiohttp.ClientResponse) -> opening.Opening:
        async def flush(events: bytes) -> None:
            await self.relay.start(reply, self._exchange.report.headers())
            await self.relay.write(events)
            self._has_prelude = self._has_prelude or b"data:" in events

        try:
            if opening.is_stream(reply):
                return await opening.of_stream(reply, self._exchange.dialect, flush, has_begun=self._has_prelude)
            return await opening.of_body(reply)
        except (aiohttp.ClientError, TimeoutError, ConnectionError) as fault:
            raise self._exchange.upstream.failure(fault) from fault

    async def _deliver(self, reply: aiohttp.ClientResponse, start: opening.Opening) -> web.StreamResponse:
        headers = self._exchange.report.headers()
        if start.is_whole:
            return self.relay.whole(reply, start.held, headers)
        await self.relay.start(reply, headers)
        await self.relay.write(start.held)
        await self.relay.pump(reply)
        assert self.relay.response is not None
        return self.relay.response
