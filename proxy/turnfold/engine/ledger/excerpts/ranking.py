"""Orders blocks and names by how likely the model is to use them next.

A text counts for more the newer it is, and the more narrowly it was asked for: a model that reads twenty lines means
those lines, while most of a whole file is never used. A file gains if the model is working on it, and a block if it
holds names that the model has lately written. The figures were chosen on recorded runs.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import chain, filterfalse
from operator import itemgetter

from turnfold.agents.paths import is_document
from turnfold.agents.tool_steps import ToolStep
from turnfold.agents.turns.authorship import output_places
from turnfold.engine.ledger.excerpts.blocks import Block
from turnfold.engine.ledger.excerpts.names import names_in
from turnfold.engine.ledger.excerpts.sources import Source
from turnfold.transcript import Part, Transcript, memoized

SEARCHED_CHARS_PER_TOKEN, MIN_SEARCHED_CHARS = 32, 200_000
"""For each token of room. Searching only the most promising texts bounds the work."""
HALF_WEIGHT_TURNS = 20
SHORT_TEXT_CHARS, SIZE_POWER = 600, 0.6
MAX_READS = 4
"""A text that had to be read again counts once for each time, up to this."""
KIND_WEIGHTS = {"file": 1, "written": 2, "attempt": 6, "diff": 4, "failure": 1, "script": 1, "output": 0.25}
COLD_FILE = 0.3
"""What a file that is no longer worked on counts, where each recent step on it counts up to 1."""
DOCUMENT_WEIGHT = 2
"""A document says in a few lines what code takes pages to show."""
FOCUS_TURNS, FOCUS_WEIGHT, MAX_FOCUS = 20, 2, 2
"""A block gains this weight for each name in it, up to two, that was written in the newest turns."""
FILE_NAME_WEIGHT, OUTPUT_NAME_WEIGHT, ODD_NAME_WEIGHT = 2.5, 0.5, 0.3
NAME_POWER = 0.6
"""A name that stands everywhere is worth less than the sum of its places."""
NAME_OVERHEAD_CHARS = 8
MAX_WRITTEN_CHARS = 20_000

_EXTENSION = re.compile(r"\.[a-z]{1,4}$")


class Ranking:
    """The order in which the blocks and names of some sources are worth quoting."""

    def __init__(self, history: Transcript, steps: Sequence[ToolStep], sources: Sequence[Source], room: int) -> None:
        self._now = len(history.starts)
        self._focus = _names_in_focus(history)
        self._heat: dict[str, float] = defaultdict(float)
        for step in steps:
            for path in step.call.paths:
                self._heat[path] += self._recency(step.turn) ** 2

        self._attention: dict[Source, float] = {}
        chars = max(MIN_SEARCHED_CHARS, SEARCHED_CHARS_PER_TOKEN * room)
        for source in sorted(sources, key=lambda source: self._attention_to(source, source.size), reverse=True):
            if chars > 0:
                self._attention[source] = self._attention_to(source, source.text.size)
                chars -= source.text.size

    def blocks(self) -> Iterator[tuple[Source, Block]]:
        """Yield each block with its source, the best first."""
        names = chain.from_iterable([block.names for source in self._attention for block in source.text.blocks])
        # A name that stands in many blocks points at none of them.
        spread = Counter(filter(self._focus.__contains__, names))
        focus = {name: self._focus[name] / math.sqrt(blocks) for name, blocks in spread.items()}
        ranked = []
        for source, attention in self._attention.items():
            weight = attention * KIND_WEIGHTS[source.kind]
            if source.paths:
                weight *= math.sqrt(COLD_FILE + self._heat[source.paths[0]])
                weight *= DOCUMENT_WEIGHT if is_document(source.paths[0]) else 1
            for block in source.text.blocks:
                in_focus = sum(filter(None, map(focus.get, block.names)))
                ranked.append((weight * (1 + FOCUS_WEIGHT * min(in_focus, MAX_FOCUS)), source, block))
        ranked.sort(key=itemgetter(0), reverse=True)
        return ((source, block) for _, source, block in ranked)

    def names(self, seen: Set[str]) -> Iterator[tuple[Source, str]]:
        """Yield each name that is not `seen`, with the best source that has it, the best first."""
        weights: dict[str, float] = {}
        homes: dict[str, Source] = {}
        for source, attention in self._attention.items():
            weight = attention * (OUTPUT_NAME_WEIGHT if source.kind == "output" else 1)
            for name in filterfalse(seen.__contains__, source.text.names):
                if name in weights:
                    weights[name] += weight
                else:
                    weights[name], homes[name] = weight, source
        per_token = {
            name: weight**NAME_POWER * _by_shape(name) / (NAME_OVERHEAD_CHARS + len(name))
            for name, weight in weights.items()
        }
        return ((homes[name], name) for name in sorted(per_token, key=per_token.__getitem__, reverse=True))

    def _attention_to(self, source: Source, size: int) -> float:
        narrowness = (1 + size / SHORT_TEXT_CHARS) ** -SIZE_POWER
        return float(min(source.reads, MAX_READS) * self._recency(source.step.turn) * narrowness)

    def _recency(self, turn: int) -> float:
        return 1 / (1 + (self._now - turn) / HALF_WEIGHT_TURNS)


def _names_in_focus(history: Transcript) -> dict[str, float]:
    """Return the names that the model and the person have lately written, each with a weight of up to 1."""
    now, printed = len(history.starts), output_places(history)
    focus: dict[str, float] = {}
    for place, part in history.parts(range(history.starts[max(0, now - FOCUS_TURNS)], len(history))):
        if part.kind == "call" or (part.kind == "text" and place not in printed):
            age = now - history.turn_at(place[0])
            focus |= dict.fromkeys(_written_names(part), 1 / (1 + age / HALF_WEIGHT_TURNS))
    return focus


@memoized
def _written_names(part: Part) -> tuple[str, ...]:
    """A call's arguments are JSON, in which an escape would stick to the name after it."""
    return names_in(part.text[:MAX_WRITTEN_CHARS].replace("\\n", " ").replace("\\t", " "))


def _by_shape(name: str) -> float:
    """Models come back to file names, and seldom to dates, hashes and hyphenated prose."""
    weight = FILE_NAME_WEIGHT if "." in name and _EXTENSION.search(name) else 1.0
    return weight * ODD_NAME_WEIGHT if "-" in name or name[0].isdigit() else weight
