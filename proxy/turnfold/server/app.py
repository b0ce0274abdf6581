"""The routes: turnfold's own paths, the endpoints that it compacts, and everything else."""

import re
from collections.abc import AsyncIterator, Sequence
from urllib.parse import unquote

from aiohttp import web

from turnfold.dialects import CHAT, MESSAGES, RESPONSES, Dialect
from turnfold.errors import ConfigError, HttpError
from turnfold.pipeline.callers import VIA, Inbound
from turnfold.pipeline.services import Services, open_services
from turnfold.server.access import Gate
from turnfold.server.bodies import Body, Buffers
from turnfold.server.intercept import Observer, intercept
from turnfold.server.passing import pass_through
from turnfold.settings.policy import Policies

SERVICES = web.AppKey("services", Services)
OBSERVERS = web.AppKey("observers", list[Observer])
GATE = web.AppKey("gate", Gate)
BUFFERS = web.AppKey("buffers", Buffers)

# `/threads/ID/messages` and the like belong to other APIs.
_ENDPOINT = re.compile(
    r"(?:.*(?P<chat>/chat/completions)"
    r"|(?:.*/v1|/openai)?(?:(?P<responses>/responses)(?P<a>/input_tokens)?|(?P<messages>/messages)(?P<b>/count_tokens)?))/?"
)


def make_app(policies: Policies, observers: Sequence[Observer] = ()) -> web.Application:
    settings = policies.settings
    if not settings.upstreams:
        raise ConfigError("name an upstream: --upstream URL, or `upstreams` in the file that --config names")

    async def services(app: web.Application) -> AsyncIterator[None]:
        async with open_services(policies) as app[SERVICES]:
            yield

    app = web.Application()
    app[GATE], app[BUFFERS], app[OBSERVERS] = Gate(settings), Buffers(settings.limits), list(observers)
    app.cleanup_ctx.append(services)
    app.router.add_get("/healthz", _health)
    app.router.add_route("*", "/{path:(?s:.*)}", _forward)
    return app


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


async def _forward(request: web.Request) -> web.StreamResponse:
    app, url = request.app, request.rel_url
    inbound = Inbound(url.raw_path, url.raw_query_string, request.headers)
    endpoint = _ENDPOINT.fullmatch(inbound.path)
    dialect = _dialect(endpoint, request)
    try:
        app[GATE].check_page(request)
        _check_way(request, inbound)
        with Body(app[BUFFERS]) as body:
            if endpoint and request.method == "POST":
                only_counts = bool(endpoint["a"] or endpoint["b"])
                return await intercept(
                    request, inbound, body, dialect, app[SERVICES], app[OBSERVERS], only_counts=only_counts
                )
            return await pass_through(request, inbound, body, app[SERVICES])
    except HttpError as error:
        return refusal(error, dialect)


def refusal(error: HttpError, dialect: Dialect = CHAT) -> web.Response:
    # SDKs retry every 5xx unless told otherwise, and a loop would only go round again.
    advice = {503: {"Retry-After": "1"}, 508: {"X-Should-Retry": "false"}}.get(error.status, {})
    return web.json_response(dialect.error(error), status=error.status, headers={"Via": VIA, **advice})


def _dialect(endpoint: re.Match[str] | None, request: web.Request) -> Dialect:
    if not endpoint:
        return MESSAGES if "anthropic-version" in request.headers else CHAT
    return CHAT if endpoint["chat"] else RESPONSES if endpoint["responses"] else MESSAGES


def _check_way(request: web.Request, inbound: Inbound) -> None:
    headers = request.headers
    if any(VIA in via for via in headers.getall("Via", ())):
        raise HttpError(508, "proxy_loop", "the upstream leads back to this proxy itself; give it the provider's URL")
    if headers.get("Upgrade", "").lower() == "websocket":
        # Codex falls back to HTTP at once on this status, and only after several tries on any other.
        raise HttpError(426, "websocket_unsupported", "WebSockets are not proxied; use HTTP")
    if not inbound.path.startswith("/") or ".." in re.split(r"[/\\;]", unquote(inbound.path)):
        raise HttpError(400, "invalid_path", "the path may not leave the upstream's base URL")
