"""Gives a note such as "file unchanged since last read" its content back when a fold takes the original."""

import re
from bisect import bisect_left
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from turnfold.engine import output
from turnfold.engine.steps import Step, steps_of
from turnfold.engine.tools import Vocabulary
from turnfold.transcript import Edits, Part, Place, Transcript, remembered

NOTE_CHARS = 1000
NEAR = 400

_NOTE = re.compile(r"(?:unchanged|not changed|not been modified) since (?:\w+ ){0,3}read|already loaded", re.IGNORECASE)
_CLEARED = re.compile(r"\[[^\]\n]{0,60}(?:cleared|omitted|removed)\]", re.IGNORECASE)


class Note(Struct, frozen=True):
    place: Place
    source: Place
    """The read or note before it, on the same subject."""
    content: Part
    growth: int


@remembered
def is_note(part: Part) -> bool:
    text = part.text
    return part.kind == "result" and len(text) <= NOTE_CHARS and text.count("\n") < 4 and bool(_NOTE.search(text))


def holds_content(result: Part) -> bool:
    """Whether a result is the thing that was asked for, and no error or pointer."""
    return not (is_note(result) or output.failed(result) or _CLEARED.match(result.text))


@remembered
def notes_of(history: Transcript, tools: Vocabulary) -> list[Note]:
    notes = []
    latest: dict[str, tuple[Place, Part]] = {}
    for step in steps_of(history, tools):
        if step.use.kind not in ("read", "skill") or not step.use.key:
            continue
        subjects = (step.use.key, step.use.label)
        if not is_note(step.result):
            if holds_content(step.result):
                latest |= dict.fromkeys(subjects, _content(history, step))
        elif step.result.paths and (found := latest.get(subjects[0]) or latest.get(subjects[1])):
            source, content = found
            notes.append(Note(step.place, source, content, max(0, content.tokens - step.result.tokens)))
            latest |= dict.fromkeys(subjects, (step.place, content))
    return notes


def _content(history: Transcript, step: Step) -> tuple[Place, Part]:
    """A skill's body may stand beside its result, as text in the same user turn or the next."""
    if step.use.kind == "skill" and len(step.result.text) < NEAR:
        nearby = history.parts(range(step.index, min(step.index + 2, len(history))))
        for place, part in nearby:
            if part.kind == "text" and place > step.place and history.messages[place[0]].role == "user":
                return place, part
    return step.place, step.result


def _any_note(history: Transcript, start: int, end: int) -> bool:
    return any(is_note(part) for message in history.messages[start:end] for part in message.parts)


@remembered
def _growth_after(history: Transcript, start: int, tools: Vocabulary) -> tuple[list[int], list[int]]:
    notes = [note for note in notes_of(history, tools) if note.source[0] < start <= note.place[0]]
    return [note.place[0] for note in notes], [0, *accumulate(note.growth for note in notes)]


def growth(history: Transcript, start: int, end: int, tools: Vocabulary) -> int:
    """The most that `messages[start:end]` grow when all before them is folded away."""
    if not _any_note(history, start, end):
        return 0
    indices, sums = _growth_after(history, start, tools)
    return sums[bisect_left(indices, end)]


@remembered
def with_content(history: Transcript, tools: Vocabulary) -> Transcript:
    """The view that strategies get. Each note holds its content, so none of them has to know of notes."""
    notes = notes_of(history, tools)
    if not notes:
        return history
    messages = list(history.messages)
    for note in notes:
        index, position = note.place
        parts = list(messages[index].parts)
        content = note.content
        parts[position] = replace(parts[position], text=content.text, tokens=content.tokens, derived={})
        messages[index] = replace(messages[index], parts=tuple(parts), tokens=messages[index].tokens + note.growth)
    return history.with_messages(messages)


def restorations(history: Transcript, edits: Edits, start: int, tools: Vocabulary) -> dict[Place, str]:
    """The content for each note from `start` on that the edits leave pointing at nothing."""

    def intact(place: Place) -> bool:
        return place[0] not in edits.removed and place not in edits.texts

    if not _any_note(history, start, len(history)):
        return {}
    return {
        note.place: note.content.text
        for note in notes_of(history, tools)
        if note.place[0] >= start and intact(note.place) and not intact(note.source)
    }
