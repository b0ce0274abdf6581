"""Finds the notes, such as "file unchanged since last read", with which clients point at an earlier result."""

from collections import deque

from msgspec import Struct

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.agents.patterns import Patterns, patterns_for
from turnfold.agents.profiles import ALL_PROFILES
from turnfold.agents.profiles.common import SYSTEM_REMINDER
from turnfold.agents.results.files import FileLog
from turnfold.agents.tool_steps import ToolStep, steps_of
from turnfold.transcript import Part, Place, Transcript, memoized

MAX_NOTE_CHARS, MAX_NOTE_LINES = 1000, 4
GONE = Part("result", "[The content that this refers to was removed] Read the file again.", tokens=30)
"""Stands for a file that was changed after the read, whose old text would pass for current."""


class BackReference(Struct, frozen=True):
    """A note, with the content that it stands for."""

    place: Place
    source: Place
    """The read or note before it, on the same subject."""
    content: Part
    growth: int
    """The tokens that it gains if the content takes its place."""


def any_note(history: Transcript, start: int, end: int) -> bool:
    """Whether `messages[start:end]` may hold a note. This is far cheaper than `notes_of`."""
    return any(message.may_hold_note for message in history.messages[start:end])


def may_be_note(part: Part) -> bool:
    """Whether a part is what any client would mean as a note."""
    return _is_note(part, patterns_for(ALL_PROFILES))


@memoized
def notes_of(history: Transcript, tools: ToolKinds) -> list[BackReference]:
    """Every note whose content stands earlier in the history."""
    notes = []
    latest: dict[str, tuple[Place, Part]] = {}
    changes = FileLog()
    bodies = skill_bodies(history, tools)
    for step in steps_of(history, tools):
        call = step.call
        if call.changes_files:
            changes.add(step)
        if call.kind not in ("read", "skill") or not call.key:
            continue
        subjects = (call.key, call.label or call.key)
        if holds_content(step):
            place = bodies.get(step.place, step.place)
            latest |= dict.fromkeys(subjects, (place, history[place]))
        elif _points_back(step) and step.result.paths and (found := latest.get(call.key) or latest.get(call.label)):
            source, content = found
            if changes.any_after(call.paths, source):
                content = GONE
            notes.append(BackReference(step.place, source, content, max(0, content.tokens - step.result.tokens)))
            latest |= dict.fromkeys(subjects, (step.place, content))
    return notes


def holds_content(step: ToolStep) -> bool:
    """Whether a result is the thing that was asked for, and no error or pointer."""
    return not (
        _points_back(step) or step.failed or step.may_be_refused or step.patterns.cleared.match(step.result.text)
    )


def _points_back(step: ToolStep) -> bool:
    """Whether a result is a note. A shell's never is, since a shell prints what it is asked for however often."""
    return _is_note(step.result, step.patterns) and not step.call.command


def _is_note(part: Part, patterns: Patterns) -> bool:
    is_short = part.kind == "result" and len(part.text) <= MAX_NOTE_CHARS and part.text.count("\n") < MAX_NOTE_LINES
    return is_short and bool(patterns.unchanged_note.match(part.text))


@memoized
def skill_bodies(history: Transcript, tools: ToolKinds) -> dict[Place, Place]:
    """For each result that only announces a skill, the user text beside it that holds the skill."""
    skills = (step for step in steps_of(history, tools) if step.call.kind == "skill")
    announced = {step.place for step in skills if step.patterns.skill_announcement.match(step.result.text)}
    if not announced:
        return {}
    bodies = {}
    waiting: deque[Place] = deque()
    for place, part in history.parts(range(min(announced)[0], len(history))):
        role = history.messages[place[0]].role
        if place in announced:
            waiting.append(place)
        elif role == "assistant":
            waiting.clear()
        elif waiting and role == "user" and part.kind == "text" and not part.text.startswith(SYSTEM_REMINDER):
            bodies[waiting.popleft()] = place
    return bodies
