"""The story: what was said and done in the removed rounds. It is all of a ledger but its excerpts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from turnfold.agents.tool_steps import steps_after_head
from turnfold.engine.ledger import findings, user_turns
from turnfold.engine.ledger.entries import Entry, fit, in_order, within_reach
from turnfold.engine.ledger.later_changes import LaterChanges
from turnfold.engine.ledger.open_request import OpenRequest
from turnfold.engine.ledger.shares import Claim, share_out
from turnfold.engine.ledger.trail import trail
from turnfold.engine.strategy import Context
from turnfold.transcript import Transcript

WEIGHTS = {
    "words": 3,
    "unsure": 4,
    "rules": 10,
    "notices": 1,
    "events": 1,
    "plans": 4,
    "exempt": 100,
    "rule_files": 6,
    "guides": 2,
    "assistant": 4,
    "trail": 3,
    "excerpts": 3.5,
}
"""Where the parts want more than there is, each gets room in proportion to its weight."""
MAX_WORDS_SHARE = 0.9
"""Of the room: what the person's words take where some of them have to go in any case."""
BRIEF_SHARE = 0.75
"""Of a part's room: what its entries may take at their shortest. The rest lets the best of them stay longer."""


class Story:
    """The entries of each part of a ledger, in the order of their rank."""

    def __init__(
        self, history: Transcript, end: int, words_end: int, request: OpenRequest, room: int, context: Context
    ) -> None:
        """It tells of the steps before `end`, and of the user turns before `words_end` but the open `request`."""
        self._count = context.count
        whole = [request.mark] if request.words else []
        if context.summary and (summary := _summary(context)).claim.most < room:
            whole.append(summary)
        self._whole = {entry: entry.text for entry in whole}
        self.steps = steps = steps_after_head(history, context.tools)
        self.changes = LaterChanges(steps)
        turns = user_turns.user_turns(history, context.tools)
        repeated = set(request.words)

        def removed(entries: Iterable[Entry]) -> list[Entry]:
            return [entry for entry in entries if entry.place[0] < words_end and entry not in repeated]

        self.parts = {
            "words": user_turns.ranked_words(removed(turns.said), is_chat=not steps),
            "unsure": user_turns.newest_of_each(removed(turns.unsure)),
            "rules": user_turns.newest_of_each(removed(turns.rules)),
            "notices": user_turns.ranked_notices(removed(turns.notices)),
            "events": user_turns.newest_of_each(removed(turns.events)),
            "plans": findings.plan_entries(steps, end, context.count),
            **findings.kept_results(steps, end, self.changes),
            "assistant": findings.assistant_words(history, steps, removed(turns.reports), end, room),
        }
        output_tokens = sum(step.result.tokens for step in steps if step.index < end)
        self._for_excerpts = Claim(0, output_tokens, WEIGHTS["excerpts"])
        # A long history has far more steps than the trail's largest share can hold.
        *_, reach = share_out([*self._claims(room), self._for_excerpts, Claim(0, room, WEIGHTS["trail"])], room)
        self.parts["trail"] = within_reach(self._trail(end, len(history.starts)), reach)

    def within(self, room: int) -> tuple[Mapping[Entry, str], str, int]:
        """Return the entries that stay, their text and its tokens. It leaves the excerpts their share of `room`."""
        aim = room - self._count("".join(in_order(self._whole)))
        tries = 0
        while aim > 0:
            texts = self._fitted(aim)
            told = "\n".join(in_order(texts | self._whole))
            tokens = self._count(told)
            if (excess := tokens + 2 - room) <= 0:
                return texts, told, tokens
            # Entries are shortened by their length, so their sizes are only estimates.
            aim -= excess * 2**tries
            tries += 1
        return {}, "", 0

    def _trail(self, end: int, now: int) -> Iterator[Entry]:
        plans = {entry.place for entry in self.parts["plans"]}
        quoted = {entry.place for entries in self.parts.values() for entry in entries} - plans
        done = [step for step in self.steps if step.index < end]
        # Of a plan's many updates only the last matters, with the answer that may accept it.
        worth_telling = [step for step in done if step.call.kind != "plan" or step.failed or step.place in plans]
        return trail(worth_telling, self.changes, quoted, now, self._count)

    def _claims(self, room: int) -> list[Claim]:
        return [_claim(name, entries, room) for name, entries in self.parts.items()]

    def _fitted(self, room: int) -> dict[Entry, str]:
        claims = self._claims(room)
        *shares, _ = share_out([*claims, self._for_excerpts], room)
        texts: dict[Entry, str] = {}
        for entries, claim, share in zip(self.parts.values(), claims, shares, strict=True):
            brief_room = share if share == claim.most else max(claim.least, int(BRIEF_SHARE * share))
            texts |= fit(entries, share, brief_room)
        return texts


def _summary(context: Context) -> Entry:
    """Return the summary at the place up to which it reaches, since later steps may have closed its open items."""
    return Entry(
        place=(context.summary_end, -1),
        tag="summary",
        about="of all up to here, written by a model",
        text=context.summary,
        tokens=context.count(context.summary),
        min_tokens=0,
    )


def _claim(name: str, entries: Sequence[Entry], room: int) -> Claim:
    """Return a part's claim to the room. Only the person's words are sure of theirs, and of all only if all fit."""
    least = sum(entry.claim.least for entry in entries) if name == "words" else 0
    sure = least if least <= room else int(MAX_WORDS_SHARE * room)
    return Claim(sure, sum(entry.claim.most for entry in entries), WEIGHTS[name])
