"""Compacts requests with no network and no store: for the library, `compact` and `replay`."""

import time
from typing import Any, TypeVar

from cachetools import LRUCache

from turnfold.budget import catalogue
from turnfold.budget.budget import FROM_REQUEST, ModelLimit, budget_for, needs_window, with_working_budget
from turnfold.dialects import Dialect
from turnfold.dialects.reader import Envelope, MessageCache, Request
from turnfold.engine.points import FoldPoint
from turnfold.pipeline import report_builder
from turnfold.pipeline.side_requests import is_own_compaction
from turnfold.planner.cache import MADE_HERE, MAX_FOLDS, FoldCache
from turnfold.planner.compactor import Compactor
from turnfold.planner.effects import AwaitSummary, Compute, Effect, FindSummary, LookUp, Plan, RunOnce, Save, Summarize
from turnfold.planner.keys import Keys
from turnfold.planner.planner import FoldPlanner, FoldRequest, Outgoing
from turnfold.planner.records import FoldRecord, SummaryRecord
from turnfold.planner.summaries import SummaryPlanner
from turnfold.reports.report import Report
from turnfold.settings.policy import Policies, Policy

NO_SUMMARIZER = "only the proxy can call a summariser"

Result = TypeVar("Result")


class MemoryRunner:
    """Does what the planner asks at once, with a dictionary for a store and no summarizer."""

    def __init__(self) -> None:
        self._records: LRUCache[str, FoldRecord] = LRUCache(MAX_FOLDS)

    def run(self, plan: Plan[Result]) -> Result:
        """Do what a plan asks, and return its result."""
        try:
            effect = next(plan)
            while True:
                effect = plan.send(self._perform(effect))
        except StopIteration as end:
            result: Result = end.value
            return result

    def _perform(self, effect: Effect) -> Any:
        match effect:
            case LookUp(keys):
                return next(((key, self._records[key]) for key in keys if key in self._records), None)
            case Save(key, record):
                self._records[key] = record
                return None
            case Compute(function):
                return function()
            case Summarize(previous=previous):
                return SummaryRecord(previous, NO_SUMMARIZER)
            case FindSummary() | AwaitSummary():
                return None
            case RunOnce(plan=plan):
                return self.run(plan)


class MemoizingRunner(MemoryRunner):
    """Finds no stored fold, so that each request's fold follows from its history alone. It makes none twice."""

    def __init__(self) -> None:
        super().__init__()
        self._made: LRUCache[tuple[str, FoldPoint], Any] = LRUCache(MAX_FOLDS)

    def _perform(self, effect: Effect) -> Any:
        match effect:
            case LookUp() | Save():
                return None
            case RunOnce(key=key, point=point):
                if (key, point) not in self._made:
                    self._made[key, point] = super()._perform(effect)
                return self._made[key, point]
        return super()._perform(effect)


class Offline:
    """Sends what a proxy with these settings would send before it has learned anything from a provider.

    If it `follows` conversations, their successive requests go on from its folds. It is not for several threads.
    """

    def __init__(self, policies: Policies, *, follows: bool = True) -> None:
        self._follows = follows
        self.policies = policies
        self._messages = MessageCache(policies.settings.limits.cache)
        self._compactors = {policy: Compactor(policy, self._messages) for policy in policies}
        self._cache = FoldCache()
        self._runner = MemoryRunner() if follows else MemoizingRunner()

    def compact(self, dialect: Dialect, body: bytes) -> tuple[bytes, Report]:
        """Return the body to send in place of `body`, and its report."""
        started = time.perf_counter()
        outgoing = self.fit(self.read(dialect, body))
        report = report_builder.build(outgoing, self._cache.use(outgoing.fold_key) if self._follows else MADE_HERE)
        return outgoing.body(), report_builder.timed(report, started)

    def read(self, dialect: Dialect, body: bytes) -> Request:
        """Parse and count a body. Raises UnknownShape if it is no request, and HttpError if it is past a limit."""
        envelope = Envelope.open(dialect, body, self._messages.prefixes.find(body))
        return self._compactors[self._policy(envelope.model)].read(envelope, {})

    def fit(self, request: Request, window: ModelLimit | None = None, calibration: float = 1) -> Outgoing:
        """Return the history to send in place of the request's own. `window` takes the place of the catalogue's."""
        envelope = request.envelope
        policy = self._policy(envelope.model)
        if requested := envelope.requested_window:
            window = ModelLimit(requested, FROM_REQUEST)
        else:
            window = (window or catalogue.window(envelope.model)) if needs_window(policy.settings) else None
        budget = budget_for(policy.settings, envelope.max_output, window, fixed=request.history.fixed)
        price_step = catalogue.price_step(envelope.model) if policy.settings.working_budget == "auto" else None
        budget = with_working_budget(budget, policy.settings, request.history.fixed, price_step)
        keys = Keys(request, policy.signature)
        job = FoldRequest(request, keys, budget, calibration, is_own_compaction=is_own_compaction(request, {}))
        return self._runner.run(FoldPlanner(self._compactors[policy], self._cache, job).plan())

    def wants_summary(self, outgoing: Outgoing) -> bool:
        """Return whether a proxy would have begun the next fold's summary once this request had gone out."""
        request = outgoing.with_other_tools or outgoing.request
        policy = self.policies.for_model(request.envelope.model)
        if not policy.strategy.needs_summary:
            return False
        compactor = self._compactors[policy]
        points = compactor.point_finder(request, outgoing.budget, outgoing.calibration)
        last = outgoing.result.record.settled_point if outgoing.result else None
        return SummaryPlanner(compactor, request, Keys(request, policy.signature), points).is_wanted(last)

    def _policy(self, model: str) -> Policy:
        policy = self.policies.for_model(model)
        return policy.on_local_server or policy
