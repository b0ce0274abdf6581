"""Makes the model calls for `summarize`: the last summary and the new middle in, the next summary out."""

import asyncio
import json
import time
from collections.abc import Mapping

import aiohttp
from msgspec import Struct
from msgspec.structs import replace

from turnfold.dialects import Dialect, rawjson
from turnfold.dialects.base import Question, Usage
from turnfold.engine import summaries
from turnfold.engine.strategies.summarize import SummarizeOptions
from turnfold.errors import HttpError, SummaryFailed
from turnfold.pipeline import catalogue
from turnfold.pipeline.budgets import Budget
from turnfold.pipeline.memory import Summary
from turnfold.pipeline.upstreams import Connection
from turnfold.reports.report import SummariserUse, printable
from turnfold.tokens import Counter
from turnfold.transcript import Transcript

UNKNOWN_BUDGET = 24_000
THINKING_TOKENS = 4_000
SMALLEST_PIECE = 200
FRAME_TOKENS = 60


class Line(Struct, frozen=True):
    """Where a summary is asked for, with which key, and how much that model takes in the counter's tokens."""

    upstream: Connection
    target: str
    headers: Mapping[str, str]
    dialect: Dialect
    model: str
    budget: Budget


class Summariser:
    """One fold's work. After a failure, `summary` still holds what the pieces before it gave."""

    def __init__(self, line: Line, options: SummarizeOptions, count: Counter, previous: Summary) -> None:
        self._line, self._options, self._count = line, options, count
        self.summary = previous
        self.use = SummariserUse(printable(line.model))

    async def extend(self, history: Transcript, end: int, tokens: int) -> None:
        """Bring the summary up to `end`, within `tokens`. Raises SummaryFailed."""
        if self.summary.watermark >= end and self._count(self.summary.text) <= tokens:
            return
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self._options.timeout):
                await self._extend(history, end, tokens)
        except TimeoutError:
            raise SummaryFailed(f"the summariser took more than {self._options.timeout:g} s") from None
        finally:
            usage = Usage(self.use.input_tokens, self.use.output_tokens)
            elapsed = round((time.perf_counter() - started) * 1000, 1)
            cost = await asyncio.to_thread(catalogue.cost, self._line.model, self._line.upstream.settings.url, usage)
            self.use = replace(self.use, elapsed_ms=elapsed, cost_usd=cost)

    async def _extend(self, history: Transcript, end: int, tokens: int) -> None:
        count, budget = self._count, self._line.budget
        instructions = self._options.prompt or summaries.INSTRUCTIONS
        room = budget.tokens or UNKNOWN_BUDGET
        tokens = min(tokens, room // 4)
        # A reasoning model spends part of the cap before it writes.
        cap = tokens + min(THINKING_TOKENS, room // 8)
        room = min(room, (budget.window or 2 * room) - cap)
        task = await asyncio.to_thread(summaries.task_of, history, room, count)
        room -= count(instructions) + count(task) + max(tokens, count(self.summary.text)) + FRAME_TOKENS
        if room < SMALLEST_PIECE:
            raise SummaryFailed("the summariser's window is too small")

        pieces = summaries.pieces(history, max(self.summary.watermark, history.head_end), end, room, count)
        while piece := await asyncio.to_thread(next, pieces, None):
            text = summaries.question(task, self.summary.text, piece[0], tokens)
            answer = await self._ask(Question(self._line.model, instructions, text, cap))
            self.summary = Summary(summaries.accepted(answer, tokens, count), piece[1])

    async def _ask(self, question: Question) -> str:
        line = self._line
        self.use = replace(self.use, calls=self.use.calls + 1)
        try:
            request = rawjson.encode(line.dialect.ask(question))
            async with await line.upstream.send("POST", line.target, line.headers, request) as response:
                if response.status != 200:
                    raise SummaryFailed(f"the summariser answered with status {response.status}")
                reply = json.loads(await response.read())
            usage = line.dialect.usage(reply.get("usage") or {})
            self.use = replace(
                self.use,
                input_tokens=self.use.input_tokens + usage.input,
                output_tokens=self.use.output_tokens + usage.output,
            )
            return line.dialect.answer(reply)
        except HttpError as fault:
            raise SummaryFailed(str(fault)) from fault
        except (aiohttp.ClientError, ValueError, LookupError, TypeError, AttributeError) as fault:
            raise SummaryFailed("the summariser's reply could not be read") from fault
