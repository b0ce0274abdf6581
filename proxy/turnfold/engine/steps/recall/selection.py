"""Chooses the matches that are worth their tokens."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from turnfold.engine.ledger.later_changes import LaterChanges
from turnfold.engine.steps.recall import quoting
from turnfold.engine.steps.recall.index import Index, Match
from turnfold.engine.steps.recall.passages import Passage, Source
from turnfold.engine.steps.recall.visible import Visible
from turnfold.tokens import Count

WEAK, STRONG = 0.3, 0.6
"""The best match's share decides on the room: none of it for a weak match, and all of it for a strong one."""
TOOL_CLOSENESS = 1.5
"""Code and logs share fewer words with a question about them than prose does."""
MIN_SHARE_OF_BEST = 0.3
PERSON_WEIGHT = 2
"""A person states a fact once and briefly, and answers and outputs repeat its words many times."""
MAX_MISFITS = 20
"""After this many passages that are too large, the room counts as used."""


class Candidates(Struct, frozen=True):
    """The passages that match a person's words, the best first. The model may be able to read some of them."""

    passages: list[Passage] = []
    strength: float = 0
    """The share of a message's room that they deserve."""


def candidates(index: Index, terms: Sequence[str], visible: Visible) -> Candidates:
    """Return the passages that match a person's words well, beside the best that the model cannot read already."""
    matches = index.search(terms)
    close = sorted([match for match in matches if _closeness(match) > WEAK], key=_closeness, reverse=True)
    if not (closest := _first_unseen(close, visible)):
        return Candidates()
    best = _first_unseen(matches, visible) or closest
    good = [match for match in matches if _worth(match) >= MIN_SHARE_OF_BEST * best.share]
    ranked = [match.passage for match in sorted(good, key=_worth, reverse=True)]
    return Candidates(ranked, min(1, (_closeness(closest) - WEAK) / (STRONG - WEAK)))


def _first_unseen(matches: Iterable[Match], visible: Visible) -> Match | None:
    return next((match for match in matches if not visible.shows(match.passage)), None)


def _closeness(match: Match) -> float:
    """Return how surely a match shows that the message is about folded turns."""
    return match.share * (TOOL_CLOSENESS if match.passage.source.is_of_a_tool else 1)


def _worth(match: Match) -> float:
    """Return the rank of a match among the others."""
    return match.share * (PERSON_WEIGHT if match.passage.source.tag == "user" else 1)


def fitting(
    passages: Iterable[Passage], visible: Visible, changes: LaterChanges, room: int, count: Count
) -> list[Passage]:
    """Return the first of the passages, as far as their block fits the room. One that tells nothing new is left out."""
    chosen: list[Passage] = []
    sources: set[Source] = set()
    lines: set[str] = set()
    left = room - count(quoting.block([], changes))
    misfits = 0
    for passage in passages:
        if lines.issuperset(passage.lines) or visible.shows(passage):
            continue
        source = passage.source
        tokens = count(passage.text if source in sources else quoting.quote(source, [passage], changes))
        if tokens <= left:
            chosen.append(passage)
            sources.add(source)
            lines.update(passage.lines)
            left -= tokens
        elif (misfits := misfits + 1) == MAX_MISFITS:
            break
    # The marks between passages have not been counted.
    while chosen and count(quoting.block(chosen, changes)) > room:
        chosen.pop()
    return chosen
