"""What the running proxy adds to a request. "Added" is the time beyond that of asking the provider directly."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from statistics import median

from bench.harness import SMALL, Server, forwarder, provider, proxy, row
from bench.inputs import MB, ROUNDS_PER_MB, bodies, body, conversation, sized
from tests.support.conversations import Conversation
from tests.support.offers import wordy_tools
from tests.support.provider import PATHS
from turnfold.engine.strategies import BUILT_IN

Delays = dict[str, list[float]]


async def strategies(quick: bool) -> None:
    """Every strategy in every dialect, beside a bare forwarder; median added ms."""
    sizes = [(60, "8k", 12)] if quick else [(120, "16k", 30), (ROUNDS_PER_MB, "64k", 70)]
    async with provider() as upstream, forwarder(upstream) as bare:
        row("", "cold", "growing", "new fold")
        async with proxy(upstream) as server:
            for label, target in (("forwarder", bare), ("turnfold", server)):
                delays = await _added(target, upstream, [[SMALL] * 200], "chat")
                row(f"2 KB, within the budget, {label}", *_medians(delays))
        for rounds, budget, followed in sizes:
            histories = [conversation(f"t{number}", rounds) for number in range(1 if quick else 3)]
            for dialect in PATHS:
                runs = [bodies(history, dialect, last=followed) for history in histories]
                label = f"{len(runs[0][-1]) / MB:.1f} MB to {budget}, {dialect}"
                row(f"{label}, forwarder", *_medians(await _added(bare, upstream, runs, dialect)))
                for strategy in BUILT_IN:
                    async with proxy(upstream, budget, strategy) as server:
                        await server.warm_up()
                        row(f"{label}, {strategy}", *_medians(await _added(server, upstream, runs, dialect)))


async def dialects(quick: bool) -> None:
    """A growing conversation in each dialect by turns, so that the machine's noise hits all alike; median added ms."""
    row("", *PATHS)
    for rounds, budget in [(60, "8k")] if quick else [(120, "16k"), (ROUNDS_PER_MB, "64k")]:
        growing: Delays = defaultdict(list)
        async with provider() as upstream, proxy(upstream, budget) as server:
            for number, dialect in product(range(1 if quick else 20), PATHS):
                requests = bodies(conversation(f"t{number}", rounds), dialect, last=30)
                growing[dialect] += (await _added(server, upstream, [requests], dialect))["growing"]
        row(f"{len(requests[-1]) / MB:.1f} MB to {budget}", *map(median, growing.values()))


