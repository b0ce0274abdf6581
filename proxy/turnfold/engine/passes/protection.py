"""Says which results the passes have to leave alone."""

import re
from bisect import bisect_left
from collections import defaultdict

from msgspec import Struct

from turnfold.engine.steps import Step, steps_of
from turnfold.engine.tools import Vocabulary
from turnfold.transcript import Transcript, remembered

SHORTEST_SUBJECT = 3

_WORD = re.compile(r"\w+(?:[.-]\w+)*")


class Protection(Struct, frozen=True):
    newest: int
    """The results from this index on belong to the newest tool rounds."""
    named: list[Step]
    """Older results on a subject that the newest assistant turn names, and so still works with."""


def protection(history: Transcript, end: int, rounds: int, tools: Vocabulary) -> Protection:
    starts = _tool_round_starts(history, tools)
    known = bisect_left(starts, end)
    newest = starts[max(0, known - rounds)] if rounds and known else end

    turn = history.messages[history.starts[bisect_left(history.starts, end) - 1] : end]
    said = "\n".join(message.text for message in turn if message.role == "assistant")
    index = _by_last_word(history, tools)
    candidates = (subject for word in dict.fromkeys(_WORD.findall(said)) for subject in index.get(word, {}).items())
    named = {
        step.place: step
        for subject, steps in candidates
        if _names(said, subject)
        for step in steps
        if step.index < newest and is_rewritable(step)
    }
    return Protection(newest, [named[place] for place in sorted(named)])


def is_rewritable(step: Step) -> bool:
    return bool(step.result.paths and step.result.text) and not step.use.exempt


def open_steps(history: Transcript, protected: Protection, tools: Vocabulary) -> list[Step]:
    named = {step.place for step in protected.named}
    return [
        step
        for step in steps_of(history, tools)
        if history.head_end <= step.index < protected.newest and step.place not in named and is_rewritable(step)
    ]


@remembered
def _tool_round_starts(history: Transcript, tools: Vocabulary) -> list[int]:
    return sorted({history.starts[step.turn - 1] for step in steps_of(history, tools) if step.turn})


@remembered
def _by_last_word(history: Transcript, tools: Vocabulary) -> dict[str, dict[str, list[Step]]]:
    """An index of subjects, so that the walk need not hold each of them against each assistant turn."""
    index: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for step in steps_of(history, tools):
        for subject in dict.fromkeys((step.use.label, *step.use.paths)) if step.index > history.head_end else ():
            if len(subject) >= SHORTEST_SUBJECT and (words := _WORD.findall(subject[-200:])):
                index[words[-1]][subject].append(step)
    return index


def _names(said: str, subject: str) -> bool:
    """Whether `subject` stands in `said` as itself: `a.py` is not in `data.py`."""
    at = said.find(subject)
    while at >= 0:
        before, after = said[max(0, at - 1) : at], said[at + len(subject) : at + len(subject) + 2]
        if not re.match(r"[\w-]", before) and not re.match(r"[\w-]|[./]\w", after):
            return True
        at = said.find(subject, at + 1)
    return False
