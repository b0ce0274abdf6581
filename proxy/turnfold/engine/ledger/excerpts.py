"""Fills the rest of a ledger with whole lines, taken greedily by the weight that they gain per token."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from turnfold.engine.ledger import markup
from turnfold.engine.ledger.lines import names_in
from turnfold.engine.ledger.sources import Source, sources_of
from turnfold.engine.ledger.weights import Weights
from turnfold.engine.steps import Step
from turnfold.tokens import Counter
from turnfold.transcript import Transcript

HORIZON = 16
"""Lines come from the newest history of up to this many times the room, which bounds the work."""
CHARS_PER_TOKEN, LINE_TOKENS = 4, 3
"""For ranking. Only the lines that are taken get counted."""
HEADING_SHARE = 0.3
"""A line is ranked with this share of its heading's cost, since later lines share the heading."""
NEARLY_BEST = 0.9
BRIDGE_CHARS = 8
"""A gap this short is filled, since its mark would cost about as much."""

Choice = tuple[Source, int]


def excerpts(history: Transcript, steps: Sequence[Step], end: int, told: str, room: int, count: Counter) -> str:
    """Lines from the messages before `end`, in at most `room` tokens. `told` is the rest of the ledger."""
    if room <= markup.TAG_TOKENS + count(markup.ABOUT_EXCERPTS):
        return ""
    start = bisect_left(range(end), -HORIZON * room, key=lambda index: -history.size(index, end))
    sources = sources_of(
        history, steps, max(history.task or 0, min(start, history.cuts[history.rounds_before(end) - 1]))
    )
    weights = Weights(sources, len(history.starts))
    weights.show(map(str.strip, told.split("\n")), names_in(told))
    quotable = []
    for source in sources:
        if not history.head_end <= source.place[0] < end:
            weights.show(source.lines.claims, source.lines.all_names)
        elif source.heading:
            quotable.append(source)

    chosen = list(_choose(quotable, weights, told, room, count))
    while chosen:
        text = markup.quoted("output", "\n".join(_sections(chosen)), markup.ABOUT_EXCERPTS)
        excess = count(text) + 1 - room
        if excess <= 0:
            return text
        while excess > 0 and chosen:
            source, number = chosen.pop()
            excess -= count(source.lines.texts[number]) + 1
    return ""


def _choose(sources: Sequence[Source], weights: Weights, told: str, room: int, count: Counter) -> Iterator[Choice]:
    """A line's gain only falls, so one that is still nearly the best when it comes up can be taken."""
    queue = _ranked(sources, weights)
    headings = {source.heading: len(source.heading) // CHARS_PER_TOKEN + LINE_TOKENS for source in sources}
    taken: set[tuple[int, int]] = set()
    while queue and room > 0:
        _, order, number = heapq.heappop(queue)
        source = sources[order]
        text, heading = source.lines.texts[number], headings[source.heading]
        worth = weights.gain(source.lines, number) / (
            len(text) / CHARS_PER_TOKEN + LINE_TOKENS + HEADING_SHARE * heading
        )
        if worth and queue and worth < NEARLY_BEST * -queue[0][0]:
            heapq.heappush(queue, (-worth, order, number))
        elif worth and source.kind == "call" and source.lines.keys[number] in told:
            weights.show_line(source.lines, number)
        elif worth:
            gaps = 1 - ((order, number - 1) in taken) - ((order, number + 1) in taken)
            room -= count(f"{text}\n") + gaps + heading
            weights.show_line(source.lines, number)
            if heading and source.file:
                weights.show([source.file.path], names_in(source.heading))
            headings[source.heading] = 0
            taken.add((order, number))
            yield source, number


def _ranked(sources: Sequence[Source], weights: Weights) -> list[tuple[float, int, int]]:
    """A heap of each distinct current line, from the best source that has it."""
    queue = []
    listed: set[str] = set()
    for order, source in enumerate(sources):
        lines = source.lines
        for number, claim in enumerate(lines.claims):
            if claim not in listed and lines.keys[number] not in source.outdated:
                listed.add(claim)
                if gain := weights.gain(lines, number):
                    queue.append((-gain / (len(lines.texts[number]) / CHARS_PER_TOKEN + LINE_TOKENS), order, number))
    heapq.heapify(queue)
    return queue


def _sections(chosen: Sequence[Choice]) -> Iterator[str]:
    """All lines under one heading together, oldest first."""
    numbers: dict[Source, list[int]] = defaultdict(list)
    for source, number in chosen:
        numbers[source].append(number)
    sections: dict[str, list[str]] = defaultdict(list)
    for source in sorted(numbers, key=lambda source: source.place):
        section = sections[source.heading]
        section += [markup.GAP] if section and source.kind != "call" else []
        section += _with_gaps(source, sorted(numbers[source]))
    for heading, section in sections.items():
        yield f"{markup.SOURCE} {heading}"
        yield from section


def _with_gaps(source: Source, numbers: Sequence[int]) -> Iterator[str]:
    texts, keys = source.lines.texts, source.lines.keys
    yield texts[numbers[0]]
    for before, number in pairwise(numbers):
        skipped = keys[before + 1 : min(number, before + 2 + BRIDGE_CHARS)]
        is_short = sum(map(len, skipped)) + 2 * len(skipped) <= BRIDGE_CHARS and source.outdated.isdisjoint(skipped)
        yield from texts[before + 1 : number + 1] if is_short else (markup.GAP, texts[number])
