"""The passes that cut into the only copy of a result, and so come last."""

from collections.abc import Iterator, Sequence

from turnfold.engine import cuts
from turnfold.engine.passes.draft import Rewrites
from turnfold.engine.passes.stale import WORTH_CUTTING, label
from turnfold.engine.steps import Step
from turnfold.tokens import Counter
from turnfold.transcript import Part, remembered

RUN_AGAIN = "Run the tool again to see them"


def clamp_sizes(start: int, least: int) -> Iterator[int]:
    """One size has a floor of that size for every result, so the clamp halves until it is enough."""
    yield start
    while start > least:
        start = max(least, start // 2)
        yield start


def giant_results(candidates: Sequence[Step], chars: int) -> Rewrites:
    """Always from the original, so that markers never nest."""
    return ((step, text) for step in candidates if (text := _clamped(step.result, chars)))


def receipts(candidates: Sequence[Step]) -> Rewrites:
    return ((step, _receipt(step.result, label(step))) for step in candidates)


def clamped_tokens(step: Step, chars: int, count: Counter) -> int:
    return _clamped_tokens(step.result, chars, count)


def receipt_tokens(step: Step, count: Counter) -> int:
    return _tokens_as(step.result, _receipt(step.result, label(step)), count)


@remembered
def _clamped_tokens(result: Part, chars: int, count: Counter) -> int:
    return _tokens_as(result, _clamped(result, chars), count)


def _tokens_as(result: Part, text: str, count: Counter) -> int:
    return min(result.tokens, count(text)) if 0 < len(text) < len(result.text) else result.tokens


def _clamped(result: Part, chars: int) -> str:
    return cuts.without_middle(result.text, chars, RUN_AGAIN) if len(result.text) > chars + WORTH_CUTTING else ""


def _receipt(result: Part, what: str) -> str:
    return f"[turnfold dropped this {what} ({len(result.text):,} characters). Run it again if you need it.]"