async def fold(quick: bool) -> None:
    """A fold in a 1 MB conversation that the process has been following; added ms."""
    followed = 70 if quick else 250
    histories = [conversation(f"long{number}", ROUNDS_PER_MB + followed // 2) for number in range(1 if quick else 3)]
    row("", "median", "longest")
    for budget in ("32k",) if quick else ("32k", "64k"):
        async with provider() as upstream, proxy(upstream, budget) as server:
            runs = (bodies(history, last=followed) for history in histories)
            folds = (await _added(server, upstream, runs, "chat"))["new"]
        row(f"{len(folds)} folds to {budget}", median(folds), max(folds))


async def recall(quick: bool) -> None:
    """A person asks about folded rounds, in a 1 MB conversation that the process has been following; added ms."""
    delays: Delays = defaultdict(list)
    async with provider() as upstream, proxy(upstream) as server:
        for number in range(1 if quick else 5):
            history = conversation(f"t{number}", ROUNDS_PER_MB)
            await server.time(body(history))
            await server.settled_mb()
            for asked in range(5):
                for kind in ("a question", "a tool's result"):
                    if kind == "a question":
                        history.turn(f"Why did test_{6 + 70 * asked} fail, and what is in m{6 + 70 * asked}.py?")
                    else:
                        history.read(f"t{number}/later{asked}.py")
                    request = body(history)
                    through, outcome = await server.time(request)
                    if outcome == "reused":
                        delays[kind].append(through - (await upstream.time(request))[0])
    row("", "median", "longest")
    for kind, times in delays.items():
        row(kind, median(times), max(times))


async def tools(quick: bool) -> None:
    """A growing conversation whose tools shrink, beside the same with room for them; median added ms."""
    row("", "cold", "growing", "cold, room", "with room")
    for count in (20,) if quick else (20, 100, 1000):
        history = Conversation(tools=wordy_tools(count)).reads(30, lines=2)
        runs, cells = [bodies(history, last=30)], []
        for budget in (300 * count, 3000 * count):
            async with provider() as upstream, proxy(upstream, str(budget)) as server:
                await server.warm_up()
                cells += _medians(await _added(server, upstream, runs, "chat"))[:2]
        row(f"{count:,} tools", *cells)


async def scaling(quick: bool) -> None:
    """Time and peak memory as a history grows: by larger results, then by more rounds."""
    factors = (1, 2) if quick else (1, 2, 5, 10)
    shapes = [(200, factor) for factor in factors] + [(500 * factor, factor) for factor in factors]
    row("", "cold ms", "growing ms", "MB added", "cold ms/MB")
    async with provider() as upstream:
        for rounds, megabytes in shapes:
            requests = bodies(sized("big", rounds, megabytes), last=8)
            async with proxy(upstream) as server:
                await server.warm_up()
                before, size = server.peak_mb(), len(requests[0]) / MB
                cold, growing, _ = _medians(await _added(server, upstream, [requests], "chat"))
                row(f"{size:.1f} MB, {rounds:,} rounds", cold, growing, server.peak_mb() - before, cold / size)


async def pause(quick: bool) -> None:
    """The longest gap in a stream that ticks every 2 ms, while a large history folds; ms."""
    size = 2 if quick else 10
    row("", "forwarder", "turnfold")
    async with provider() as upstream, forwarder(upstream) as bare:
        for rounds in (200, 5000):
            large = body(sized("big", rounds, size))
            async with proxy(upstream) as server:
                await server.warm_up()
                await server.settled_mb()
                gaps = [await _longest_gap(target, large) for target in (bare, server)]
            row(f"{len(large) / MB:.1f} MB, {rounds:,} rounds", *gaps)


async def dashboard(quick: bool) -> None:
    """The dashboard's page and data, and the metrics; median ms."""
    paths = ("/turnfold/", "/turnfold/data.json", "/metrics")
    row("", "page", "data", "metrics")
    async with provider() as upstream:
        for count in (1, 10) if quick else (1, 200):
            async with proxy(upstream, "2k") as server:
                for number in range(count):
                    for request in bodies(conversation(f"t{number}", 40, lines=8), last=40):
                        await server.time(request)
                times = [median([await _get(server, path) for _ in range(9)]) for path in paths]
            row(f"conversations of 40 requests: {count}", *times)


async def _added(server: Server, upstream: Server, runs: Iterable[Sequence[bytes]], dialect: str) -> Delays:
    """The first request of each run is cold. The others make a new fold, or only grow."""
    delays: Delays = defaultdict(list)
    for requests in runs:
        for number, request in enumerate(requests):
            through, outcome = await server.time(request, dialect)
            direct, _ = await upstream.time(request, dialect)
            if outcome == "skipped":
                raise RuntimeError(f"turnfold passed a request on unread:\n{server.log.read_text()[-1000:]}")
            delays["cold" if number == 0 else "new" if outcome == "new" else "growing"].append(through - direct)
    return delays


def _medians(delays: Delays) -> list[float | str]:
    return [median(delays[kind]) if delays[kind] else "-" for kind in ("cold", "growing", "new")]


async def _longest_gap(server: Server, large: bytes) -> float:
    async with await server.stream("tick", 100_000, pause=0.002) as ticking:
        await ticking.content.readany()
        arrivals, sending = [time.perf_counter()], asyncio.create_task(server.time(large))
        while not sending.done():
            await ticking.content.readany()
            arrivals.append(time.perf_counter())
        await sending
    return 1000 * max(later - earlier for earlier, later in pairwise(arrivals))


async def _get(server: Server, path: str) -> float:
    started = time.perf_counter()
    async with server.client.session.get(server.client.origin + path, raise_for_status=True) as response:
        await response.read()
    return 1000 * (time.perf_counter() - started)
