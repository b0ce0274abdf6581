"""Chooses the model, the upstream and the key with which a summary is asked for.

The caller's key goes to the request's own upstream alone. An operator's key is spent only on callers that
the operator has let in.
"""

import re
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace
from multidict import CIMultiDict

from turnfold.dialects import CHAT, DIALECTS, MESSAGES, Dialect
from turnfold.engine.strategies.summarize import SummarizeOptions
from turnfold.errors import SummaryFailed
from turnfold.pipeline import callers
from turnfold.pipeline.budgets import Budget, budget_for
from turnfold.pipeline.callers import Inbound
from turnfold.pipeline.services import Services
from turnfold.pipeline.summariser import Line
from turnfold.pipeline.upstreams import Connection, is_loopback
from turnfold.settings.models import Settings

ANTHROPIC_VERSION = "2023-06-01"
UNCALIBRATED = 1.25
"""Another model's count is not known, and can be this many times the counter's."""
# These tell of the client's own request, and would be false for another.
NOT_REUSED = frozenset({"accept-encoding", "idempotency-key", "x-codex-turn-metadata"})

_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")


async def line_for(services: Services, options: SummarizeOptions, own: Line, caller: bytes, inbound: Inbound) -> Line:
    """`own` is the way of the request itself. Raises SummaryFailed if the caller may not use the summariser."""
    model = options.model or own.model
    policy = services.policies.for_model(model)
    upstream = services.upstreams[options.upstream or policy.upstream]
    is_own = upstream is own.upstream
    dialect = DIALECTS[options.dialect or (own.dialect if is_own else CHAT).name]

    if is_own and not options.api_key:
        headers = CIMultiDict([item for item in own.headers.items() if item[0].lower() not in NOT_REUSED])
    else:
        key = options.api_key or upstream.settings.api_key
        if key and not _is_let_in(services.settings, inbound):
            raise SummaryFailed("the summariser's key is only for callers with one of access.client_keys")
        # On the request's own upstream, the caller's choice shows which header that provider reads.
        like = own.headers if is_own and dialect is own.dialect else {}
        headers = _fresh_headers(dialect, key.get_secret_value().strip() if key else None, like)
    headers.update({"Content-Type": "application/json", "Accept": "application/json"})
    if dialect is MESSAGES:
        headers.setdefault("anthropic-version", ANTHROPIC_VERSION)

    target = _beside(own, options, dialect) if is_own else upstream.target(Inbound(f"/v1{dialect.path}", "", headers))
    line = replace(own, upstream=upstream, target=target, headers=headers, dialect=dialect, model=model)
    if is_own and model == own.model and not options.context_window:
        return line
    return replace(line, budget=await _budget(services, options, upstream, model, headers, caller))


def _is_let_in(settings: Settings, inbound: Inbound) -> bool:
    """The summary comes before the provider has seen the caller's own key, so that key vouches for nothing."""
    if not settings.access.client_keys:
        return is_loopback(settings.listen.host)
    return bool(callers.holding_client_keys(inbound.headers, settings.access).intersection(callers.KEY_HEADERS))


def _fresh_headers(dialect: Dialect, key: str | None, like: Mapping[str, str]) -> CIMultiDict[str]:
    """Nothing of the caller's: not its key, and not its cookies, organisation or project."""
    usual = "x-api-key" if dialect is MESSAGES else "authorization"
    key_header = next((name for name in callers.KEY_HEADERS if name in like), usual)
    return callers.with_key({"Via": callers.VIA, key_header: ""}, key)


def _beside(own: Line, options: SummarizeOptions, dialect: Dialect) -> str:
    """The request's own path and query, which a provider such as Azure needs, with the summariser's endpoint."""
    path, _, query = own.target.partition("?")
    path = path[: path.rindex(own.dialect.path)] + dialect.path
    if options.model:
        path = _DEPLOYMENT.sub(quote(options.model, safe=""), path)
    if options.api_key:
        query = "&".join(field for field in query.split("&") if not field.startswith("key="))
    return f"{path}?{query}" if query else path


async def _budget(
    services: Services,
    options: SummarizeOptions,
    upstream: Connection,
    model: str,
    headers: Mapping[str, str],
    caller: bytes,
) -> Budget:
    settings = services.policies.for_model(model).settings
    if options.context_window:
        settings = settings.model_copy(update={"budget": None, "context_window": options.context_window})
    # A budget meant for all models says nothing of this one's window, which may well be smaller.
    found = await services.window(settings.model_copy(update={"budget": None}), upstream, model, headers, caller)
    budgets = [budget_for(settings, None, found), budget_for(settings.model_copy(update={"budget": None}), None, found)]
    return min(budgets, key=lambda budget: budget.tokens or float("inf")).counted(UNCALIBRATED)
