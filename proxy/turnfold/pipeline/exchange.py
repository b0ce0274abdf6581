"""The way of one request through the proxy: read it, fit it, and learn from the reply."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Sequence
from typing import TypeVar
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from turnfold.dialects import MESSAGES, Dialect, writer
from turnfold.dialects.base import Usage, is_set
from turnfold.dialects.messages import BINDING_BETA, drop_stale_thinking
from turnfold.dialects.reader import Envelope, Request
from turnfold.dialects.refusals import Refusal
from turnfold.engine.strategies.summarize import SummarizeOptions
from turnfold.errors import HttpError, SummaryFailed, UnknownShape, describe
from turnfold.pipeline import callers, reporting
from turnfold.pipeline.budgets import Budget, Limit, budget_for
from turnfold.pipeline.calibration import Reading
from turnfold.pipeline.callers import Inbound
from turnfold.pipeline.folds import Job
from turnfold.pipeline.lessons import Knowledge
from turnfold.pipeline.memory import Keys, Summary
from turnfold.pipeline.services import Services
from turnfold.pipeline.summariser import Line, Summariser
from turnfold.pipeline.summary_line import line_for
from turnfold.reports.log import log_report
from turnfold.transcript import Message

INLINE_BYTES = 96 * 1024
"""A larger body is read in a thread. For a smaller one the hand-over would cost more than the work."""
MOST_RECOVERIES = 2
BYPASS = "X-Turnfold-Bypass"

_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class _Subject(Struct):
    """A request that turnfold understands, with what is known of its conversation."""

    request: Request
    caller: bytes
    keys: Keys
    known: Knowledge
    window: Limit | None
    budget: Budget = Budget()
    sent: Sequence[Message] = ()
    counted: int = 0


class Exchange:
    """`body` and `headers` are what goes to `target` on `upstream`. Each recovery changes them."""

    def __init__(self, services: Services, envelope: Envelope, inbound: Inbound, *, only_counts: bool) -> None:
        self._services, self._envelope, self._inbound, self._only_counts = (
            services,
            envelope,
            inbound,
            only_counts,
        )
        self._policy = policy = services.policies.for_model(envelope.model)
        self._compactor = services.compactors[policy]
        self._subject: _Subject | None = None
        self._recoveries = 0
        self._drops_thinking = False
        self.dialect = envelope.dialect
        self.upstream = services.upstreams[policy.upstream]
        self.target = self.upstream.target(inbound)
        self.headers = callers.upstream_headers(inbound, self.upstream.settings, services.settings.access)
        self.received = self.body = envelope.body
        self.report = reporting.blank(envelope, policy)

    @classmethod
    async def open(
        cls, services: Services, dialect: Dialect, inbound: Inbound, body: bytes, *, only_counts: bool = False
    ) -> "Exchange":
        """Raises HttpError for a request that is refused. Any other fault leaves the request as it came."""
        started = time.perf_counter()
        try:
            envelope = await _by_size(body, lambda: Envelope.open(dialect, body))
        except UnknownShape:
            envelope = Envelope(dialect, body, {}, "")
        if deployment := _DEPLOYMENT.search(inbound.path):
            # Azure goes by the path, whatever the body says.
            name = unquote(deployment[1])
            named = services.policies.for_model(name) is not services.policies.default
            envelope = replace(envelope, model=name if named else envelope.model or name)
        exchange = cls(services, envelope, inbound, only_counts=only_counts)
        try:
            await exchange._read()
            await exchange._fit()
        except HttpError:
            raise
        except Exception as fault:  # fail open
            exchange._give_up(fault)
        exchange._announce(started)
        return exchange

    async def recover(self, refusal: Refusal) -> bool:
        """Learn from the provider's refusal. True if `body` has changed and is worth sending."""
        if self._services.settings.shadow or self._is_bypassed:
            return False
        started, refused = time.perf_counter(), self.body
        try:
            if refusal.cause == "overflow" and self._subject:
                await self._fold_deeper(self._subject, refusal)
            elif refusal.cause == "stale_thinking":
                await self._allow_dropping_thinking()
        except Exception as fault:  # the client then gets the provider's own error
            log.warning("recovering from a refusal failed", exc_info=fault)
            return False
        if self.body == refused:
            return False
        self._recoveries += 1
        self._announce(started)
        return True

    def finish(self, usage: Usage | None) -> None:
        """Learn from a reply that was no error."""
        subject = self._subject
        if not subject or self._only_counts:
            return
        self._services.discovery.saw_reply(self.upstream, self._envelope.model)
        subject.known.confirm_guess(subject.window)
        if not usage or not self._policy.settings.calibrate or subject.request.hosts_tools:
            return
        sent, counted = subject.sent, subject.counted
        if self._services.settings.shadow:
            sent, counted = subject.request.history.messages, subject.request.history.tokens
        if any(message.has_media for message in sent):
            return
        fields = self._envelope.fields
        edited_upstream = is_set(fields, "context_management") or fields.get("truncation") == b'"auto"'
        reading = Reading(counted, usage.input, sum([message.reasoning for message in sent]))
        subject.known.learn_from_usage(reading, subject.window, may_truncate=not edited_upstream)

    @property
    def _is_bypassed(self) -> bool:
        return self._inbound.headers.get(BYPASS, "0").lower() not in ("0", "false", "no", "off")

    async def _read(self) -> None:
        services, envelope = self._services, self._envelope
        if self._is_bypassed:
            raise UnknownShape(f"the request has the {BYPASS} header")
        request = await _by_size(envelope.body, lambda: self._compactor.read(envelope, self._inbound.headers))
        caller = callers.identity(self._inbound, services.settings.access)
        keys = Keys(caller, self.upstream.settings.url, request, self._policy.signature, services.settings.shadow)
        known = await services.lessons.about(keys, f"{self.report.model} {keys.conversation_id[:8]}")
        window = await services.window(self._policy.settings, self.upstream, envelope.model, self.headers, caller)
        self._subject = _Subject(request, caller, keys, known, window)
        self._drops_thinking = known.conversation.drops_thinking

    def _budget(self, subject: _Subject) -> Budget:
        # A request to count tokens names no output, but has to be folded like the real one.
        max_output = subject.known.conversation.max_output if self._only_counts else self._envelope.max_output
        return budget_for(self._policy.settings, max_output, subject.window, subject.known.limit(subject.window))

    async def _fit(self) -> None:
        subject = self._subject
        assert subject
        request, known = subject.request, subject.known
        history, record = request.history, known.conversation
        subject.budget = self._budget(subject)
        walk = self._compactor.walk(request, subject.budget, known.calibration)
        moved = bool(self._recoveries) or record.room not in (None, walk.limits.room)
        job = Job(self._compactor, request, walk, subject.keys, record.folded, moved, self._summariser)
        found = await self._services.folds.find(job)

        self.report = report = reporting.blank(self._envelope, self._policy)
        report.conversation, report.calibration = subject.keys.conversation_id, known.calibration
        report.shadow = self._services.settings.shadow
        subject.sent, body = history.messages, self.received
        if found and found.made.edits:
            subject.sent = self._compactor.outgoing(request, found.made)
            body = self.received if report.shadow else writer.body_with(request, subject.sent)
            report.fold = "new" if found.is_new else "reused"
        report.summariser = found.summariser if found else None
        subject.counted = reporting.fill(
            report, request, subject.budget, walk, subject.sent, found.made if found else None
        )
        self._set_body(body)

        if report.blocked_by and walk.limits.floored:
            known.warn_once("no room", report.blocked_by)
        if (found or 2 * history.tokens > history.fixed + walk.limits.room) and not self._only_counts:
            known.note(
                folded=record.folded or bool(found),
                room=walk.limits.room,
                max_output=self._envelope.max_output,
            )

    async def _fold_deeper(self, subject: _Subject, refusal: Refusal) -> None:
        known, refused = subject.known, subject.counted
        self._services.discovery.forget(self.upstream, self._envelope.model)
        known.learn_from_overflow(refusal, refused, subject.window)
        if self._recoveries >= MOST_RECOVERIES:
            return
        if (self._budget(subject).counted(known.calibration).tokens or refused) >= refused:
            known.guess_limit(refused)
        before = (self.body, self.report)
        self._recoveries += 1
        await self._fit()
        self._recoveries -= 1
        if subject.counted >= refused:
            self.body, self.report = before

    async def _allow_dropping_thinking(self) -> None:
        """Where a fold may be the cause. That includes a request passed on whole from a folded conversation."""
        subject = self._subject
        if self.dialect is MESSAGES and not self._drops_thinking and (not subject or subject.known.conversation.folded):
            self._drops_thinking = True
            self._set_body(self.body)
            if subject:
                subject.known.note(drops_thinking=True)

    def _set_body(self, body: bytes) -> None:
        self.body = body
        if self._drops_thinking and not self.report.shadow and (lenient := drop_stale_thinking(body)):
            betas = self.headers.getall("anthropic-beta", [])
            if BINDING_BETA not in ",".join(betas):
                self.headers["anthropic-beta"] = ",".join([*betas, BINDING_BETA])
            self.body = lenient

    async def _summariser(self, previous: Summary) -> Summariser:
        subject, options = self._subject, self._policy.strategy.options
        assert subject
        if self._services.settings.shadow:
            raise SummaryFailed("shadow mode makes no model call")
        options = options if isinstance(options, SummarizeOptions) else SummarizeOptions()
        budget = subject.budget.counted(subject.known.calibration)
        own = Line(self.upstream, self.target, self.headers, self.dialect, self._envelope.model, budget)
        line = await line_for(self._services, options, own, subject.caller)
        return Summariser(line, options, self._policy.counter, previous)

    def _give_up(self, fault: Exception) -> None:
        if not isinstance(fault, UnknownShape):
            log.warning("a request goes upstream untouched after a fault", exc_info=fault)
        self._subject, self.body = None, self.received
        self.report = reporting.blank(self._envelope, self._policy)
        self.report.skipped = describe(fault) if isinstance(fault, UnknownShape) else f"of a fault: {describe(fault)}"

    def _announce(self, started: float) -> None:
        self.report = replace(self.report, recoveries=self._recoveries)
        self.report.elapsed_ms = round((time.perf_counter() - started) * 1000, 2)
        if not self._only_counts or self.report.fold == "new":
            log_report(self.report)


async def _by_size(body: bytes, job: Callable[[], Result]) -> Result:
    return job() if len(body) <= INLINE_BYTES else await asyncio.to_thread(job)
