"""How likely each name and each line is to be needed again.

Every text that the model saw or wrote lends weight to what is in it. It lends more the newer it is, more if
the model wrote it or had to read it again, and more the shorter it is: a model that asks for twenty lines
means those lines, while most of a whole file is never used. The figures were fitted to recorded runs.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from turnfold.engine.ledger.sources import Source

HALF_WEIGHT_TURNS = 10
SHORT_TEXT, SIZE_POWER = 15, 0.6
NAME_WEIGHTS = {"file": 1, "output": 1, "call": 1.7, "words": 0.7}
LINE_WEIGHTS = {"file": 2, "output": 1, "call": 6, "words": 0.7}
NAME_DAMPING = 0.9
"""A name that stands everywhere is worth less than the sum of its places."""
FILE_NAME, ODD_NAME = 2.5, 0.3
MOST_READS = 4
SHORTEST_LINE = 16
"""A shorter line is easily written from memory."""

_FILE_NAME = re.compile(r"\.[a-z]{1,4}$")


class Weights:
    """What it would gain to show each name and line. That is nothing once it is visible."""

    def __init__(self, sources: Sequence[Source], now: int) -> None:
        names: dict[str, float] = defaultdict(float)
        self.lines: dict[str, float] = defaultdict(float)
        for source in sources:
            text = source.lines
            weight = min(source.reads, MOST_READS) / (1 + (now - source.turn) / HALF_WEIGHT_TURNS)
            weight /= (SHORT_TEXT + len(text.keys)) ** SIZE_POWER
            _lend(names, text.all_names, weight * NAME_WEIGHTS[source.kind])
            weight *= (0.3 + source.file.heat) ** 0.5 if source.file else 1
            _lend(
                self.lines, [key for key in text.keys if len(key) >= SHORTEST_LINE], weight * LINE_WEIGHTS[source.kind]
            )
        self.names = {name: weight**NAME_DAMPING * _by_shape(name) for name, weight in names.items()}

    def gain(self, key: str, names: Sequence[str]) -> float:
        return sum(map(self.names.__getitem__, names), self.lines.get(key, 0))

    def show(self, keys: Iterable[str], names: Iterable[str]) -> None:
        for key in keys:
            self.lines[key] = 0
        for name in names:
            self.names[name] = 0


def _lend(weights: dict[str, float], features: Iterable[str], weight: float) -> None:
    for feature in features:
        weights[feature] += weight


def _by_shape(name: str) -> float:
    """Models come back to file names, and seldom to dates, hashes and hyphenated prose."""
    weight = FILE_NAME if "." in name and _FILE_NAME.search(name) else 1
    return weight * ODD_NAME if "-" in name or name[0].isdigit() else weight
