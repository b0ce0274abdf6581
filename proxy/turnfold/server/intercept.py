"""A request that turnfold compacts, from socket to socket."""

import logging
from collections.abc import AsyncIterable, Callable, Sequence
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from typing import NamedTuple

import aiohttp
from aiohttp import web

from turnfold.dialects import rawjson
from turnfold.dialects.base import Route
from turnfold.dialects.upstream_errors import Cause, UpstreamError
from turnfold.dialects.usage import UsageWatcher
from turnfold.errors import HttpError
from turnfold.pipeline.exchange import Exchange, is_bypassed
from turnfold.pipeline.services import Services
from turnfold.server.outcome import Outcome
from turnfold.server.replies.peek import ResponsePeek, StreamPeeker, may_be_stream, peek_body
from turnfold.server.replies.relay import Relay
from turnfold.server.requests.bodies import Body
from turnfold.server.requests.bypass import streamed
from turnfold.upstream.client import CONNECTION_ERRORS
from turnfold.upstream.headers import RequestHead, with_body_headers

Observer = Callable[[Outcome], None]
Content = bytes | AsyncIterable[bytes] | None
"""A body as the client sent it. None if only its decompressed form was kept."""

log = logging.getLogger(__name__)


async def intercept(
    request_head: RequestHead,
    body: Body,
    route: Route,
    services: Services,
    observers: Sequence[Observer],
) -> web.StreamResponse:
    """Fit a request to its budget, send it upstream, relay the reply and tell the observers."""
    late = partial(_tell_of_summary, observers)
    open_exchange = partial(
        Exchange.open, services, route.dialect, request_head, observer=late, only_counts=route.only_counts
    )
    content: Content
    async with AsyncExitStack() as stack:
        if is_bypassed(request_head) and not body.surely_fits:
            content, model = await stack.enter_async_context(streamed(body, needs_model=len(services.upstreams) > 1))
            plain = rawjson.encode({"model": model})
        else:
            content, plain = await body.read()
        forwarder = _Forwarder(body, request_head, await open_exchange(plain), content)
        del content, plain  # the forwarder lets go of them when it can
        # Also when the client has left: some hang up the moment they have the last event.
        stack.callback(forwarder.finish, () if route.only_counts else observers)
        return await forwarder.respond()


def _tell(observers: Sequence[Observer], outcome: Outcome) -> None:
    for observer in observers:
        try:
            observer(outcome)
        except Exception as exc:
            log.warning("recording a reply failed", exc_info=exc)


def _tell_of_summary(observers: Sequence[Observer], exchange: Exchange) -> None:
    """Tell of a summary that no fold has used. Its usage is in the report."""
    _tell(observers, Outcome(exchange, status=200, accepted=True, usage=None))


class _Refusal(NamedTuple):
    reply: aiohttp.ClientResponse
    peek: ResponsePeek

    @property
    def cause(self) -> Cause | None:
        return self.peek.error.cause if self.peek.error else None


