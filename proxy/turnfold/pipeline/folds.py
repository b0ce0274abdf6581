"""Finds the fold for a request: a remembered one that still fits, or else a new one."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Hashable

import msgspec
from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from turnfold.dialects.reader import Request
from turnfold.engine.points import FoldPoint, Walk
from turnfold.errors import describe
from turnfold.pipeline.compactor import Compactor, Made
from turnfold.pipeline.memory import FoldRecord, Keys, Summary, decode
from turnfold.pipeline.summariser import Summariser
from turnfold.reports.report import Fallback, SummariserUse
from turnfold.store import Store

MADE_BYTES = 48 * 2**20
POLL_SECONDS = 0.1
LONGEST_WAIT = 600


class Job(Struct, frozen=True):
    """One request's need of a fold."""

    compactor: Compactor
    request: Request
    walk: Walk
    keys: Keys
    has_folded: bool
    limits_moved: bool
    """Earlier requests went out under other limits, so no fold can be placed among them any more."""
    summariser: Callable[[Summary], Awaitable[Summariser]]


class Found(Struct, frozen=True):
    made: Made
    is_new: bool = False
    summariser: SummariserUse | None = None


def _footprint(made: Made) -> int:
    return 3 * sum(len(message.raw) + 300 for message in made.messages) + sum(map(len, made.edits.texts.values()))


class Folds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._made: LRUCache[Hashable, Made] = LRUCache(MADE_BYTES, _footprint)
        self._making: dict[Hashable, asyncio.Task[Found]] = {}

    async def find(self, job: Job) -> Found | None:
        walk, end = job.walk, len(job.request.history)
        if not (job.has_folded or walk.pressure(None, end)):
            return None
        last = await self._newest(job, thorough=False)
        if not last or walk.pressure(last.counted, end):
            last = await self._newest(job, thorough=True)
        if last and not walk.pressure(last.counted, end):
            return await self._again(job, last)
        if not last and not walk.pressure(None, end):
            return None

        at_end = job.limits_moved or bool(last and last.point.limits != walk.limits)
        found = await self._new(job, last, at_end=at_end)
        if walk.pressure(found.made.counted, end):
            found = await self._new(job, await self._newest(job, thorough=False), at_end=True)
        return found

    async def close(self) -> None:
        for making in self._making.values():
            making.cancel()
        await asyncio.gather(*self._making.values(), return_exceptions=True)

    async def _newest(self, job: Job, *, thorough: bool) -> FoldRecord | None:
        """A fold that still fits lies within a budget's worth of the end, which is all that the quick look covers."""
        history = job.request.history
        ends = history.request_ends
        if not thorough:
            near = bisect_left(ends, -job.walk.limits.room, key=lambda end: -history.size(end, len(history)))
            ends = ends[near:]
        return decode(FoldRecord, await self._store.first(job.keys.folds(ends)[::-1], thorough=thorough))

    async def _again(self, job: Job, record: FoldRecord) -> Found:
        key = job.keys.folds([record.point.end])[0]
        made = self._made.get((key, record))
        if not (made and job.compactor.is_current(job.request, made)):
            if made:
                made = await asyncio.to_thread(job.compactor.current, job.request, made)
            else:
                made = await asyncio.to_thread(_make, job, record)
            self._keep(key, record, made)
        return Found(made)

    async def _new(self, job: Job, last: FoldRecord | None, *, at_end: bool) -> Found:
        """Concurrent requests and retries share the work, and a client that leaves does not cancel it."""
        point = await asyncio.to_thread(
            job.compactor.locate, job.request, job.walk, last.counted if last else None, at_end=at_end
        )
        key = job.keys.folds([point.end])[0]
        if shared := self._making.get((key, point)):
            found = await asyncio.shield(shared)
            made = await asyncio.to_thread(job.compactor.current, job.request, found.made)
            return Found(made)
        making = self._making[key, point] = asyncio.create_task(self._create(job, key, point, last))
        making.add_done_callback(lambda _: self._making.pop((key, point)))
        return await asyncio.shield(making)

    async def _create(self, job: Job, key: str, point: FoldPoint, last: FoldRecord | None) -> Found:
        record = FoldRecord(point, summary=last.summary if last else Summary())
        if not job.compactor.summarises:
            return await self._finish(job, key, record)
        # Among processes, the one with the lease calls the summariser, and the others wait for its record.
        give_up = time.monotonic() + LONGEST_WAIT
        while True:
            async with self._store.lease(f"lease:{key}:{point.limits.room}") as leased:
                theirs = decode(FoldRecord, await self._store.first([key], thorough=True))
                if theirs and theirs.point.limits.room <= point.limits.room:
                    return await self._again(job, theirs)
                if leased or time.monotonic() > give_up:
                    record, use = await _with_summary(job, record)
                    return replace(await self._finish(job, key, record), summariser=use)
            await asyncio.sleep(POLL_SECONDS)

    async def _finish(self, job: Job, key: str, record: FoldRecord) -> Found:
        made = await asyncio.to_thread(_make, job, record)
        record = replace(record, size=made.size, failed=made.fallbacks)
        self._keep(key, record, made)
        await self._store.put(key, msgspec.json.encode(record))
        return Found(made, is_new=True)

    def _keep(self, key: str, record: FoldRecord, made: Made) -> None:
        if _footprint(made) <= self._made.maxsize:
            self._made[key, record] = made


def _make(job: Job, record: FoldRecord) -> Made:
    return job.compactor.make(
        job.request, record.point, record.summary.text if record.uses_summary else "", record.failed
    )


async def _with_summary(job: Job, record: FoldRecord) -> tuple[FoldRecord, SummariserUse | None]:
    """A failure is part of the record, so the prefix stays as it is and the call is not made again."""
    summariser = None
    try:
        if span := await asyncio.to_thread(job.compactor.summary_span, job.request, record.point):
            summariser = await job.summariser(record.summary)
            await summariser.extend(job.request.history, *span)
            record = replace(record, uses_summary=True)
    except Exception as fault:  # whatever went wrong, the ledger takes over
        record = replace(record, failed=(Fallback(job.compactor.policy.strategy_name, describe(fault)),))
    return (replace(record, summary=summariser.summary), summariser.use) if summariser else (record, None)
