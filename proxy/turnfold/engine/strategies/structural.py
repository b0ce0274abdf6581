"""`structural`: rewrites old tool results, and never adds or removes a message."""

from bisect import bisect_left
from itertools import accumulate

from pydantic import Field

from turnfold.engine.passes import shrink
from turnfold.engine.passes.draft import CLAMP, Draft
from turnfold.engine.passes.protection import is_rewritable, open_steps, protection
from turnfold.engine.passes.stale import drop_stale
from turnfold.engine.steps import Step, steps_of
from turnfold.engine.strategy import Context, Fold, Section, Strategy
from turnfold.engine.tools import Vocabulary
from turnfold.tokens import Counter
from turnfold.transcript import Transcript, remembered


class StructuralOptions(Section):
    keep_last_rounds: int = Field(default=2, ge=0, description="The newest tool rounds, which stay as they are.")
    max_result_chars: int = Field(default=4000, gt=0, description="The size at which the clamp starts.")
    min_clamp_chars: int = Field(default=400, gt=0, description="The size at which the clamp stops tightening.")


class Structural(Strategy):
    """Does the least damage that reaches the target. A fold breaks the cache from its oldest new rewrite on."""

    Options = StructuralOptions
    options: StructuralOptions
    removes_rounds = False

    def fold(self, history: Transcript, context: Context) -> Fold:
        options = self.options
        steps = steps_of(history, context.tools)
        protected = protection(history, len(history), options.keep_last_rounds, context.tools)
        candidates = open_steps(history, protected, context.tools)
        draft = Draft(history, context)

        drop_stale(draft, candidates, steps, context.target)
        clamps = []
        for chars in shrink.clamp_sizes(options.max_result_chars, options.min_clamp_chars):
            if draft.tokens > context.target:
                clamps.append(chars)
                draft.apply(CLAMP, shrink.giant_results(candidates, chars), context.target)
        if draft.tokens > min(context.budget, context.allowance):
            # A receipt keeps nothing, which is only worth it if the request then fits.
            receipts = list(shrink.receipts(candidates))
            if draft.tokens - sum(draft.saving(*receipt) for receipt in receipts) <= context.budget:
                draft.apply("receipts", receipts, context.target)

        named = dict.fromkeys(step.use.subject or step.use.tool for step in protected.named)
        stats = {
            "keep_last_rounds": options.keep_last_rounds,
            "total_results": len(steps),
            "compactable_results": len(candidates),
            "protected_by_reference": list(named),
            "clamp_chars": clamps[-1] if clamps else options.max_result_chars,
            "tighten_rounds": len(clamps[1:]),
        }
        return draft.fold(stats)

    def allowance(self, history: Transcript, end: int, context: Context) -> int:
        chars = min(self.options.min_clamp_chars, self.options.max_result_chars)
        protected = protection(history, end, self.options.keep_last_rounds, context.tools)
        whole = history.fixed + history.size(history.head_end, end)

        def least(*, receipts: bool) -> int:
            indices, sums = _savings(history, chars, receipts, context.count, context.tools)
            spared = sum(_saving(step, chars, receipts, context.count) for step in protected.named)
            return whole - sums[bisect_left(indices, protected.newest)] + spared

        size = least(receipts=False)
        if size > context.budget >= least(receipts=True):
            size = least(receipts=True)
        return max(context.target, size)


def _saving(step: Step, chars: int, receipts: bool, count: Counter) -> int:
    size = shrink.clamped_tokens(step, chars, count)
    return step.result.tokens - (min(size, shrink.receipt_tokens(step, count)) if receipts else size)


@remembered
def _savings(
    history: Transcript, chars: int, receipts: bool, count: Counter, tools: Vocabulary
) -> tuple[list[int], list[int]]:
    """The index of each result, and what the deepest cut saves on all before it."""
    steps = [step for step in steps_of(history, tools) if step.index >= history.head_end and is_rewritable(step)]
    return [step.index for step in steps], [
        0,
        *accumulate(_saving(step, chars, receipts, count) for step in steps),
    ]
