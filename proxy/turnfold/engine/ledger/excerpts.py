"""Fills the rest of a ledger with the whole lines that are most likely to be needed again.

A line is worth the names in it, and itself. Each of those weighs more the more often and the more
lately it was seen, and far more where the model itself wrote it in a call. Lines are taken greedily
by weight gained per token; what is already visible gains nothing.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from turnfold.engine.ledger import markup
from turnfold.engine.ledger.lines import call_lines, names_in
from turnfold.engine.ledger.sources import Source, sources_of
from turnfold.engine.steps import Step
from turnfold.tokens import Counter

HALF_LIFE = 12
CALL_WEIGHT = 20
DAMPING = 0.8
LINE_WEIGHT = 0.5
SHORTEST_LINE = 16
GAP_TOKENS = 2
BRIDGE_TOKENS = 6

Choice = tuple[Source, int]


def excerpts(steps: Sequence[Step], end: int, visible: str, room: int, count: Counter) -> list[str]:
    """Sections from the steps before `end`, oldest first, within `room` tokens."""
    sources = list(sources_of(steps, count))
    names, lines = _weights(steps, sources, count)
    for name in names_in(visible):
        names[name] = 0
    for source in sources:
        if source.step.index >= end:
            names.update(dict.fromkeys(source.lines.all_names, 0))
            lines.update(dict.fromkeys(source.lines.keys, 0))
    old = [source for source in sources if source.step.index < end]
    chosen = _choose(old, names, lines, room, count)
    while True:
        sections = list(_sections(chosen))
        excess = sum(count(section) + 1 for section in sections) - room
        if excess <= 0 or not chosen:
            return sections
        while excess > 0 and chosen:
            source, number = chosen.pop()
            excess -= source.lines.tokens[number]


def _weights(
    steps: Sequence[Step], sources: Sequence[Source], count: Counter
) -> tuple[dict[str, float], dict[str, float]]:
    names: dict[str, float] = defaultdict(float)
    lines: dict[str, float] = defaultdict(float)
    now = steps[-1].turn if steps else 0
    seen = [(source.step, source.lines, 1.0) for source in sources]
    called = [(step, call_lines(step.use, count), CALL_WEIGHT) for step in steps]
    for step, text, factor in (*seen, *called):
        weight = factor / (1 + (now - step.turn) / HALF_LIFE)
        for name in text.all_names:
            names[name] += weight
        for key in text.keys:
            lines[key] += weight
    return (
        {name: weight**DAMPING for name, weight in names.items()},
        {key: LINE_WEIGHT * weight**DAMPING for key, weight in lines.items() if len(key) >= SHORTEST_LINE},
    )


def _choose(
    sources: Sequence[Source], names: dict[str, float], lines: dict[str, float], room: int, count: Counter
) -> list[Choice]:
    def worth(source: Source, number: int) -> float:
        text = source.lines
        gain = lines.get(text.keys[number], 0) + sum(map(names.__getitem__, text.names[number]))
        return gain / (text.tokens[number] + GAP_TOKENS)

    queue = []
    listed: set[str] = set()
    for order, source in enumerate(sources):
        for number, key in enumerate(source.lines.keys):
            if key not in listed and key not in source.outdated:
                listed.add(key)
                queue.append((-worth(source, number), order, number))
    heapq.heapify(queue)

    chosen: list[Choice] = []
    taken: dict[int, set[int]] = {}
    while queue and room > 5:
        _, order, number = heapq.heappop(queue)
        source = sources[order]
        now = worth(source, number)
        if not now:
            continue
        if queue and now < -0.9 * queue[0][0]:
            heapq.heappush(queue, (-now, order, number))
            continue
        near = taken.get(order, set())
        cost = source.lines.tokens[number] + (0 if near else count(markup.quoted("output", "", source.about)))
        cost += GAP_TOKENS * (1 - (number - 1 in near) - (number + 1 in near))
        if cost > room:
            room -= 1
            continue
        room -= cost
        taken.setdefault(order, set()).add(number)
        chosen.append((source, number))
        lines[source.lines.keys[number]] = 0
        for name in source.lines.names[number]:
            names[name] = 0
    return chosen


def _sections(chosen: Iterable[Choice]) -> Iterator[str]:
    numbers: dict[Source, list[int]] = defaultdict(list)
    for source, number in chosen:
        numbers[source].append(number)
    for source in sorted(numbers, key=lambda source: source.step.place):
        yield markup.quoted("output", "\n".join(_with_gaps(source, sorted(numbers[source]))), source.about)


def _with_gaps(source: Source, numbers: Sequence[int]) -> Iterator[str]:
    """A gap that is hardly longer than its mark is filled instead."""
    text = source.lines
    for before, number in zip([-1, *numbers], [*numbers, len(text.texts)], strict=True):
        between = slice(before + 1, number)
        if (
            number - before > 6
            or sum(text.tokens[between]) > BRIDGE_TOKENS
            or not source.outdated.isdisjoint(text.keys[between])
        ):
            yield markup.GAP
        else:
            yield from text.texts[between]
        yield from text.texts[number : number + 1]
