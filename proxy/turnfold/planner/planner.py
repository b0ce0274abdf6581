"""The fold algorithm, for the proxy, the library and the commands alike.

An agent resends its whole history. Once that outgrows its room, a *fold* replaces a prefix of it. Every later request
goes out as that same fold plus the messages after it, so the provider's cache keeps working, until the room is used up
again. The planner therefore looks for the newest stored fold of a request's history, and makes one only if that fold
no longer fits.

The planner does no I/O. `FoldPlanner.plan` is a generator that yields an effect whenever it needs something done, and
is sent the answer. The proxy answers from its store (`pipeline.plan_runner`), and everything else from a dictionary
(`pipeline.offline`).

Sizes come in two units. Settings, a `Budget` and reports are in the *provider's* tokens. The engine and all sizes in a
`Transcript` are in the *counter's* tokens. The calibration is the factor between them, and `Budget.counted` converts.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from turnfold.budget.budget import Budget
from turnfold.dialects import writer
from turnfold.dialects.reader import Request
from turnfold.engine.limits import HistoryLimits
from turnfold.engine.points import FoldPoint
from turnfold.planner.cache import FoldCache
from turnfold.planner.compactor import Compactor
from turnfold.planner.effects import Compute, LookUp, Plan, RunOnce, Save
from turnfold.planner.keys import Keys
from turnfold.planner.offers import OfferBasis
from turnfold.planner.records import FoldRecord, FoldResult, Summary
from turnfold.planner.summaries import EarlySummary, SummaryPlanner
from turnfold.settings.policy import Policy
from turnfold.transcript import Edits, Message


class FoldRequest(Struct, frozen=True):
    """A request that has to fit a budget, with what is known of its conversation."""

    request: Request
    keys: Keys
    budget: Budget
    calibration: float = 1
    has_folded: bool = False
    """A stored fold may apply even though the request would fit without one."""
    last_room: int | None = None
    """The room of the conversation's earlier requests."""
    last_offer_basis: OfferBasis | None = None
    after_overflow: bool = False
    """The provider has just refused this request as too long."""
    is_side_request: bool = False
    """No later request builds on it, so it is worth no summary."""
    is_own_compaction: bool = False
    """The client wants its history compacted, and gets all of it if that fits."""
    is_trial: bool = False
    """A new fold is not saved, since it may be of no use."""


class Outgoing(Struct, frozen=True):
    """The planner's answer: the history that goes upstream in place of the request's own."""

    request: Request
    policy: Policy
    budget: Budget
    calibration: float
    limits: HistoryLimits
    messages: Sequence[Message]
    result: FoldResult | None = None
    fold_key: str | None = None
    step_stats: Mapping[str, Mapping[str, Any]] = {}
    with_other_tools: Request | None = None
    """The request with the tools that go out, if they have shrunk."""
    offer_basis: OfferBasis | None = None
    early_summary: EarlySummary | None = None
    is_edited: bool = False
    """`messages` were changed by other means than a fold, as when stale thinking is taken out."""

    @property
    def is_folded(self) -> bool:
        """Whether a fold changes the history. One whose strategies all failed does not."""
        return bool(self.result and self.result.edits)

    @property
    def is_changed(self) -> bool:
        return bool(self.is_folded or self.with_other_tools or self.is_edited)

    @property
    def tokens(self) -> int:
        """The size of the whole request, in the counter's tokens."""
        history = (self.with_other_tools or self.request).history
        if not (self.is_folded or self.is_edited):
            return history.tokens
        return history.offer + history.preamble + sum([message.tokens for message in self.messages])

    @property
    def fixed(self) -> int:
        """The size of the head and of the offer that goes out."""
        return (self.with_other_tools or self.request).history.fixed

    def unchanged(self) -> "Outgoing":
        """Return the request as it came."""
        return replace(
            self, messages=self.request.history.messages, result=None, with_other_tools=None, is_edited=False
        )

    def body(self) -> bytes:
        if not self.is_changed:
            return self.request.envelope.body
        return writer.body_with(self.with_other_tools or self.request, self.messages)


class _Stored(Struct, frozen=True):
    key: str
    record: FoldRecord


def _summary_of(fold: _Stored | None) -> Summary:
    return fold.record.summary if fold else Summary()


