"""What a request step is."""

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.engine.points import FoldPoint
from turnfold.engine.strategy import Strategy
from turnfold.tokens import TokenCounter
from turnfold.transcript import Edits, Transcript

NO_EDITS = Edits()


class RequestStep:
    """A pure change to a request that no strategy has to know of. Each method does nothing unless it is overridden.

    Two rules keep the prompt cache. What a step does to a message depends only on the history up to that message and
    on the fold before it. And it states its size without looking at the fold's text, so that fold points still follow
    from sizes alone.
    """

    def __init__(self, tools: ToolKinds, count: TokenCounter) -> None:
        self.tools = tools
        self.count = count

    @classmethod
    def applies_to(cls, strategy: Strategy) -> bool:
        """Whether a model with this strategy gets the step."""
        return True

    def view(self, history: Transcript) -> Transcript:
        """Return the history as a strategy should see it, with room for what `edits_within` may add."""
        return history

    def edits_within(self, prefix: Transcript, fold: Edits) -> Edits:
        """Return new texts for the messages that a fold keeps. They become part of that fold."""
        return NO_EDITS

    def growth(self, history: Transcript, point: FoldPoint, end: int) -> int:
        """Return the most that `edits_after` adds to the request of `end` messages."""
        return 0

    def growth_is_slow(self, history: Transcript, point: FoldPoint) -> bool:
        """Whether the first call of `growth` on this history has more to do than an event loop can wait for."""
        return False

    def edits_after(self, history: Transcript, point: FoldPoint, fold: Edits) -> Edits:
        """Return new texts and prefixes for the messages from the fold's newest round on. Each request gets them."""
        return NO_EDITS

    def is_slow(self, history: Transcript, point: FoldPoint, fold: Edits) -> bool:
        """Whether `edits_after` has more to do than an event loop can wait for."""
        return False

    def prepare(self, history: Transcript, point: FoldPoint) -> None:
        """Fill caches for later calls of `edits_after`, while the provider answers. No result may depend on it."""
