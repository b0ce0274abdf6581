"""Says which results the passes have to leave alone."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from turnfold.engine.notes import notes_of
from turnfold.engine.steps import Step, steps_of
from turnfold.engine.tools import Use, Vocabulary, relative_forms
from turnfold.transcript import Place, Transcript, remembered

SHORTEST_SUBJECT, LONGEST_SUBJECT = 3, 1000
SAID_CHARS = 100_000

_WORD = re.compile(r"\w+")


class Protection(Struct, frozen=True):
    newest: int
    """The results from this index on belong to the newest tool rounds."""
    named: list[Step]
    """Older results on a subject that the newest assistant turn names, and so still works with."""
    noted: set[Place]
    """Notes such as "unchanged since last read", and the only copies that they point at."""

    @property
    def places(self) -> set[Place]:
        return self.noted | {step.place for step in self.named}


class _Subject(NamedTuple):
    text: str
    is_short: bool = False
    """Only the end of a path, which a mention with other folders before it does not name."""


def protection(history: Transcript, end: int, rounds: int, tools: Vocabulary) -> Protection:
    """For a fold of the first `end` messages."""
    starts = _tool_round_starts(history, tools)
    known = bisect_left(starts, end)
    newest = starts[max(0, known - rounds)] if rounds and known else end
    named = [step for step in _named_steps(history, end, tools) if step.index < newest]
    notes = (note for note in notes_of(history, tools) if note.place[0] < end)
    return Protection(newest, named, {place for note in notes for place in (note.source, note.place)})


@remembered
def rewritable_steps(history: Transcript, tools: Vocabulary) -> list[Step]:
    return [
        step
        for step in steps_of(history, tools)
        if step.index >= history.head_end and step.result.paths and step.result.text and not step.use.exempt
    ]


def open_steps(history: Transcript, protected: Protection, tools: Vocabulary) -> list[Step]:
    """The results that the passes may rewrite, oldest first."""
    spared = protected.places
    return [s for s in rewritable_steps(history, tools) if s.index < protected.newest and s.place not in spared]


@remembered
def _tool_round_starts(history: Transcript, tools: Vocabulary) -> list[int]:
    return sorted({history.starts[step.turn - 1] for step in steps_of(history, tools) if step.turn})


def _named_steps(history: Transcript, end: int, tools: Vocabulary) -> list[Step]:
    turn = history.messages[history.starts[bisect_left(history.starts, end) - 1] : end]
    said = "\n".join(message.text for message in turn if message.role == "assistant")[-SAID_CHARS:]
    if not said.strip():
        return []
    steps, by_word = _steps_by_subject(history, tools), _subjects_by_word(history, tools)
    subjects = (subject for word in set(_WORD.findall(said)) for subject in by_word.get(word, ()))
    named = {step.place: step for subject in subjects if _names(said, subject) for step in steps[subject]}
    return [named[place] for place in sorted(named)]


@remembered
def _steps_by_subject(history: Transcript, tools: Vocabulary) -> dict[_Subject, list[Step]]:
    steps = defaultdict(list)
    for step in rewritable_steps(history, tools):
        for subject in _subjects(step.use):
            if SHORTEST_SUBJECT <= len(subject.text) <= LONGEST_SUBJECT:
                steps[subject].append(step)
    return steps


def _subjects(use: Use) -> set[_Subject]:
    """Agents read a file by its whole path, and then speak of it by a shorter one."""
    ends = (end for path in use.paths for end in (*relative_forms(path), posixpath.basename(path)))
    return {*map(_Subject, (use.label, *use.paths)), *(_Subject(end, is_short=True) for end in ends if "." in end)}


@remembered
def _subjects_by_word(history: Transcript, tools: Vocabulary) -> dict[str, list[_Subject]]:
    """Each subject under its rarest word, so that a turn is held against few of them."""
    subjects: dict[str, list[_Subject]] = {}
    for subject in _steps_by_subject(history, tools):
        if words := _WORD.findall(subject.text):
            subjects.setdefault(min(words, key=lambda word: len(subjects.get(word, ()))), []).append(subject)
    return subjects


def _names(said: str, subject: _Subject) -> bool:
    """Whether `subject` stands in `said` as itself: `a.py` is not in `data.py`, nor in `a.py.bak`."""
    joiners = "./" if subject.is_short else "."
    pattern = rf"(?<![\w-])(?<!\w[{joiners}]){re.escape(subject.text)}(?![\w-]|[./]\w)"
    return subject.text in said and bool(re.search(pattern, said))