class _Forwarder:
    """Sends one request upstream and relays the reply. It tries again only after an error that turnfold can cure."""

    def __init__(self, body: Body, request_head: RequestHead, exchange: Exchange, raw: Content) -> None:
        self._body = body
        self._capture = None if exchange.only_counts else body.capture
        self._request_head = request_head
        self._exchange = exchange
        self._raw = raw
        self._watcher = UsageWatcher(exchange.dialect, hosts_tools=exchange.hosts_tools)
        self._relay = Relay(body.request, exchange.upstream, watch=self._watcher.feed)
        self._status: int | None = None
        self._accepted = False
        self._error: UpstreamError | HttpError | None = None

    async def respond(self) -> web.StreamResponse:
        """Return the response to the client. Once that has begun, an error can only break it off."""
        try:
            return await self._send_until_answered()
        except HttpError as error:
            self._status, self._accepted = error.status, False
            # A copy, since the traceback of the original leads back to this object.
            self._error = HttpError(error.status, error.code, str(error))
            if self._relay.has_begun:
                return self._relay.break_off()
            raise

    def finish(self, observers: Sequence[Observer]) -> None:
        """Learn from the reply and tell the observers. No fault gets out, since the reply may still be on its way."""
        self._release()
        usage = self._watcher.usage() if self._accepted else None
        if self._accepted:
            self._exchange.finish(usage)
            self._error = self._watcher.late_error()
        _tell(
            observers, Outcome(self._exchange, self._status, self._accepted, usage, self._error, self._relay.broke_off)
        )

    async def _send_until_answered(self) -> web.StreamResponse:
        exchange = self._exchange
        streams = StreamPeeker(exchange.dialect, self._flush)
        refusals: list[_Refusal] = []
        while True:
            async with AsyncExitStack() as stack:
                try:
                    reply = await stack.enter_async_context(await self._send())
                    peek = await self._peek(reply, streams)
                except HttpError:
                    if not (refusals and exchange.is_guessing):
                        raise
                    return await self._refuse(refusals[0], refusals)
                if not peek.error:
                    return await self._deliver(reply, peek)
                refusals.append(_Refusal(reply, peek))
                if await exchange.recover(peek.error):
                    continue
                # A later refusal may be about turnfold's own changes, but a fault of the provider's is news.
                if len(refusals) > 1 and (exchange.is_guessing or peek.error.blames_request):
                    return await self._refuse(refusals[0], refusals)
                if self._relay.has_begun and not peek.event:
                    return await self._refuse(refusals[-1], refusals)
                return await self._deliver(reply, peek)

    async def _peek(self, reply: aiohttp.ClientResponse, streams: StreamPeeker) -> ResponsePeek:
        try:
            with self._body.held_for_retry(self._release):
                return await (streams.peek(reply) if may_be_stream(reply) else peek_body(reply))
        except CONNECTION_ERRORS as exc:
            raise self._exchange.upstream.failure(exc) from exc

    async def _deliver(self, reply: aiohttp.ClientResponse, peek: ResponsePeek) -> web.StreamResponse:
        self._status, self._error = reply.status, peek.error
        if self._relay.has_begun and not may_be_stream(reply):
            return self._relay.break_off()
        self._accepted = reply.status == 200 and not peek.error
        if self._accepted:
            self._exchange.accept()
        if not peek.is_whole:
            self._release()  # a stream may last for minutes
        return await self._relay.deliver(reply, peek, self._exchange.report.headers())

    def _release(self) -> None:
        """Capture the request, and let go of all that only a retry would need."""
        exchange, capture = self._exchange, self._capture
        if capture:
            sent = None if exchange.body is exchange.received else exchange.body
            capture.record(exchange.report, exchange.received, sent, self._status)
        self._capture = self._raw = None
        exchange.release()
        self._body.release()

    async def _send(self) -> aiohttp.ClientResponse:
        exchange = self._exchange
        if exchange.body is exchange.received and self._raw is not None:
            headers = with_body_headers(exchange.headers, self._request_head)
            return await exchange.upstream.send("POST", exchange.target, headers, self._raw)
        # What is sent is held until the reply begins, so letting go is only of use if that is the lesser part.
        is_lesser = 2 * len(exchange.body) < len(exchange.received)
        with self._body.held_for_retry(self._release) if is_lesser else nullcontext():
            return await exchange.upstream.send("POST", exchange.target, exchange.headers, exchange.body)

    async def _flush(self, reply: aiohttp.ClientResponse, events: bytes) -> None:
        self._status = reply.status
        await self._relay.start(reply, self._exchange.report.headers(), may_change=True)
        await self._relay.write(events)

    async def _refuse(self, refusal: _Refusal, refusals: Sequence[_Refusal]) -> web.StreamResponse:
        """Give the client a refusal whose connection may be closed by now. An open stream can only take an event."""
        reply, peek = refusal
        self._status, self._error = reply.status, peek.error
        if not self._relay.has_begun:
            held = peek.held[: peek.held.index(peek.event) + len(peek.event)] if peek.event else peek.held
            whole = ResponsePeek(held, peek.error, is_whole=True)
            return await self._relay.deliver(reply, whole, self._exchange.report.headers())
        alike = (other.peek.event for other in refusals if other.cause == refusal.cause)
        if event := next(filter(None, alike), None):
            await self._relay.write(event)
            return self._relay.response
        return self._relay.break_off()
