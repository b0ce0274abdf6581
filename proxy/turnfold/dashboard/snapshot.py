"""The stats as the dashboard's page reads them, in data.json."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict, astuple

from turnfold.dashboard.conversation import ConversationStats
from turnfold.dashboard.savings import Rates, Savings, list_rates
from turnfold.dashboard.stats import DashboardStats
from turnfold.dashboard.totals import Counts, Totals
from turnfold.settings.models import Settings

Prices = Callable[[str, str, int], Rates | None]
"""Gives the rates for a model, its upstream's name and a prompt's size."""
PricedTotals = Sequence[tuple[Totals, Prices]]
Figures = TypeVar("Figures", Counts, Savings)


class Money(Struct, frozen=True):
    """The estimate of savings and what it covers, or why there is none."""

    savings: Savings | None
    absent: Literal["no_usage", "no_price"] | None
    requests: int
    """Those that `savings` covers."""
    unpriced_summaries: int
    share: float | None
    """The share of the bill that is saved. Without a list price it is taken at the usual rates."""


class Snapshot:
    """A copy of the stats at one moment, which another thread may read."""

    def __init__(self, stats: DashboardStats, selected_id: str) -> None:
        self._rows = [(_row(each), each.totals.copy()) for each in reversed(stats.conversations.values())]
        self._models = [totals.copy() for totals in stats.models.values()]
        self._skipped = list(stats.skipped.values())
        selected = stats.find(selected_id) if selected_id else stats.newest
        self._selected = selected and _details(selected)

    def encode(self, prices: Prices, **extra_fields: Any) -> bytes:
        """Return the page's JSON. It looks up prices, which is too slow for the event loop."""
        conversations = [row | _counts_and_money([(totals, prices)]) for row, totals in self._rows]
        page = {
            "totals": _counts_and_money([(totals, prices) for totals in self._models]),
            "skipped": self._skipped,
            "conversations": conversations,
            "selected": self._selected,
        }
        return msgspec.json.encode(page | extra_fields)


def list_prices(settings: Settings) -> Prices:
    """Return the catalogue's prices at the upstreams of these settings."""

    def rates(model: str, upstream: str, size: int) -> Rates | None:
        known = settings.upstreams.get(upstream)
        return list_rates(model, known.url, size) if known else None

    return rates


def total_counts(all_totals: PricedTotals) -> Counts:
    return _sum_fields(Counts, [totals.counts for totals, _ in all_totals])


def total_money(all_totals: PricedTotals) -> Money:
    """Return the savings of the models that have a price. If none has, only the share is known."""
    billed = [(totals, prices) for totals, prices in all_totals if totals.counts.with_usage]
    priced = [
        (totals, savings)
        for totals, prices in billed
        if (savings := totals.bill.savings(partial(prices, totals.model, totals.upstream)))
    ]
    if not priced:
        unpriced = _sum_fields(Savings, [totals.bill.savings_at_usual_rates() for totals, _ in billed])
        return Money(None, "no_price" if billed else "no_usage", 0, 0, _share(unpriced))
    total = _sum_fields(Savings, [savings for _, savings in priced])
    requests = sum(totals.counts.with_usage for totals, _ in priced)
    return Money(total, None, requests, sum(totals.bill.unpriced_summaries for totals, _ in priced), _share(total))


def _row(conversation: ConversationStats) -> dict[str, Any]:
    return {
        "id": conversation.id,
        "run": conversation.run,
        "model": conversation.totals.model,
        "upstream": conversation.totals.upstream,
        "latest": conversation.latest,
        "last_failure": next(reversed(conversation.failures), None),
    }


def _details(conversation: ConversationStats) -> dict[str, Any]:
    return {
        "id": conversation.id,
        "points": list(map(Raw, conversation.points)),
        "folds": list(map(Raw, reversed(conversation.folds.values()))),
        "failures": [asdict(failure) | asdict(when) for failure, when in reversed(conversation.failures.items())],
        "blocked_by": conversation.blocked_by,
    }


def _counts_and_money(all_totals: PricedTotals) -> dict[str, Any]:
    return {"counts": total_counts(all_totals), "money": total_money(all_totals)}


def _share(savings: Savings) -> float | None:
    return savings.net / savings.without_folds if savings.without_folds else None


def _sum_fields(kind: type[Figures], items: Sequence[Figures]) -> Figures:
    """Add up structs field by field."""
    return kind(*map(sum, zip(*map(astuple, items), strict=True)))
