"""Every other request goes to the named upstream as it is, and its reply comes back as it is."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress

from aiohttp import web

from turnfold.dialects import CHAT
from turnfold.dialects.reader import Envelope
from turnfold.errors import UnknownShape
from turnfold.pipeline import callers
from turnfold.pipeline.callers import Inbound
from turnfold.pipeline.services import Services
from turnfold.server.bodies import Body
from turnfold.server.relay import Relay


async def pass_through(request: web.Request, inbound: Inbound, body: Body, services: Services) -> web.StreamResponse:
    # Uploads can be far larger than a prompt, so a body is only held where its model chooses the upstream.
    content: bytes | AsyncIterable[bytes] | None = request.content.iter_any() if request.body_exists else None
    policy = services.policies.default
    if content and len(services.upstreams) > 1 and request.content_type == "application/json":
        content = await body.read(request)
        with suppress(UnknownShape):
            policy = services.policies.for_model((await asyncio.to_thread(Envelope.open, CHAT, content)).model)

    upstream = services.upstreams[policy.upstream]
    headers = callers.upstream_headers(inbound, upstream.settings, services.settings.access)
    if request.content_length is not None:
        headers["Content-Length"] = str(request.content_length)
    relay = Relay(request)
    async with await upstream.send(request.method, upstream.target(inbound), headers, content, decode=False) as reply:
        await relay.start(reply, {}, decoded=False)
        await relay.pump(reply)
    assert relay.response is not None
    return relay.response
