"""The store as the pipeline sees it: memory in front of a backend that may fail at any time."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from cachetools import LRUCache

MEMORY_BYTES = 16 * 2**20
TIMEOUT = 1.0
REST_AFTER_FAULT = 5.0
LEASE = 5.0
BATCH = 500

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class Backend(Protocol):
    name: str
    shared: bool
    """Other processes serve the same conversations turn by turn, so memory alone is never current."""

    async def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def put(self, key: str, value: bytes, seconds: float) -> None: ...

    async def claim(self, key: str, seconds: float) -> bool:
        """Set `key` for that long, unless it is set."""

    async def close(self) -> None: ...


class Store:
    def __init__(self, backend: Backend, max_age: float) -> None:
        self.backend = backend
        self._max_age = max_age
        self._memory: LRUCache[str, bytes] = LRUCache(MEMORY_BYTES, lambda value: len(value) + 300)
        self._writes: dict[str, asyncio.Task[None]] = {}
        self._resting_until = 0.0
        self._failing = False

    async def get(self, *keys: str) -> list[bytes]:
        """The values, empty where there is none. That absence is remembered too."""
        if self.backend.shared or any(key not in self._memory for key in keys):
            await self._load(keys)
        return [self._memory.setdefault(key, b"") for key in keys]

    def peek(self, key: str) -> bytes:
        """The value as this process last saw it."""
        return self._memory.get(key, b"")

    async def first(self, keys: Sequence[str], *, thorough: bool) -> bytes:
        """The first value under any of the keys. Unless `thorough`, a process that runs alone asks its memory only."""
        for start in range(0, len(keys), BATCH):
            batch = keys[start : start + BATCH]
            if thorough or self.backend.shared:
                await self._load(batch)
            if found := next((self._memory[key] for key in batch if key in self._memory), b""):
                return found
        return b""

    def put(self, key: str, value: bytes) -> Awaitable[None]:
        """Takes effect here at once. Await the result to know that other processes can see it."""
        if len(value) < MEMORY_BYTES // 2:
            self._memory[key] = value
        write = asyncio.ensure_future(self._guarded(lambda: self.backend.put(key, value, self._max_age), None))
        self._writes[key] = write
        write.add_done_callback(lambda _: self._writes.pop(key) if self._writes.get(key) is write else None)
        return asyncio.shield(write)

    @asynccontextmanager
    async def lease(self, key: str) -> AsyncIterator[bool]:
        """Whether this process is the one to do a job. The lease lapses soon after its holder dies."""

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE / 3)
                await self._guarded(lambda: self.backend.put(key, b"1", LEASE), None)

        if not await self._guarded(lambda: self.backend.claim(key, LEASE), True):
            yield False
            return
        renewing = asyncio.create_task(renew())
        try:
            yield True
        finally:
            renewing.cancel()

    async def close(self) -> None:
        await asyncio.gather(*self._writes.values())
        await self._guarded(self.backend.close, None)

    async def _load(self, keys: Sequence[str]) -> None:
        # A value that is still on its way out is newer than the backend's.
        keys = [key for key in keys if key not in self._writes]
        values: list[bytes | None] = await self._guarded(lambda: self.backend.get(keys), []) if keys else []
        for key, value in zip(keys, values, strict=False):
            if value and key not in self._writes and len(value) < MEMORY_BYTES // 2:
                self._memory[key] = value

    async def _guarded(self, call: Callable[[], Awaitable[Result]], fallback: Result) -> Result:
        if time.monotonic() < self._resting_until:
            return fallback
        try:
            async with asyncio.timeout(TIMEOUT):
                result = await call()
        except Exception as fault:  # each backend has errors of its own, and none may reach a request
            if not self._failing:
                cause = str(fault) or type(fault).__name__
                log.warning("the store (%s) failed, so folds are kept in memory for now: %s", self.backend.name, cause)
            self._failing, self._resting_until = True, time.monotonic() + REST_AFTER_FAULT
            return fallback
        self._failing = False
        return result
