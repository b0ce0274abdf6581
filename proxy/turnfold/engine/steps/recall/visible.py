"""Tells which passages the model can read without recall."""

from functools import cache

from turnfold.engine.steps.recall.passages import Passage
from turnfold.transcript import Edits, Transcript


class Visible:
    """The text of a request up to some message: the ledger, the messages that stay, and what was recalled before."""

    def __init__(self, history: Transcript, fold: Edits) -> None:
        self._history = history
        self._fold = fold
        self._end = 0
        self._lines: set[str] = set()
        # A passage may begin or end within a line, and finding that takes a search of the whole ledger.
        self._is_in_ledger = cache(fold.ledger.__contains__)
        self.add(fold.ledger)

    def add(self, text: str) -> None:
        self._lines.update(map(str.strip, text.split("\n")))

    def advance(self, end: int) -> None:
        """Take in the messages before `end`."""
        kept = [index for index in range(self._end, end) if index not in self._fold.removed]
        for place, part in self._history.parts(kept):
            if part.kind in ("text", "result"):
                self.add(self._fold.texts.get(place, part.text))
        self._end = end

    def shows(self, passage: Passage) -> bool:
        """Whether the model can read a passage."""
        place, fold = passage.source.place, self._fold
        if place[0] not in fold.removed and place not in fold.texts:
            return True
        return all(self._is_in_ledger(line) for line in passage.lines if line not in self._lines)
