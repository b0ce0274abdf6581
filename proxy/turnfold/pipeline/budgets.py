"""Works out a request's budget from the settings, the model's window and what errors have taught."""

from typing import Literal

from msgspec import Struct

from turnfold.settings.models import ModelSettings

USUAL_OUTPUT = 4_000

Reply = Literal["usual", "none", "requested"]


class Limit(Struct, frozen=True):
    """The most that a model takes, in the provider's count."""

    tokens: int
    source: str
    reply: Reply = "usual"
    """The room that the reply needs within it."""

    def for_input(self, max_output: int | None) -> int:
        if self.reply == "none":
            return self.tokens
        if self.reply == "requested" and max_output and max_output < self.tokens:
            return self.tokens - max_output
        return self.tokens - min(max_output or USUAL_OUTPUT, self.tokens // 4)


class Budget(Struct, frozen=True):
    tokens: int | None = None
    source: str | None = None
    window: int | None = None
    ceiling: int | None = None
    """The most input that the model is known to take. The history floor stays below it."""

    def counted(self, calibration: float) -> "Budget":
        """The same in the counter's tokens, in which the engine works."""
        if calibration == 1:
            return self
        tokens, window, ceiling = (
            size and max(1, int(size / calibration)) for size in (self.tokens, self.window, self.ceiling)
        )
        return Budget(tokens, self.source, window, ceiling)


def budget_for(
    settings: ModelSettings, max_output: int | None, found: Limit | None = None, learned: Limit | None = None
) -> Budget:
    window = Limit(settings.context_window, "context_window") if settings.context_window else found
    limits = [limit for limit in (window, learned) if limit]
    options = [(settings.budget, "settings")] if settings.budget else []
    options += [
        (min(int(limit.tokens * settings.tokens_ratio), limit.for_input(max_output)), limit.source)
        for limit in limits
        if limit is learned or not settings.budget
    ]
    if not options:
        return Budget()
    tokens, source = min(options, key=lambda option: option[0])
    return Budget(
        max(tokens, 1),
        source,
        min((limit.tokens for limit in limits), default=None),
        min((limit.for_input(max_output) for limit in limits), default=None),
    )
