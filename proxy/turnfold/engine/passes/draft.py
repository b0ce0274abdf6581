"""Collects the rewrites that passes propose, until the history is small enough."""

from collections import Counter
from collections.abc import Iterable, Mapping

from turnfold.engine.steps import Step
from turnfold.engine.strategy import Context, Fold
from turnfold.transcript import Action, Place, Transcript

Rewrites = Iterable[tuple[Step, str]]

CLAMP = "giant-results"


class Draft:
    def __init__(self, history: Transcript, context: Context) -> None:
        self.tokens = history.tokens
        self._count = context.count
        self._ran: dict[str, None] = {}
        self._texts: dict[Place, str] = {}
        self._sizes: dict[Place, int] = {}
        self._actions: dict[Place, Action] = {}

    def apply(self, name: str, rewrites: Rewrites, until: int) -> None:
        """Take rewrites in their order, and stop as soon as the history is down to `until` tokens."""
        if self.tokens <= until:
            return
        self._ran[name] = None
        for step, text in rewrites:
            if saved := self.saving(step, text):
                self.tokens -= saved
                self._sizes[step.place] = self._sizes.get(step.place, step.result.tokens) - saved
                self._texts[step.place] = text
                self._actions[step.place] = step.action(name, text)
            if self.tokens <= until:
                return

    def saving(self, step: Step, text: str) -> int:
        """A rewrite has to shrink its result. It may replace a clamp, but no stub: that says more in less."""
        earlier = self._actions.get(step.place)
        if (earlier and earlier.pass_name != CLAMP) or len(text) >= len(self._texts.get(step.place, step.result.text)):
            return 0
        return max(0, self._sizes.get(step.place, step.result.tokens) - self._count(text))

    def fold(self, stats: Mapping[str, object]) -> Fold:
        actions = [action for _, action in sorted(self._actions.items())]
        applied = Counter(action.pass_name for action in actions)
        return Fold(
            texts=self._texts,
            stats=stats,
            passes={name: applied[name] for name in self._ran},
            actions=actions,
        )
