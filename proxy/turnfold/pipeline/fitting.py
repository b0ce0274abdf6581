"""Reads a request, finds what is known of its conversation, and has the planner fit it to a budget."""

import asyncio
from copy import copy
from functools import partial

from msgspec.structs import replace

from turnfold.budget.budget import Budget, ModelLimit, needs_window
from turnfold.budget.discovery import model_key
from turnfold.dialects import writer
from turnfold.dialects.reader import Envelope, Reader
from turnfold.engine import written_history
from turnfold.learning.state import ConversationState
from turnfold.pipeline.attempt import Attempt
from turnfold.pipeline.context import RequestContext
from turnfold.pipeline.reading import by_size
from turnfold.pipeline.side_requests import is_own_compaction, is_side_request
from turnfold.pipeline.summary_calls import ReportAlone, SummaryCalls
from turnfold.planner.keys import Keys
from turnfold.planner.planner import FoldPlanner, FoldRequest, Outgoing
from turnfold.reports.report import printable
from turnfold.store import codec

AFTER_OVERFLOW = 0.6
"""Of a refused history in one text: the most to try next. A fold would go well below its budget too."""


class Fitter:
    """Fits one request to a budget, as often as it is tried."""

    def __init__(self, context: RequestContext, state: ConversationState, report_alone: ReportAlone) -> None:
        self._context = context
        self.state = state
        self.summaries = SummaryCalls(context, state, report_alone)

        policy, history = context.policy, state.request.history
        route = context.envelope.dialect.route(context.head.path)
        self._is_own_compaction = (route and route.compacts) or is_own_compaction(state.request, context.head.headers)
        plans_ahead = policy.settings.has_working_budget or policy.strategy.needs_summary
        self.is_side_request = self._is_own_compaction or (plans_ahead and is_side_request(history))
        self._text_limit = history.tokens
        self._own_envelope: Envelope | None = None
        """Of a repeat, which is planned under the name of another model."""

    @classmethod
    async def open(cls, context: RequestContext, report_alone: ReportAlone) -> "Fitter":
        """Read a request, and load the state of its conversation."""
        services, envelope = context.services, context.envelope
        fitter = await cls._load(context, report_alone)
        if envelope.dialect.is_repeat(envelope.fields):
            first = copy(context)
            first.envelope = replace(envelope, model=services.repeats.first_model(context.caller, fitter.state.request))
            first.policy = services.policies.for_request(first.envelope.model, context.head.headers)
            fitter = await cls._load(first, report_alone)
            fitter.is_side_request, fitter._own_envelope = True, envelope
        elif envelope.dialect.may_be_repeated(context.head.headers):
            services.repeats.note(context.caller, fitter.state.request)
        return fitter

    @classmethod
    async def _load(cls, context: RequestContext, report_alone: ReportAlone) -> "Fitter":
        services, envelope, price_step = context.services, context.envelope, None
        if context.policy.settings.has_working_budget:
            traits = await services.model_traits.traits(context.upstream, envelope.model, context.keyed_headers)
            price_step = traits.price_step
            if traits.is_local:
                context.policy = context.policy.on_local_server or context.policy
        policy = context.policy
        compactor = services.compactors[policy]
        read = partial(compactor.read, envelope, context.head.headers)
        request = await by_size(envelope.body, compactor.counted_prefix(envelope), read)

        keys = Keys(request, policy.signature, context.caller, context.upstream.settings.url, shadow=context.is_shadow)
        window = await _window(context)
        if not window:
            _warn_of_no_window(context)
        state = await services.learning.load(request, keys, policy.settings, window, only_counts=context.only_counts)
        state.price_step = price_step
        return cls(context, state, report_alone)

    async def plan(self, budget: Budget, *, after_overflow: bool = False, is_trial: bool = False) -> Outgoing:
        services, state = self._context.services, self.state
        job = FoldRequest(
            state.request,
            state.keys,
            replace(budget, working=None) if self.is_side_request else budget,
            state.calibration,
            has_folded=state.record.folded,
            last_room=state.record.room,
            last_offer_basis=state.record.offer_basis,
            after_overflow=after_overflow,
            is_side_request=self.is_side_request or is_trial,
            is_own_compaction=self._is_own_compaction,
            is_trial=is_trial,
        )
        planner = FoldPlanner(services.compactors[self._context.policy], services.fold_cache, job)
        planned = await services.plan_runner.run(planner.plan(), partial(self.summaries.write, budget))
        if self._own_envelope:
            return replace(planned, request=replace(planned.request, envelope=self._own_envelope))
        if self._is_own_compaction and not state.request.history.starts:
            return await asyncio.to_thread(self._shortened, planned, after_overflow)
        return planned

    def keep(self, trial: Outgoing) -> None:
        """Store the fold of a trial, so that later requests go on from it."""
        if trial.fold_key and trial.result:
            self._context.services.store.put(trial.fold_key, codec.encode(trial.result.record))
        self.state.learn_from_request(trial)

    def prepare(self, sent: Outgoing) -> None:
        """Begin the work that later requests with this fold would wait for."""
        services = self._context.services
        if sent.result and not self.is_side_request:
            compactor = services.compactors[self._context.policy]
            services.work_ahead.begin(partial(compactor.prepare, sent.request.history, sent.result.record.point))

    async def to_send(self, attempt: Attempt) -> Outgoing:
        """Return what really goes upstream for an attempt."""
        context, planned = self._context, attempt.planned
        sent = planned.unchanged() if attempt.is_original or context.is_shadow else planned
        if not attempt.thinking_from:
            return sent
        end = max(0, len(sent.messages) - (len(sent.request.history) - attempt.thinking_from))
        older = await asyncio.to_thread(writer.without_thinking, self._reader, sent.messages[:end])
        if older == list(sent.messages[:end]):
            return sent
        return replace(sent, messages=[*older, *sent.messages[end:]], is_edited=True)

    async def fits_window(self) -> bool:
        """Whether the model may take the request as it came, whatever budget the user has set."""
        state, window = self.state, self.state.budget().window
        if not window and (found := await _discovered_window(self._context)):
            window = found.tokens
        return not window or state.request.history.tokens * state.calibration <= window

    async def check_window(self) -> None:
        """Ask for the model's window again, since a refusal has put it in doubt."""
        context = self._context
        context.services.discovery.doubt(context.upstream, context.envelope.model)
        self.state.window = await _window(context)

    @property
    def _reader(self) -> Reader:
        context = self._context
        return context.services.messages.reader(context.envelope.dialect, context.policy.counter)

    def _shortened(self, planned: Outgoing, after_overflow: bool) -> Outgoing:
        """Return an agent's request for a summary, which holds its history as one text, within the limit."""
        history = planned.request.history
        limit = planned.budget.counted(planned.calibration).tokens or history.tokens
        self._text_limit = min(limit, int(AFTER_OVERFLOW * self._text_limit) if after_overflow else history.tokens)
        if history.tokens <= self._text_limit:
            return planned
        edits = written_history.within(history, self._text_limit, self._context.policy.counter)
        return replace(planned, messages=writer.apply(self._reader, history, edits), is_edited=bool(edits))


def _warn_of_no_window(context: RequestContext) -> None:
    services, settings, model = context.services, context.policy.settings, context.envelope.model
    if not (settings.budget or settings.context_window) and services.discovery.is_unknown(context.upstream, model):
        services.learning.warn_once(
            model_key(context.upstream, model),
            f"{printable(model)}: no window is known for this model, so its first overflow has to teach the limit; "
            "set context_window or --budget to spare that",
        )


async def _window(context: RequestContext) -> ModelLimit | None:
    is_needed = needs_window(context.policy.settings) or context.envelope.requested_window
    return await _discovered_window(context) if is_needed else None


async def _discovered_window(context: RequestContext) -> ModelLimit | None:
    discovery, envelope = context.services.discovery, context.envelope
    return await discovery.window(context.upstream, envelope.model, context.keyed_headers, context.caller, envelope)
