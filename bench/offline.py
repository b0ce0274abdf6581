"""The parts that need no traffic: counting, the store, the offline commands and start-up."""

import asyncio
import json
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit

import turnfold
from bench.harness import SMALL, provider, proxy, row
from bench.inputs import MB, ROUNDS_PER_MB, bodies, body, conversation
from tests.support.conversations import source
from tests.support.proxy import TURNFOLD
from turnfold.settings.models import ModelSettings, Settings, State
from turnfold.settings.policy import Policies
from turnfold.store.sqlite import SqliteBackend


async def counting(quick: bool) -> None:
    """The counters, on short and long texts; median ms."""
    sizes = [[source(f"text{number}", lines) for number in range(9)] for lines in (300, 3000 if quick else 30_000)]
    row("", *(f"{len(texts[0]) / 1000:,.0f} KB" for texts in sizes))
    for name in ("o200k", "cl100k", "chars"):
        counter = Policies(Settings(defaults=ModelSettings(counter=name))).default.counter
        row(name, *(median(1000 * timeit(partial(counter, text), number=1) for text in texts) for texts in sizes))


async def store(quick: bool) -> None:
    """SQLite, nearly empty and well filled; median ms."""
    row("", "put", "get 1", "get 500")
    for entries in (500, 2000) if quick else (500, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            backend = SqliteBackend(Path(folder), State().max_size)
            keys = [f"{number * 2654435761 % 2**32:032x}" for number in range(entries)]
            puts = [await _median_ms(1, backend.put, {key: bytes(300)}, 3600) for key in keys]
            gets = [await _median_ms(25, backend.get, keys[:count]) for count in (1, 500)]
            await backend.close()
        row(f"{entries:,} entries", median(puts), *gets)


async def commands(quick: bool) -> None:
    """`turnfold compact` and `turnfold replay` on one conversation, start-up included; ms."""
    row("", "compact", "with --diff", "replay")
    for rounds in (60, 200) if quick else (60, ROUNDS_PER_MB, 10 * ROUNDS_PER_MB):
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            size = file.write(body(conversation("file", rounds)))
            lines = (["compact"], ["compact", "--diff"], ["replay"])
            times = [await _median_ms(1, _turnfold, *words, file.name, "--budget", "16k") for words in lines]
        row(f"{size / MB:.1f} MB, {rounds:,} rounds", *times)


async def library(quick: bool) -> None:
    """`turnfold.compact` before each step of a growing conversation; ms."""
    row("", "first", "median", "longest")
    for rounds in (60,) if quick else (60, ROUNDS_PER_MB, 10 * ROUNDS_PER_MB):
        times = []
        for request in bodies(conversation(f"loop{rounds}", rounds), last=30):
            parsed, started = json.loads(request), time.perf_counter()
            turnfold.compact(parsed, budget="16k")
            times.append(1000 * (time.perf_counter() - started))
        row(f"{len(request) / MB:.1f} MB, {rounds:,} rounds", times[0], median(times[1:]), max(times[1:]))


async def startup(quick: bool) -> None:
    """From the command to its help, its open port and its first reply; median ms."""
    repeats = 2 if quick else 9
    row("turnfold --help", await _median_ms(repeats, _turnfold, "--help"))
    listening, replied = [], []
    async with provider() as upstream:
        for _ in range(repeats):
            started = time.perf_counter()
            async with proxy(upstream) as server:
                listening.append(1000 * (time.perf_counter() - started))
                await server.time(SMALL)
                replied.append(1000 * (time.perf_counter() - started))
    row("turnfold serve, listening", median(listening))
    row("turnfold serve, first reply", median(replied))


async def _turnfold(*arguments: str) -> None:
    await asyncio.to_thread(subprocess.run, [*TURNFOLD, *arguments], capture_output=True, check=True)


async def _median_ms(repeats: int, job: Callable[..., Awaitable[object]], *arguments: object) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        await job(*arguments)
        times.append(1000 * (time.perf_counter() - started))
    return median(times)
