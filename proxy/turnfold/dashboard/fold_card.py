"""A fold's report as the dashboard shows it: of a bounded size, and without file names or any other text of a call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from turnfold.dashboard.comparison import FinishedRequest
from turnfold.reports.report import Report, printable
from turnfold.transcript import Action

MAX_ROWS = 16
NAME_CHARS = 60
SENTENCE_CHARS = 300
MAX_SENTENCES = 4


def fold_card(request: FinishedRequest) -> bytes:
    """Return a fold's card as JSON, which is the smallest way to hold it."""
    report = request.report
    origin = request.position.fold if report.fold == "reused" else None
    fits = report.fits or bool(origin and report.budget and origin.after <= report.budget)
    fallbacks = (fallback.sentence for fallback in report.fallbacks)
    notes = filter(None, [None if fits else report.blocked_by, *fallbacks, *report.warnings])
    card = {
        "time": request.time,
        "round": report.round,
        "strategy": report.strategy,
        "made_here": report.fold == "new",
        "fold_point": report.fold_point,
        "before": report.before.total,
        "after": report.after.total,
        "budget": shown_budget(report),
        "target": report.target,
        "fits": fits,
        "window": report.window,
        "messages_before": report.messages_before,
        "messages_after": report.messages_after,
        "elapsed_ms": report.elapsed_ms,
        "recoveries": report.recoveries,
        "summariser": report.summariser,
        "passes": _figures(report.passes.items()),
        "stats": _figures(report.stats.get(report.strategy, {}).items()),
        "rewrites": _rewrites(report.actions),
        "notes": [printable(note, SENTENCE_CHARS) for note in islice(notes, MAX_SENTENCES)],
    }
    if origin:
        # The request only carries this fold, and has grown since. When it was made is not stored.
        window = replace(report.window, recent=report.window.recent - (report.after.total - origin.after))
        card |= {**asdict(origin), "window": window, "time": None, "elapsed_ms": None, "recoveries": 0}
    return msgspec.json.encode(card)


def shown_budget(report: Report) -> int | None:
    """Return the size of request at which a fold is due: the budget, or the working budget if that comes first."""
    if not (working := report.stats.get("working_budget")):
        return report.budget
    tokens: int = report.window.head + report.window.offer + working["tokens"]
    return min(tokens, report.budget or tokens)


def _figures(items: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """Return the items that are numbers, since a strategy's other stats may quote a request."""
    figures = ((printable(str(name), NAME_CHARS), value) for name, value in items if isinstance(value, int | float))
    return dict(islice(figures, MAX_ROWS))


def _rewrites(actions: Sequence[Action]) -> list[dict[str, Any]]:
    """Return one row for each pass and tool, those that freed the most first."""
    groups: dict[tuple[str, str], list[Action]] = defaultdict(list)
    for action in actions:
        groups[action.pass_name, action.tool].append(action)
    rows: list[dict[str, Any]] = [
        {
            "pass": printable(pass_name, NAME_CHARS),
            "tool": printable(tool, NAME_CHARS),
            "results": len(group),
            "before_chars": sum(action.before_chars for action in group),
            "after_chars": sum(action.after_chars for action in group),
        }
        for (pass_name, tool), group in groups.items()
    ]
    return sorted(rows, key=lambda row: row["after_chars"] - row["before_chars"])[:MAX_ROWS]
