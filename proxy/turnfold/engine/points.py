"""Finds where a history folds, from sizes alone.

Agents resend their whole history, so the walk passes every point at which a request was sent and adds
up sizes. Where the sum passes the budget there is a fold, and the sum restarts at the size that the
strategy promises. Any process therefore finds the same points, and has to make only the last fold.
"""

from bisect import bisect_right
from collections.abc import Callable

from msgspec import Struct

from turnfold.engine import notes
from turnfold.engine.limits import Limits
from turnfold.engine.strategy import Pressure, Strategy
from turnfold.engine.tools import Vocabulary
from turnfold.transcript import Transcript


class FoldPoint(Struct, frozen=True):
    """All that it takes to make a fold again."""

    end: int
    """The fold covers `messages[:end]`."""
    restart: int
    """The tokens after the head that the walk counts for it."""
    limits: Limits
    pressure: Pressure = "token_pressure"


class Walk(Struct, frozen=True):
    history: Transcript
    limits: Limits
    strategy: Strategy
    tools: Vocabulary

    def last_point(self, last: FoldPoint | None, restart: Callable[[int], int]) -> FoldPoint | None:
        """Go on from `last` to the newest fold point."""
        for end in self.history.request_ends:
            if (not last or end > last.end) and (pressure := self.pressure(last, end)):
                last = FoldPoint(end, restart(end), self.limits, pressure)
        return last

    def pressure(self, last: FoldPoint | None, end: int) -> Pressure | None:
        """Why the request of `end` messages needs a new fold, if it does."""
        history, trigger = self.history, self.strategy.trigger
        if not history.starts or (last and last.end == end and last.limits.room <= self.limits.room):
            return None
        start = last.end if last else history.head_end
        if trigger.turns:
            rounds = bisect_right(history.starts, end - 1) - bisect_right(history.starts, start - 1)
            if rounds + (trigger.kept_rounds if last else 0) >= max(trigger.turns, trigger.kept_rounds + 1):
                return "turn_pressure"
        size = history.size(start, end)
        if last:
            size += last.restart + notes.growth(history, start, end, self.tools)
        return "token_pressure" if size > self._threshold(last) else None

    def _threshold(self, last: FoldPoint | None) -> int:
        limits = self.limits
        if last and not self.strategy.removes_rounds and last.limits.room <= limits.room:
            # It may never reach the budget, and would then break the cache on every request.
            return max(limits.pressure, last.restart + limits.pressure - limits.target)
        return limits.pressure
