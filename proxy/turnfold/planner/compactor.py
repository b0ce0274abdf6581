"""Joins the engine to the dialects under one policy. It has no I/O, and may run in any thread."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from msgspec.structs import replace

from turnfold.budget.budget import Budget
from turnfold.dialects import DIALECTS, writer
from turnfold.dialects.prefix_cache import ParsedPrefix
from turnfold.dialects.reader import Envelope, MessageCache, Reader, Request
from turnfold.engine import folding
from turnfold.engine.limits import HistoryLimits, RequestLimits, history_limits, room_of_a_fold, task_tokens
from turnfold.engine.points import FoldPoint, FoldPointFinder
from turnfold.engine.steps import RequestSteps
from turnfold.engine.strategies.summarize import Summarize
from turnfold.engine.strategy import Context
from turnfold.planner.fallback import FallbackChain
from turnfold.planner.offers import OfferShrinker
from turnfold.planner.records import FoldRecord, FoldResult
from turnfold.planner.step_writer import StepWriter
from turnfold.settings.policy import Policy
from turnfold.transcript import Edits, Message, Transcript

MAX_OPENING_SHARE = 0.4
"""Of the room. A turn's first round that is larger goes, even if the model then stops thinking."""

log = logging.getLogger(__name__)


class Compactor:
    """Reads requests, and makes and writes single folds. Which fold a request gets is the planner's choice."""

    def __init__(self, policy: Policy, cache: MessageCache) -> None:
        self.policy = policy
        self._readers = {name: cache.reader(dialect, policy.counter) for name, dialect in DIALECTS.items()}
        self._steps = RequestSteps.for_model(policy.strategy, policy.tools, policy.counter)
        self.offers = OfferShrinker(policy, self._readers)
        self._step_writer = StepWriter()
        self._chain = FallbackChain(policy, self._steps)
        self.strategy = self._chain.first
        # A conversation's head and budget seldom change.
        self._limits = lru_cache(maxsize=1024)(self._limits_for)

    def read(self, envelope: Envelope, headers: Mapping[str, str]) -> Request:
        return self._readers[envelope.dialect.name].read(envelope, headers)

    def counted_prefix(self, envelope: Envelope) -> ParsedPrefix | None:
        """Return the part of a body that `read` need not count again. Another counter's work is of no use."""
        prefix = envelope.prefix
        return prefix if prefix and prefix.was_counted_by(self._readers[envelope.dialect.name].messages) else None

    def point_finder(self, request: Request, budget: Budget, calibration: float) -> FoldPointFinder:
        history = request.history
        replaced = task_tokens(history) if self.strategy.replaces_task else 0
        limits = self._limits(history.fixed, replaced, budget, calibration)
        return FoldPointFinder(history, limits, self.strategy, self._steps)

    def next_point(self, request: Request, finder: FoldPointFinder, last: FoldPoint | None, at_end: bool) -> FoldPoint:
        """Return the point at which to fold a request that is under pressure: the newest one after `last`."""
        history = request.history

        def size_after(end: int) -> int:
            return self._chain.allowance(history, end, self._context(request, finder.limits, end)) - history.fixed

        found = None if at_end else finder.newest_point(last, size_after)
        if found and found is not last:
            return found
        return finder.point_at(last, len(history), size_after(len(history)))

    def early_summary_tokens(self, limits: HistoryLimits) -> int:
        """Return the room for a summary that is begun early, or 0. It takes a ledger to cover the rounds after one."""
        return self.strategy.early_summary_tokens(limits.target) if isinstance(self.strategy, Summarize) else 0

    def summary_span(self, request: Request, point: FoldPoint) -> tuple[int, int] | None:
        """Return the index up to which the strategy wants a summary, and the tokens that it may take."""
        prefix, context = self._prefix_and_context(request, point)
        return self.strategy.summary_span(folding.view_for(self.strategy, prefix, self._steps), context)

    def fold(self, request: Request, record: FoldRecord) -> FoldResult:
        """Make the fold that a record describes, for the first time or again."""
        prefix, context = self._prefix_and_context(request, record.point)
        if record.uses_summary:
            context = replace(context, summary=record.summary.text, summary_end=record.summary.watermark)
        result = self._chain.fold(record, prefix, context, partial(writer.apply, self.reader(request), prefix))
        calls = Counter(part.name for _, part in prefix.parts(range(len(prefix))) if part.kind == "call")
        return self._with_messages(request, replace(result, calls=calls), result.messages)

    def is_current(self, request: Request, result: FoldResult) -> bool:
        """Whether a result was made from the very bytes that this request starts with."""
        return result.prefix_hash == _prefix_hash(request, result.record.point)

    def rewrite(self, request: Request, result: FoldResult) -> FoldResult:
        """Apply a result's edits to this request's bytes, which differ in cache marks or the like."""
        prefix = request.history.prefix(result.record.point.end)
        return self._with_messages(request, result, writer.apply(self.reader(request), prefix, result.edits))

    def outgoing(self, request: Request, result: FoldResult) -> tuple[list[Message], Edits]:
        """Return the folded prefix and the later messages as the request steps leave them, with those steps' edits."""
        history, point = request.history, result.record.point
        messages = [*result.messages, *history.messages[point.end :]]
        messages = writer.without_lost_citations(self.reader(request), history, result.edits, messages)
        try:
            edits = self._steps.edits_after(history, point, result.edits)
            return self._step_writer.apply(self.reader(request), messages, edits, len(history)), edits
        except Exception as exc:  # the fold is still good without them
            log.warning("a request step failed", exc_info=exc)
            return messages, Edits()

    def growth_is_slow(self, request: Request, point: FoldPoint) -> bool:
        return self._steps.growth_is_slow(request.history, point)

    def outgoing_is_slow(self, request: Request, result: FoldResult) -> bool:
        return self._steps.is_slow(request.history, result.record.point, result.edits)

    def prepare(self, history: Transcript, point: FoldPoint) -> None:
        """Do ahead of time what `outgoing` may need for later requests with the fold at `point`."""
        self._steps.prepare(history, point)

    def reader(self, request: Request) -> Reader:
        return self._readers[request.envelope.dialect.name]

    def _limits_for(self, fixed: int, replaced: int, budget: Budget, calibration: float) -> HistoryLimits:
        """Convert the budget and the settings from the provider's tokens to the counter's."""
        counted, trigger = budget.counted(calibration), self.strategy.trigger
        by_tokens = (trigger.tokens or 0) / calibration
        by_share = (trigger.window_share or 0) * (counted.window or counted.tokens or 0)
        compact_to = self.policy.settings.compact_to
        limits = RequestLimits(
            budget=counted.tokens,
            compact_to=compact_to if compact_to < 1 else compact_to / calibration,
            trigger=int(min(filter(None, (by_tokens, by_share)), default=0)),
            window=counted.ceiling,
            working=counted.working,
            working_target=counted.working_target,
        )
        return history_limits(fixed, replaced, limits)

    def _context(self, request: Request, limits: HistoryLimits, end: int) -> Context:
        envelope = request.envelope
        needs_opening = envelope.dialect.needs_opening_thinking(envelope.fields, envelope.model)
        return Context(
            model=request.envelope.model,
            budget=request.history.fixed + room_of_a_fold(request.history, end, limits),
            target=request.history.fixed + limits.target,
            count=self.policy.counter,
            tools=self.policy.tools,
            floored=limits.floored,
            opening_room=int(MAX_OPENING_SHARE * limits.room) if needs_opening else 0,
        )

    def _prefix_and_context(self, request: Request, point: FoldPoint) -> tuple[Transcript, Context]:
        """Return what a strategy gets at a point. The sizes are the point's, so a fold is made again as at first."""
        prefix = request.history.prefix(point.end)
        context = replace(
            self._context(request, point.limits, point.end),
            allowance=prefix.fixed + point.size_after,
            round=len(prefix.starts) + 1,
            pressure=point.pressure,
        )
        return prefix, context

    def _with_messages(self, request: Request, result: FoldResult, messages: Sequence[Message]) -> FoldResult:
        envelope = request.envelope
        messages = writer.with_settings(self.reader(request), request.history, result.edits, messages)
        if result.edits and envelope.dialect.binds_thinking(envelope.model):
            messages = writer.without_thinking(self.reader(request), messages)
        return replace(result, messages=messages, prefix_hash=_prefix_hash(request, result.record.point))


def _prefix_hash(request: Request, point: FoldPoint) -> int:
    return hash(tuple([message.raw for message in request.history.messages[: point.end]]))
