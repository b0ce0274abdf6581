"""Chooses the model, the upstream and the key with which a summary is asked for."""

import re
from urllib.parse import quote

from msgspec.structs import replace
from multidict import CIMultiDict

from turnfold.dialects import CHAT, DIALECTS, MESSAGES
from turnfold.engine.strategies.summarize import SummarizeOptions
from turnfold.pipeline import callers
from turnfold.pipeline.budgets import budget_for
from turnfold.pipeline.callers import Inbound
from turnfold.pipeline.services import Services
from turnfold.pipeline.summariser import Line

ANTHROPIC_VERSION = "2023-06-01"
UNCALIBRATED = 1.25
"""Another model's count is not known, and can be this many times the counter's."""
# These tell of the client's own request, and would be false for another.
NOT_REUSED = frozenset({"content-encoding", "accept-encoding", "idempotency-key", "x-codex-turn-metadata"})

_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")


async def line_for(services: Services, options: SummarizeOptions, own: Line, caller: bytes) -> Line:
    """`own` is the way of the request itself. The caller's key goes nowhere else."""
    model = options.model or own.model
    policy = services.policies.for_model(model)
    upstream = services.upstreams[options.upstream or policy.upstream]
    key = options.api_key or upstream.settings.api_key
    if upstream is own.upstream:
        dialect = DIALECTS[options.dialect or own.dialect.name]
        headers = CIMultiDict([item for item in own.headers.items() if item[0].lower() not in NOT_REUSED])
        path, _, query = own.target.partition("?")
        path = path[: path.rindex(own.dialect.path)] + dialect.path
        if options.model:
            path = _DEPLOYMENT.sub(quote(model, safe=""), path)
        target = f"{path}?{query}" if query else path
    else:
        dialect = DIALECTS[options.dialect or CHAT.name]
        headers = CIMultiDict({"Via": callers.VIA})
        if dialect is MESSAGES:
            headers.update({"anthropic-version": ANTHROPIC_VERSION, "x-api-key": ""})
        target = upstream.target(Inbound(f"/v1{dialect.path}", "", headers))
        headers = callers.with_key(headers, key.get_secret_value() if key else None)
    if options.api_key:
        headers = callers.with_key(headers, options.api_key.get_secret_value())
    headers.update({"Content-Type": "application/json", "Accept": "application/json"})

    line = replace(own, upstream=upstream, target=target, headers=headers, dialect=dialect, model=model)
    if model == own.model and upstream is own.upstream and not options.context_window:
        return line
    settings = policy.settings
    if options.context_window:
        settings = settings.model_copy(update={"budget": None, "context_window": options.context_window})
    found = await services.window(settings, upstream, model, headers, caller)
    return replace(line, budget=budget_for(settings, None, found).counted(UNCALIBRATED))
