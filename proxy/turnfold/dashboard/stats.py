"""What the dashboard remembers. Every part has a cap, and none holds on to a request or its report."""

from collections import OrderedDict

from msgspec import Struct

from turnfold.dashboard.comparison import FinishedRequest
from turnfold.dashboard.conversation import ConversationStats
from turnfold.dashboard.failures import Failure
from turnfold.dashboard.fold_card import SENTENCE_CHARS
from turnfold.dashboard.totals import Totals
from turnfold.reports.report import Report, printable

MAX_CONVERSATIONS = 200
MAX_MODELS = 200
MAX_REASONS = 16
OTHER_MODELS = ("", "")


class Skipped(Struct, frozen=True):
    """The requests that went upstream unread for one reason. They belong to no conversation."""

    reason: str
    requests: int = 0
    failed: int = 0
    last_failure: Failure | None = None


class DashboardStats:
    """The figures of this process, by conversation and by model. `is_sample` marks those of the demo."""

    def __init__(self, *, is_sample: bool = False) -> None:
        self.is_sample = is_sample
        self.conversations: OrderedDict[str, ConversationStats] = OrderedDict()
        """The least recently active first."""
        self.models: dict[tuple[str, str], Totals] = {}
        """These outlast the conversations, and make up the totals."""
        self.skipped: dict[str, Skipped] = {}
        self._runs: dict[str, list[ConversationStats]] = {}
        """The same conversations, by the id in their reports."""

    @property
    def newest(self) -> ConversationStats | None:
        """The most recently active conversation."""
        return next(reversed(self.conversations.values()), None)

    def find(self, name: str) -> ConversationStats | None:
        """Return the run with this id. The start of an id, as the log has it, gives that conversation's newest run."""
        if name in self.conversations:
            return self.conversations[name]
        found = [runs for conversation, runs in self._runs.items() if conversation[:-1].startswith(name)]
        return max(found[0], key=lambda run: run.latest.time) if len(found) == 1 else None

    def record(self, request: FinishedRequest) -> None:
        """Add a request to the totals of its conversation and of its model."""
        report = request.report
        if report.skipped:
            self._add_skipped(printable(report.skipped, SENTENCE_CHARS), request.failure)
            return
        run = self._continued_run(request) or self._new_run(report)
        self.conversations.move_to_end(run.id)
        self._model_totals(request).add(request, run.add(request))
        if len(self.conversations) > MAX_CONVERSATIONS:
            self._forget_oldest()

    def record_unused_summary(self, report: Report) -> None:
        """Charge a summary that was written early, for a fold that never came."""
        run = max(self._runs.get(report.conversation, ()), key=lambda run: run.latest.sent, default=None)
        for totals in (run and run.totals, self.models.get((report.model, report.upstream))):
            if totals and report.summariser:
                totals.bill.add_summaries(report.summariser)

    def _add_skipped(self, reason: str, failure: Failure | None) -> None:
        if reason not in self.skipped and len(self.skipped) >= MAX_REASONS:
            reason = "of other reasons"
        earlier = self.skipped.get(reason, Skipped(reason))
        failed = earlier.failed + (failure is not None)
        self.skipped[reason] = Skipped(reason, earlier.requests + 1, failed, failure or earlier.last_failure)

    def _continued_run(self, request: FinishedRequest) -> ConversationStats | None:
        """Return the run that a request goes on from. Where several could be, it is the one just behind it."""
        turns, asked = set(request.position.turns), request.report.round

        def closeness(run: ConversationStats) -> tuple[bool, bool, bool, int]:
            reached = run.latest.round
            # A run in its first round leads to any request, so it has less of a claim.
            return reached <= asked, reached > 1, reached < asked, reached

        runs = self._runs.get(request.report.conversation, ())
        return max((run for run in runs if run.leads_to(turns)), key=closeness, default=None)

    def _new_run(self, report: Report) -> ConversationStats:
        runs = self._runs.setdefault(report.conversation, [])
        run = ConversationStats(report, runs[-1].run + 1 if runs else 1)
        runs.append(run)
        self.conversations[run.id] = run
        return run

    def _forget_oldest(self) -> None:
        _, oldest = self.conversations.popitem(last=False)
        runs = self._runs[oldest.conversation]
        runs.remove(oldest)
        if not runs:
            del self._runs[oldest.conversation]

    def _model_totals(self, request: FinishedRequest) -> Totals:
        key = request.report.model, request.report.upstream
        if key in self.models:
            return self.models[key]
        # A name that the provider refuses takes no place, so misspellings cannot crowd out real models.
        is_unproven = not (request.is_answered or request.billed or request.report.summariser)
        if is_unproven or len(self.models) >= MAX_MODELS:
            key = OTHER_MODELS
        return self.models.setdefault(key, Totals(*key))
