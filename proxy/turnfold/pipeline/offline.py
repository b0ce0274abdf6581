"""Compacts requests with no network and no store: for the library, `compact` and `replay`."""

import json
import time
from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache

from turnfold.dialects import DIALECTS, Dialect, rawjson, writer
from turnfold.dialects.reader import Envelope, MessageCache, Request
from turnfold.engine.points import FoldPoint
from turnfold.errors import ConfigError, UnknownShape
from turnfold.pipeline import catalogue, reporting
from turnfold.pipeline.budgets import budget_for
from turnfold.pipeline.compactor import Compactor, Made
from turnfold.reports.report import Fallback, Report
from turnfold.settings.loading import validated
from turnfold.settings.models import ModelSettings, Settings
from turnfold.settings.policy import Policies
from turnfold.settings.problems import suggestion

NO_SUMMARISER = "only the proxy can call a summariser"


class Offline:
    """Sends what a proxy with these settings would send before it has learned anything from a provider."""

    def __init__(self, policies: Policies) -> None:
        self._policies = policies
        cache = MessageCache(policies.settings.limits.cache)
        self._compactors = {policy: Compactor(policy, cache) for policy in policies}
        self._made: LRUCache[object, Made] = LRUCache(8)

    def compact(self, dialect: Dialect, body: bytes) -> tuple[bytes, Report]:
        """Raises UnknownShape if `body` is no request, and HttpError if it is past a limit."""
        started = time.perf_counter()
        envelope = Envelope.open(dialect, body)
        policy = self._policies.for_model(envelope.model)
        compactor, settings = self._compactors[policy], policy.settings
        request = compactor.read(envelope, {})
        found = None if settings.budget or settings.context_window else catalogue.window(envelope.model)
        budget = budget_for(settings, envelope.max_output, found)
        walk = compactor.walk(request, budget, 1)

        report, made, sent = reporting.blank(envelope, policy), None, request.history.messages
        if walk.pressure(None, len(sent)):
            made, is_new = self._fold(compactor, request, compactor.locate(request, walk, None, at_end=False))
            if walk.pressure(made.counted, len(sent)):
                made, is_new = self._fold(compactor, request, compactor.locate(request, walk, None, at_end=True))
            if made.edits:
                sent = compactor.outgoing(request, made)
                body, report.fold = writer.body_with(request, sent), "new" if is_new else "reused"
        reporting.fill(report, request, budget, walk, sent, made)
        report.elapsed_ms = round((time.perf_counter() - started) * 1000, 2)
        return body, report

    def _fold(self, compactor: Compactor, request: Request, point: FoldPoint) -> tuple[Made, bool]:
        prefix = b"".join([message.digest for message in request.history.messages[: point.end]])
        key = (
            compactor,
            request.envelope.dialect,
            request.envelope.model,
            request.history.fixed,
            point,
            prefix,
        )
        known = self._made.get(key)
        failed = [Fallback(compactor.policy.strategy_name, NO_SUMMARISER)] * compactor.summarises
        self._made[key] = made = (
            compactor.current(request, known) if known else compactor.make(request, point, "", failed)
        )
        return made, not known


def compact(
    request: Mapping[str, Any], *, dialect: str = "chat", **settings: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Compact a request body, and return the new body with its report. `request` is not changed.

    `dialect` is `chat`, `responses` or `messages`. The other arguments are a model's settings from the
    configuration file, such as `budget="32k"` or `strategy="trim"`; a wrong one raises ConfigError.
    A request that turnfold cannot read comes back as it is, with the reason under `skipped`.
    """
    if dialect not in DIALECTS:
        raise ConfigError(f"unknown dialect {dialect!r}; {suggestion(dialect, DIALECTS)}")
    policies = Policies(Settings(defaults=validated(ModelSettings, settings)))
    body = rawjson.encode(dict(request))
    try:
        body, report = Offline(policies).compact(DIALECTS[dialect], body)
    except UnknownShape as reason:
        report = reporting.blank(Envelope(DIALECTS[dialect], body, {}, ""), policies.default)
        report.skipped = str(reason)
    return json.loads(body), report.to_dict()
