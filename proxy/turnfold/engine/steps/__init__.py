"""Request steps: the pure changes that a request gets beside its fold.

To add one, subclass `RequestStep` in a module of this package and list it in `STEPS`.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.engine.points import FoldPoint
from turnfold.engine.steps.backrefs import RestoreBackReferences
from turnfold.engine.steps.base import NO_EDITS, RequestStep
from turnfold.engine.steps.recall import Recall
from turnfold.engine.strategy import Strategy
from turnfold.tokens import TokenCounter
from turnfold.transcript import Edits, Transcript

STEPS: list[type[RequestStep]] = [RestoreBackReferences, Recall]


class RequestSteps:
    """Several steps, applied in order. `RequestStep` describes what each method asks of them."""

    def __init__(self, steps: Sequence[RequestStep]) -> None:
        self._steps = steps

    @classmethod
    def for_model(cls, strategy: Strategy, tools: ToolKinds, count: TokenCounter) -> "RequestSteps":
        return cls([step(tools, count) for step in STEPS if step.applies_to(strategy)])

    def view(self, history: Transcript) -> Transcript:
        for step in self._steps:
            history = step.view(history)
        return history

    def completed(self, prefix: Transcript, fold: Edits) -> Edits:
        """Return a fold's edits together with each step's `edits_within`."""
        for step in self._steps:
            fold = _merged(fold, step.edits_within(prefix, fold))
        return fold

    def growth(self, history: Transcript, point: FoldPoint, end: int) -> int:
        return sum([step.growth(history, point, end) for step in self._steps])

    def growth_is_slow(self, history: Transcript, point: FoldPoint) -> bool:
        return any(step.growth_is_slow(history, point) for step in self._steps)

    def edits_after(self, history: Transcript, point: FoldPoint, fold: Edits) -> Edits:
        edits = NO_EDITS
        for step in self._steps:
            edits = _merged(edits, step.edits_after(history, point, fold))
        return edits

    def is_slow(self, history: Transcript, point: FoldPoint, fold: Edits) -> bool:
        return any(step.is_slow(history, point, fold) for step in self._steps)

    def prepare(self, history: Transcript, point: FoldPoint) -> None:
        for step in self._steps:
            step.prepare(history, point)


def _merged(edits: Edits, further: Edits) -> Edits:
    if not further:
        return edits
    return replace(
        edits,
        texts={**edits.texts, **further.texts},
        prefixes={**edits.prefixes, **further.prefixes},
        stats={**edits.stats, **further.stats},
    )
