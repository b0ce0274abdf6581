"""Learns from `usage` how the provider's count relates to turnfold's, and notices silent truncation.

The error belongs to the conversation more than to the model, so each conversation has its own factor.
It moves in steps and stays a little high. A step moves no fold that is already made.
"""

from msgspec import Struct
from msgspec.structs import replace

SMALLEST_PROMPT = 400
"""Below this the chat template, not the tokenizer, makes the difference."""
LOWEST, HIGHEST = 0.85, 3.0
MARGIN = 1.02
KEPT_BETWEEN = (1.0075, 1.045)
"""A factor stays while it is this many times the measured ratio."""

LEVEL_READINGS = 3
LOWEST_LEVEL = 1000


class Reading(Struct, frozen=True):
    counted: int
    """turnfold's count of what was sent."""
    reported: int
    reasoning: int = 0
    """The part of `counted` that a provider may drop for reasons of its own."""

    @property
    def ratio(self) -> float:
        return self.reported / max(self.counted, 1)

    @property
    def sure(self) -> int:
        return self.counted - self.reasoning


class Trend(Struct, frozen=True):
    """A conversation's readings since its usage last kept up with its input."""

    readings: tuple[Reading, ...] = ()
    peak: int = 0
    keeps_up: bool = False
    credible: bool = True

    def after(self, reading: Reading) -> "Trend":
        seen = replace(self, peak=max(self.peak, reading.reported), credible=self.credible and reading.ratio < HIGHEST)
        if not self.readings or reading.sure < self.readings[-1].sure:
            return replace(seen, readings=(reading,), keeps_up=False)
        grown = reading.sure - self.readings[0].sure
        if grown and reading.reported - max(earlier.reported for earlier in self.readings) > grown / 2:
            return replace(
                seen,
                readings=(reading,),
                keeps_up=reading.reported - self.readings[-1].reported > 0.7 * grown,
            )
        return replace(seen, readings=(self.readings[0], *self.readings[1:][-8:], reading), keeps_up=False)

    def level(self, factor: float) -> int | None:
        """The figure at which usage has stayed while the input grew well past it."""
        reported = [reading.reported for reading in self.readings]
        level, first, last = max(reported), self.readings[0], self.readings[-1]
        truncated = (
            self.credible
            and len(reported) >= LEVEL_READINGS
            and level >= max(LOWEST_LEVEL, 0.9 * self.peak)
            # A server drops whole messages, so its figure wavers below the limit.
            and min(reported) >= 0.6 * level
            and last.sure - first.sure >= max(0.15 * level, 3 * (level - first.reported))
            and level < LOWEST * last.sure * factor
        )
        return level if truncated else None


def calibrated(factor: float, reading: Reading, trend: Trend) -> float:
    ratio = reading.ratio
    if reading.counted < SMALLEST_PROMPT or not LOWEST <= ratio <= HIGHEST:
        return factor
    # A counter that has never been low is the model's own, and needs no margin.
    too_low = ratio > 1 if factor == 1 else factor < KEPT_BETWEEN[0] * ratio
    # The start of a truncation also looks like a falling ratio.
    too_high = factor > KEPT_BETWEEN[1] * ratio and trend.keeps_up
    return with_margin(ratio) if too_low or too_high else factor


def with_margin(ratio: float) -> float:
    return round(min(ratio, HIGHEST) * MARGIN, 3)


def is_low(reading: Reading) -> bool:
    return reading.counted >= SMALLEST_PROMPT and reading.ratio < LOWEST