class FoldPlanner:
    """Plans one attempt at one request."""

    def __init__(self, compactor: Compactor, cache: FoldCache, job: FoldRequest) -> None:
        self._compactor = compactor
        self._cache = cache
        self._job = job
        self._own_basis = compactor.offers.basis(job.request, job.budget.counted(job.calibration).tokens)
        self._basis: OfferBasis | None = None
        self._plan_for(job.request)

    def plan(self) -> Plan[Outgoing]:
        """Return what to send: the request as it is, or with the smaller tools and the fold that make it fit."""
        job, compactor = self._job, self._compactor
        if self._own_basis:
            earlier = None if job.after_overflow else job.last_offer_basis
            yield from self._size_offer(self._own_basis.or_earlier(earlier, self._history))
        fold = yield from self._fold()
        outgoing = Outgoing(
            job.request, compactor.policy, job.budget, job.calibration, self._limits, self._history.messages
        )
        if fold:
            result = yield from self._result_of(fold)
            messages, edits = yield from self._messages_with(result)
            outgoing = replace(outgoing, messages=messages, result=result, fold_key=fold.key, step_stats=edits.stats)
        if self._summaries and not job.is_side_request:
            early = yield from self._summaries.to_begin(self._point_of(fold), _summary_of(fold))
            outgoing = replace(outgoing, early_summary=early)
        return (yield from self._with_tools(outgoing, self._basis)) if self._basis else outgoing

    def _plan_for(self, request: Request) -> None:
        job, compactor = self._job, self._compactor
        self._request, self._history = request, request.history
        self._points = compactor.point_finder(request, job.budget, job.calibration)
        self._limits = self._points.limits
        needs_summary = compactor.strategy.needs_summary
        self._summaries = SummaryPlanner(compactor, request, job.keys, self._points) if needs_summary else None

    def _size_offer(self, basis: OfferBasis | None) -> Plan[None]:
        """Plan with the size that the tools have on this basis."""
        if basis != self._basis:
            self._basis = basis
            self._plan_for((yield from self._compactor.offers.sized(self._job.request, basis)))

    def _with_tools(self, outgoing: Outgoing, basis: OfferBasis) -> Plan[Outgoing]:
        """Add the tools that have the planned size. Calls after the fold do not count, or each might change them."""
        shrunk = None
        if self._request is not outgoing.request:
            calls = outgoing.result.calls if outgoing.result and outgoing.is_folded else {}
            shrunk = yield from self._compactor.offers.shrunk(
                outgoing.request, self._history.offer, basis.chosen, calls
            )
        return replace(outgoing, with_other_tools=shrunk, offer_basis=basis)

    def _fold(self) -> Plan[_Stored | None]:
        """Return the fold to send, or None if the request fits without one."""
        envelope = self._request.envelope
        if envelope.dialect.continues_reply(envelope.fields) and not self._job.after_overflow:
            # The provider goes on from the prompt that it had, whatever has been learned since.
            return (yield from self._look_up(self._history.request_ends, thorough=True))
        if self._job.is_own_compaction and self._history.tokens - self._history.fixed <= self._limits.room:
            return None
        if not self._job.has_folded and self._fits_with(None):
            return None
        fold = yield from self._look_up(self._recent_ends(), thorough=False)
        if fold and (yield from self._still_fits_with(fold)):
            return fold
        fold = yield from self._look_up(self._history.request_ends, thorough=True)
        if (yield from self._still_fits_with(fold)) or (yield from self._puts_off_fold(fold)):
            return fold
        # A new fold breaks the prompt cache anyway, so the tools may change with it.
        yield from self._size_offer(self._own_basis)
        return (yield from self._fold_after(fold))

    def _puts_off_fold(self, last: _Stored | None) -> Plan[bool]:
        if not self._summaries or self._job.after_overflow:
            return False
        return (yield from self._summaries.puts_off_fold(self._point_of(last)))

    def _still_fits_with(self, fold: _Stored | None) -> Plan[bool]:
        fits = partial(self._fits_with, fold)
        is_slow = fold and self._compactor.growth_is_slow(self._request, fold.record.point)
        return (yield Compute(fits)) if is_slow else fits()

    def _fits_with(self, fold: _Stored | None) -> bool:
        """Whether the request can go out with this fold, and needs no further one."""
        point, end = self._point_of(fold), len(self._history)
        if fold and self._job.after_overflow and not self._compactor.strategy.removes_rounds:
            # Such a strategy spaces its folds, even over the budget. The provider will not wait for the next.
            is_spaced = fold.record.point.end < end and not self._has_less_room(fold.record)
            point = None if is_spaced else point
        return not self._points.pressure(point, end)

    def _point_of(self, fold: _Stored | None) -> FoldPoint | None:
        """Return the point from which the history has grown since a fold."""
        if not fold:
            return None
        record = fold.record
        # With less room, no search would find this fold again. It stays as long as its real size fits.
        return record.point.with_size(record.size) if self._has_less_room(record) else record.settled_point

    def _has_less_room(self, record: FoldRecord) -> bool:
        return bool(record.size) and self._limits.room < record.point.limits.room

    def _recent_ends(self) -> list[int]:
        """Return the only places at which a fold that still fits can lie: within one room of the end."""
        history, ends = self._history, self._history.request_ends
        first = bisect_left(
            ends, -(self._limits.working or self._limits.room), key=lambda end: -history.size(end, len(history))
        )
        return ends[first:]

    def _look_up(self, ends: Sequence[int], *, thorough: bool) -> Plan[_Stored | None]:
        """Return the stored fold that covers the most, among those that stop at one of `ends`."""
        end_of = self._job.keys.stored_folds(ends)
        found: tuple[str, FoldRecord] | None = yield LookUp(list(reversed(end_of)), thorough)
        fold = _Stored(*found) if found else None
        return fold if fold and fold.record.point.end == end_of[fold.key] else None

    def _fold_after(self, last: _Stored | None) -> Plan[_Stored]:
        """Return a new fold that goes on from `last`, and with which the request fits."""
        # While a summary was being written, requests may have gone out past the point that sizes alone would give.
        may_be_late = bool(self._summaries and self._limits.working)
        fold = yield from self._new_fold(last, at_end=may_be_late or self._limits_have_moved(last))
        if last and last != fold:
            # Only a fork of the conversation would need it, and can derive it again.
            self._cache.discard(last.key, last.record)
        # One that took more than its strategy promised never goes out.
        return fold if self._fits_with(fold) else (yield from self._new_fold(fold, at_end=True))

    def _limits_have_moved(self, last: _Stored | None) -> bool:
        """Whether earlier requests went out under other limits, so that no fold can be placed among them any more."""
        if self._job.after_overflow or self._job.last_room not in (None, self._limits.room):
            return True
        return last is not None and last.record.point.limits != self._limits

    def _new_fold(self, last: _Stored | None, *, at_end: bool) -> Plan[_Stored]:
        after = last.record.settled_point if last else None
        point = yield Compute(partial(self._compactor.next_point, self._request, self._points, after, at_end=at_end))
        [key] = self._job.keys.folds([point.end])
        make = self._make(key, FoldRecord(point, summary=_summary_of(last)), after)
        fold: _Stored = yield RunOnce(key, point, make, across_processes=bool(self._summaries))
        return fold

    def _make(self, key: str, record: FoldRecord, last: FoldPoint | None) -> Plan[_Stored]:
        if self._summaries:
            # Another process may have made the fold while this one waited for its turn.
            theirs = yield from self._look_up([record.point.end], thorough=True)
            if theirs and theirs.record.point.limits.room <= record.point.limits.room:
                return theirs
            if theirs:
                record = replace(record, summary=theirs.record.summary)
            record = yield from self._summaries.add_to(record, last, may_wait=not self._job.is_side_request)

        result: FoldResult = yield Compute(partial(self._compactor.fold, self._request, record))
        self._cache.put(key, result.record, result)
        self._cache.mark_made(key)
        if not self._job.is_trial:
            yield Save(key, result.record)
        return _Stored(key, result.record)

    def _messages_with(self, result: FoldResult) -> Plan[tuple[Sequence[Message], Edits]]:
        """Return the history that goes out with a fold, and the request steps' edits to it."""
        if not result.edits:
            return self._history.messages, Edits()
        write = partial(self._compactor.outgoing, self._request, result)
        return (yield Compute(write)) if self._compactor.outgoing_is_slow(self._request, result) else write()

    def _result_of(self, fold: _Stored) -> Plan[FoldResult]:
        """Return a stored fold's result on the bytes of this request, whose cache marks may have moved."""
        compactor, request = self._compactor, self._request
        cached = self._cache.get(fold.key, fold.record, compactor.reader(request).messages)
        if cached and compactor.is_current(request, cached):
            return cached
        if cached:
            result: FoldResult = yield Compute(partial(compactor.rewrite, request, cached))
        else:
            result = yield Compute(partial(compactor.fold, request, fold.record))
        self._cache.put(fold.key, fold.record, result)
        return result
