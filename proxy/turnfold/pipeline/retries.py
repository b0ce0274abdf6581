"""Decides what to send after the provider has refused a request.

An overflow gets a fold that fits, and stale thinking is left out. Any other refusal of a request that turnfold has
changed, or that has just grown, falls into the safety net: a deeper fold is tried, and then the original.
"""

from msgspec.structs import replace

from turnfold.dialects.upstream_errors import UpstreamError
from turnfold.learning.records import FailedTries, Try
from turnfold.learning.recovery import MAX_RETRIES, Recovery
from turnfold.learning.safety_net import SafetyNet
from turnfold.pipeline.attempt import Attempt
from turnfold.pipeline.context import RequestContext
from turnfold.pipeline.fitting import Fitter
from turnfold.planner.planner import Outgoing


class Retries:
    """The tries at one request, and what they teach."""

    def __init__(self, context: RequestContext, fitter: Fitter) -> None:
        self._context = context
        self._fitter = fitter
        self._state = fitter.state
        self._recovery = Recovery(fitter.state)
        self._net = SafetyNet(fitter.state)
        self._caught: Attempt | None = None
        """The attempt that fell into the safety net."""
        self._tries: FailedTries | None = None
        """What is remembered if nothing comes of that."""
        self._open_try: Try | None = None
        """The safety net's try that the provider has neither accepted nor refused yet."""
        self._folded_from: Outgoing | None = None
        self._deeper_folds = 0
        self._was_too_large = False

    @property
    def is_guessing(self) -> bool:
        """Whether the safety net has made the newest attempt."""
        return self._caught is not None

    async def first(self) -> Attempt:
        """Return the first attempt, with what earlier refusals in the conversation have taught."""
        planned = await self._fitter.plan(self._state.budget())
        is_original = self._net.replaces_fold(planned) and await self._fitter.fits_window()
        record = self._state.record
        applies = record.thinking_from and record.thinking_prefix == self._prefix_key(record.thinking_from)
        return Attempt(planned, is_original=is_original, thinking_from=record.thinking_from if applies else 0)

    async def after(self, refused: Attempt, sent: Outgoing, error: UpstreamError) -> Attempt | None:
        """Return the attempt that may pass where `refused`, which went out as `sent`, did not."""
        self._was_too_large |= error.cause in ("overflow", "too_large")
        if error.cause == "overflow" and not self._caught:
            return await self._after_overflow(refused, sent, error)
        if self._context.is_shadow or not error.blames_request:
            return None
        if error.cause == "stale_thinking":
            stripped = replace(refused, thinking_from=len(self._state.request.history))
            if len((await self._fitter.to_send(stripped)).body()) < len(sent.body()):
                return stripped
            # A gateway may keep signatures in a field of its own. Those hold again before the original.
            may_be_spoiled = refused.planned.is_changed and b"signature" in sent.body()
            if not (self._caught or may_be_spoiled):
                return None
        if not self._tries and self._is_suspect(sent):
            self._tries = self._net.tries_left(refused.planned, error)
        if not (tries := self._tries):
            return None
        caught = self._caught = self._caught or refused
        if self._context.only_counts:
            # A count teaches nothing, so it uses up no try.
            return await self._original(caught, refused)
        deeper = None if tries.interrupted == "original" else await self._deeper_fold(refused, sent, error)
        attempt = deeper or await self._original(caught, refused)
        self._open_try = ("deeper fold" if deeper else "original") if attempt else None
        if not attempt and refused is not caught:
            self._net.learn_from_failure(tries)
        return attempt

    def accepted(self, attempt: Attempt, sent: Outgoing) -> None:
        """Keep what has made the provider accept the request."""
        self._open_try = None
        if attempt.is_trial and self._folded_from:
            self._fitter.keep(attempt.planned)
            self._net.learn_from_deeper_fold(self._folded_from)
        elif attempt.is_original and self._caught:
            self._net.learn_from_original(attempt.planned)
        if end := attempt.thinking_from:
            self._state.update(thinking_from=end, thinking_prefix=self._prefix_key(end))
        self._net.learn_from_acceptance(sent)

    def release(self) -> None:
        """Let go of the attempts, since none will follow."""
        if self._tries and self._open_try:
            self._net.learn_from_interruption(self._tries, self._open_try)
        self._caught = self._folded_from = self._open_try = None

    def finished(self) -> None:
        """Keep the limit that has cured an overflow. The reply's usage has a say in that."""
        self._recovery.succeeded()

    async def _after_overflow(self, refused: Attempt, sent: Outgoing, error: UpstreamError) -> Attempt | None:
        await self._fitter.check_window()
        self._recovery.learn(sent, error)
        if self._context.is_shadow or not (budget := self._recovery.next_budget(sent)):
            return None
        planned = await self._fitter.plan(budget, after_overflow=True)
        return Attempt(planned, thinking_from=refused.thinking_from) if planned.tokens < sent.tokens else None

    def _prefix_key(self, end: int) -> str:
        return self._state.keys.folds([end])[0]

    def _is_suspect(self, sent: Outgoing) -> bool:
        """Whether a refusal may come from turnfold's changes, or from the request's size."""
        return sent.is_changed or self._was_too_large or self._net.has_grown(sent)

    async def _deeper_fold(self, refused: Attempt, sent: Outgoing, error: UpstreamError) -> Attempt | None:
        # A second one is no guess, since the provider says that size is the trouble.
        if self._deeper_folds >= (MAX_RETRIES if error.cause == "too_large" else 1):
            return None
        if self._deeper_folds and refused.is_original:
            return None
        self._deeper_folds += 1
        self._folded_from = sent
        planned = await self._fitter.plan(self._net.deeper_budget(refused.planned), after_overflow=True, is_trial=True)
        if planned.tokens >= refused.planned.tokens:
            return None
        return Attempt(planned, is_trial=True, thinking_from=refused.thinking_from)

    async def _original(self, caught: Attempt, refused: Attempt) -> Attempt | None:
        is_in_vain = caught.is_original or refused.is_original or self._was_too_large
        if is_in_vain or not caught.planned.is_changed or not await self._fitter.fits_window():
            return None
        request = self._state.request
        # What the model thought after a fold is bound to that fold.
        is_bound = request.envelope.dialect.binds_thinking(request.envelope.model)
        thinking_from = len(request.history) if is_bound else caught.thinking_from
        return Attempt(caught.planned, is_original=True, thinking_from=thinking_from)
