"""The factor from turnfold's count to the provider's.

The error belongs to the conversation more than to the model, so each conversation has its own factor.
It moves in steps and stays a little high. A step moves no fold that is already made.
"""

from turnfold.pipeline.trend import LOW_RATIO, Reading

SMALLEST_PROMPT = 400
"""Below this the chat template, not the tokenizer, makes the difference."""
HIGHEST_RATIO = 3.0
MARGIN = 1.02
KEPT_FROM, KEPT_TO = 1.0075, 1.045
"""A factor stays while it is between these multiples of the measured ratio."""


def calibrated(factor: float, reading: Reading, *, may_fall: bool) -> float:
    """The factor after a reading. The start of a truncation also looks like a falling ratio, hence `may_fall`."""
    ratio = reading.ratio
    if reading.counted < SMALLEST_PROMPT or not LOW_RATIO <= ratio <= HIGHEST_RATIO:
        return factor
    # A counter that has never been low is the model's own, and needs no margin.
    too_low = ratio > 1 if factor == 1 else factor < KEPT_FROM * ratio
    too_high = may_fall and factor > KEPT_TO * ratio
    return round(ratio * MARGIN, 3) if too_low or too_high else factor


def is_low(reading: Reading) -> bool:
    return reading.counted >= SMALLEST_PROMPT and reading.ratio < LOW_RATIO
