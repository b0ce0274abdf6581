"""Joins the engine to the dialects under one policy. It has no I/O, and may run in any thread."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnfold.dialects import DIALECTS, writer
from turnfold.dialects.reader import Envelope, MessageCache, Reader, Request
from turnfold.engine import folding, guard, notes
from turnfold.engine.limits import Limits, Sizes, limits_for
from turnfold.engine.points import FoldPoint, Walk
from turnfold.engine.strategies import BUILT_IN, FALLBACKS, USUAL_FALLBACKS
from turnfold.engine.strategy import Context, Fold, Strategy
from turnfold.errors import BrokenFold, TurnfoldError, describe
from turnfold.pipeline.budgets import Budget
from turnfold.pipeline.deadline import WithDeadline
from turnfold.reports.report import Fallback
from turnfold.settings.policy import Policy
from turnfold.transcript import Edits, Message, Transcript

log = logging.getLogger(__name__)


class Made(Struct, frozen=True):
    """A fold, and the prefix that it gives."""

    point: FoldPoint
    strategy: str
    fold: Fold
    edits: Edits
    fallbacks: tuple[Fallback, ...]
    pairings: tuple[guard.Pairing, guard.Pairing]
    size: int
    """The real tokens after the head."""
    messages: Sequence[Message] = ()
    source: int = 0
    """A hash of the exact bytes that `messages` were made from."""

    @property
    def counted(self) -> FoldPoint:
        """The point to walk on from. Only a custom strategy can take more than it promised."""
        return replace(self.point, restart=max(self.point.restart, self.size))


class Compactor:
    def __init__(self, policy: Policy, cache: MessageCache) -> None:
        self.policy = policy
        self._readers = {name: Reader(dialect, policy.counter, cache) for name, dialect in DIALECTS.items()}
        name, self.strategy = policy.strategy_name, policy.strategy
        self.summarises = type(policy.strategy).summary_span is not Strategy.summary_span
        if name not in BUILT_IN:
            self.strategy = WithDeadline(name, policy.strategy, policy.settings.strategy_timeout)

    @cached_property
    def _chain(self) -> dict[str, Strategy]:
        """The strategy, then each simpler one that may stand in for it."""
        names = FALLBACKS.get(self.policy.strategy_name, USUAL_FALLBACKS)
        simpler = {name: BUILT_IN[name](BUILT_IN[name].Options()) for name in names}
        return {self.policy.strategy_name: self.strategy, **simpler}

    def read(self, envelope: Envelope, headers: Mapping[str, str]) -> Request:
        return self._readers[envelope.dialect.name].read(envelope, headers)

    def walk(self, request: Request, budget: Budget, calibration: float) -> Walk:
        trigger, compact_to, budget = (
            self.strategy.trigger,
            self.policy.settings.compact_to,
            budget.counted(calibration),
        )
        by_tokens = (trigger.tokens or 0) / calibration
        by_share = (trigger.window_share or 0) * (budget.window or budget.tokens or 0)
        sizes = Sizes(
            budget=budget.tokens,
            compact_to=compact_to if compact_to < 1 else compact_to / calibration,
            trigger=int(min(by_tokens or by_share, by_share or by_tokens)),
            window=budget.ceiling,
        )
        return Walk(
            request.history,
            limits_for(request.history, sizes, self.strategy),
            self.strategy,
            self.policy.tools,
        )

    def locate(self, request: Request, walk: Walk, last: FoldPoint | None, *, at_end: bool) -> FoldPoint:
        """The newest fold point of a request that is under pressure."""
        history, limits = request.history, walk.limits
        view = notes.with_content(history, self.policy.tools)
        context = self._context(request, limits)

        def restart(end: int) -> int:
            for strategy in self._chain.values():
                try:
                    return strategy.allowance(view, end, context) - history.fixed
                except Exception:  # making the fold meets the same fault, and reports it
                    continue
            return limits.target

        found = None if at_end else walk.last_point(last, restart)
        if found and found is not last:
            return found
        return FoldPoint(
            len(history), restart(len(history)), limits, walk.pressure(last, len(history)) or "token_pressure"
        )

    def summary_span(self, request: Request, point: FoldPoint) -> tuple[int, int] | None:
        prefix, context = self._at(request, point)
        return self.strategy.summary_span(notes.with_content(prefix, context.tools), context)

    def make(self, request: Request, point: FoldPoint, summary: str = "", failed: Sequence[Fallback] = ()) -> Made:
        """Run the first strategy that works and has not `failed` at this point before. If none does, change nothing."""
        prefix, context = self._at(request, point)
        reader = self._readers[request.envelope.dialect.name]
        fallbacks, before = list(failed), guard.pairing(prefix)
        for name, strategy in self._chain.items():
            if any(fallback.strategy == name for fallback in failed):
                continue
            try:
                own = replace(context, summary=summary)
                if fallbacks:
                    view = notes.with_content(prefix, context.tools)
                    own = replace(context, allowance=strategy.allowance(view, point.end, context))
                fold, edits = folding.run(strategy, prefix, own)
                fold = replace(fold, stats=msgspec.to_builtins(dict(fold.stats), str_keys=True))
                folded = prefix.with_messages(writer.apply(reader, prefix, edits))
                folding.verify(prefix, folded, edits, context)
            except Exception as fault:  # the one boundary for a faulty strategy
                if not isinstance(fault, TurnfoldError):
                    log.warning("the strategy %s raised", name, exc_info=fault)
                refused = "the guard refused it: " if isinstance(fault, BrokenFold) else ""
                fallbacks.append(Fallback(name, refused + describe(fault)))
                continue
            pairings = (before, guard.pairing(folded))
            made = Made(point, name, fold, edits, tuple(fallbacks), pairings, folded.tokens - prefix.fixed)
            return self._with_messages(request, made, folded.messages)
        unchanged = Made(point, self.policy.strategy_name, Fold(), Edits(), tuple(fallbacks), (before, before), 0)
        return self._with_messages(request, unchanged, prefix.messages)

    def is_current(self, request: Request, made: Made) -> bool:
        return made.source == _source(request, made.point)

    def current(self, request: Request, made: Made) -> Made:
        """The fold on the bytes of the request in hand, whose cache marks may have moved."""
        if self.is_current(request, made):
            return made
        prefix, _ = self._at(request, made.point)
        return self._with_messages(
            request, made, writer.apply(self._readers[request.envelope.dialect.name], prefix, made.edits)
        )

    def outgoing(self, request: Request, made: Made) -> list[Message]:
        """The folded prefix, and the rest as the client sent it."""
        history, end = request.history, made.point.end
        rest = history.messages[end:]
        if restored := notes.restorations(history, made.edits, end, self.policy.tools):
            rest = writer.apply(self._readers[request.envelope.dialect.name], history, Edits(texts=restored))[end:]
        return [*made.messages, *rest]

    def _with_messages(self, request: Request, made: Made, messages: Sequence[Message]) -> Made:
        envelope = request.envelope
        if made.edits and envelope.dialect.binds_thinking(envelope.model):
            messages = writer.without_thinking(self._readers[envelope.dialect.name], messages)
        return replace(made, messages=messages, source=_source(request, made.point))

    def _context(self, request: Request, limits: Limits) -> Context:
        fixed, policy = request.history.fixed, self.policy
        return Context(request.envelope.model, fixed + limits.room, fixed + limits.target, policy.counter, policy.tools)

    def _at(self, request: Request, point: FoldPoint) -> tuple[Transcript, Context]:
        """The sizes come from the point, so a remembered fold is made again as it was made at first."""
        history = request.history
        prefix = history if point.end == len(history) else history.with_messages(history.messages[: point.end])
        context = self._context(request, point.limits)
        turn = len(prefix.starts) + 1
        return prefix, replace(context, allowance=history.fixed + point.restart, round=turn, pressure=point.pressure)


def _source(request: Request, point: FoldPoint) -> int:
    return hash(tuple([message.raw for message in request.history.messages[: point.end]]))
