"""`trim`: the head and the newest rounds, with nothing in place of the rest."""

from msgspec.structs import replace
from pydantic import Field

from turnfold.engine import recent
from turnfold.engine.sizes import Tokens
from turnfold.engine.strategy import Context, Fold, Section, Strategy, Trigger
from turnfold.transcript import Place, Transcript

TASK_STUB = "(The start of this conversation was removed.)"


class TrimTrigger(Section):
    turns: int | None = Field(default=None, gt=0, description="Trim when the turn about to start is beyond this one.")
    tokens: Tokens | None = Field(default=None, description="Trim when a request reaches this size.")
    tokens_ratio: float | None = Field(
        default=None, gt=0, le=1, description="Trim at this share of the context window."
    )


class TrimOptions(Section):
    trigger: TrimTrigger = Field(default=TrimTrigger(), description="Reasons to trim before the budget is reached.")
    keep_recent_turns: int = Field(default=3, ge=1, description="The newest rounds to keep, if they fit `compact_to`.")
    keep_initial_user: bool = Field(
        default=True, description="Keep the task. Without it, a stub keeps the roles in order."
    )


class Trim(Strategy):
    """The cut holds until pressure returns, so the cache breaks once a fold."""

    Options = TrimOptions
    options: TrimOptions

    def __init__(self, options: TrimOptions) -> None:
        self.options = options
        given = options.trigger
        self.trigger = Trigger(given.turns, given.tokens, given.tokens_ratio, options.keep_recent_turns)
        self.replaces_task = not options.keep_initial_user

    def fold(self, history: Transcript, context: Context) -> Fold:
        stubs, freed, context = self._without_task(history, context)
        planned = recent.plan(history, len(history), context, recent.Needs())
        kept = recent.keep(history, context, planned, context.target - history.fixed, self.options.keep_recent_turns)
        removed = sum(len(indices) - len(recent.pinned_messages(history, indices)) for indices in kept.remove)
        size = history.fixed + kept.tokens
        stats = {
            "enabled": True,
            "strategy": "trim",
            "triggered": bool(removed),
            "reason": context.pressure if removed else None,
            "messages_before": len(history),
            "messages_after": len(history) - removed,
            "estimated_tokens_before": history.tokens,
            "estimated_tokens_after": size - freed,
            "kept_initial_user": bool(removed) and not stubs and history.task is not None,
            "kept_recent_turns": self.options.keep_recent_turns,
            "over_budget": size > context.budget,
        }
        return Fold(kept.remove, stubs | kept.texts, stats=stats, actions=kept.actions)

    def allowance(self, history: Transcript, end: int, context: Context) -> int:
        """Its exact size, which is mostly far below the target, so that the cut holds as long as it can."""
        _, freed, context = self._without_task(history, context)
        planned = recent.plan(history, end, context, recent.Needs())
        _, size = recent.kept_rounds(history, end, context.target - history.fixed, self.options.keep_recent_turns)
        return history.fixed - freed + min(size, planned.allowance)

    def _without_task(self, history: Transcript, context: Context) -> tuple[dict[Place, str], int, Context]:
        """The stubs that replace the task, the tokens that they free, and a context with that much more room."""
        turns = [index for index in range(history.head_end) if history.messages[index].role == "user"]
        stub = context.count(TASK_STUB)
        parts = history.parts(turns if self.replaces_task else ())
        stubs = {place: TASK_STUB for place, part in parts if part.paths}
        freed = sum(history[place].tokens - stub for place in stubs)
        return stubs, freed, replace(context, budget=context.budget + freed, target=context.target + freed)
