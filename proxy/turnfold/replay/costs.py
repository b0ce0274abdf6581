"""What recorded conversations sent and cost, and what they would have with turnfold."""

from collections import defaultdict
from functools import partial

from msgspec import Struct

from turnfold.dashboard.baseline import SUMMARY_TOKENS
from turnfold.dashboard.comparison import Calls, Twins
from turnfold.dashboard.savings import Bill, list_rates
from turnfold.reports.billed import BilledTokens


class Prompt(Struct, frozen=True):
    """The size of a request, and of the part that the provider has not cached."""

    tokens: int = 0
    fresh: int = 0

    def after_head(self, tokens: int) -> "Prompt":
        """Return the request with a head of this size before it, which is cached if any of the request is."""
        return Prompt(self.tokens + tokens, self.fresh + (tokens if self.fresh == self.tokens else 0))


class Totals(Struct, frozen=True):
    """All the requests of a replay, as recorded and with turnfold."""

    recorded_tokens: int
    sent_tokens: int
    own_compactions: int
    folds: int
    summaries: int
    cost_ratio: float | None
    recorded_usd: float | None
    sent_usd: float | None
    """Both are None unless each model has a list price."""


class Costs:
    """Adds up both sides, by model."""

    def __init__(self) -> None:
        self._bills: defaultdict[str, Bill] = defaultdict(Bill)
        self._own_compactions = self._folds = self._summaries = 0
        self.begin_conversation()

    def begin_conversation(self) -> None:
        self._last = Prompt(), Prompt()
        self._has_summary = False

    def add(self, model: str, recorded: Prompt, sent: Prompt, reply_tokens: int) -> None:
        """Count one request."""
        self._bills[model].add(Twins(0, _call(recorded, reply_tokens), _call(sent, reply_tokens)))
        self._last = recorded, sent

    def add_summary(self, model: str) -> None:
        """Count the summary for the next fold, unless it is counted already. It is paid for even if none comes."""
        if not self._has_summary:
            self._has_summary = True
            self._summaries += 1
            self._bills[model].add(Twins(0, proxied=_assumed_summary(self._last[1])))

    def add_fold(self, model: str, *, with_summary: bool) -> None:
        """Count a fold that comes with the next request."""
        self._folds += 1
        if with_summary:
            self.add_summary(model)
        self._has_summary = False

    def add_own_compaction(self, model: str) -> None:
        """Count a compaction by the agent. The recording goes on from it, so both sides pay for it."""
        self._own_compactions += 1
        self._has_summary = False
        self._bills[model].add(Twins(0, *map(_assumed_summary, self._last)))

    def totals(self) -> Totals:
        bills = self._bills.values()
        at_list_prices = (bill.savings(partial(list_rates, model, "")) for model, bill in self._bills.items())
        priced = list(filter(None, at_list_prices))
        is_priced = 0 < len(priced) == len(bills)
        all_savings = priced if is_priced else [bill.savings_at_usual_rates() for bill in bills]
        recorded = sum(savings.without_folds for savings in all_savings)
        sent = recorded - sum(savings.net for savings in all_savings)
        return Totals(
            recorded_tokens=sum(tokens.total for bill in bills for tokens in bill.direct.values()),
            sent_tokens=sum(tokens.total for bill in bills for tokens in bill.proxied.values()),
            own_compactions=self._own_compactions,
            folds=self._folds,
            summaries=self._summaries,
            cost_ratio=round(sent / recorded, 3) if recorded else None,
            recorded_usd=round(recorded, 4) if is_priced else None,
            sent_usd=round(sent, 4) if is_priced else None,
        )


def _call(prompt: Prompt, output: int) -> Calls:
    return (BilledTokens(read=prompt.tokens - prompt.fresh, written=prompt.fresh, output=output),)


def _assumed_summary(last: Prompt) -> Calls:
    """Return a call that sends the last prompt once more, from the cache, and gets a summary.

    The dashboard models this call on a provider's usage. A replay has none, so it takes fixed terms.
    """
    return _call(Prompt(last.tokens), SUMMARY_TOKENS)
