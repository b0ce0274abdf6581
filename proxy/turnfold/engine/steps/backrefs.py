"""Gives a note such as "file unchanged since last read" its content back when a fold takes the original."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock

from cachetools import RRCache
from msgspec.structs import replace

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.agents.results.backrefs import BackReference, any_note, notes_of
from turnfold.engine.points import FoldPoint
from turnfold.engine.steps.base import NO_EDITS, RequestStep
from turnfold.engine.steps.digests import digest_of
from turnfold.tokens import TokenCounter
from turnfold.transcript import Edits, Place, Transcript, memoized

CACHE_BYTES = 8 * 2**20
NOTE_BYTES = 1000
"""About what a note takes beside its content."""

Notes = Sequence[BackReference]


class RestoreBackReferences(RequestStep):
    """The step that puts the content in place of each note that would point at nothing.

    Finding notes takes a reading of the whole history, so those after a fold are kept for the requests that follow.
    """

    def __init__(self, tools: ToolKinds, count: TokenCounter) -> None:
        super().__init__(tools, count)
        self._known: RRCache[tuple[int, bytes], Notes] = RRCache(CACHE_BYTES, getsizeof=_footprint)
        self._lock = Lock()

    def view(self, history: Transcript) -> Transcript:
        return _with_content(history, self.tools) if _has_notes(history, self.tools) else history

    def edits_within(self, prefix: Transcript, fold: Edits) -> Edits:
        return _restored(notes_of(prefix, self.tools), fold) if _has_notes(prefix, self.tools) else NO_EDITS

    def growth(self, history: Transcript, point: FoldPoint, end: int) -> int:
        if not any_note(history, point.end, end):
            return 0
        notes = self._notes_between(history, point.end, end)
        return sum(note.growth for note in notes if note.source[0] < point.end)

    def growth_is_slow(self, history: Transcript, point: FoldPoint) -> bool:
        return any_note(history, point.end, len(history)) and self._look_up(history, point.end) is None

    def edits_after(self, history: Transcript, point: FoldPoint, fold: Edits) -> Edits:
        if not any_note(history, point.end, len(history)):
            return NO_EDITS
        notes = self._notes_between(history, point.end, len(history))
        with self._lock, suppress(ValueError):  # they are larger than the cache
            self._known[point.end, _digest_to_last_note(history)] = notes
        return _restored(notes, fold)

    def _look_up(self, history: Transcript, start: int) -> Notes | None:
        key = start, _digest_to_last_note(history)
        with self._lock:
            return self._known.get(key)

    def _notes_between(self, history: Transcript, start: int, end: int) -> Notes:
        known = self._look_up(history, start)
        notes = notes_of(history, self.tools) if known is None else known
        first, last = (bisect_left(notes, index, key=lambda note: note.place[0]) for index in (start, end))
        return notes[first:last]


def _restored(notes: Notes, fold: Edits) -> Edits:
    def is_intact(place: Place) -> bool:
        return place[0] not in fold.removed and place not in fold.texts

    dangling = (note for note in notes if is_intact(note.place) and not is_intact(note.source))
    return Edits(texts={note.place: note.content.text for note in dangling})


def _footprint(notes: Notes) -> int:
    return NOTE_BYTES + sum([NOTE_BYTES + 2 * len(note.content.text) for note in notes])


@memoized
@memoized
def _digest_to_last_note(history: Transcript) -> bytes:
    messages = history.messages
    last = next(index for index in reversed(range(len(messages))) if messages[index].may_hold_note)
    return digest_of(history, range(last + 1))


@memoized
def _has_notes(history: Transcript, tools: ToolKinds) -> bool:
    return any_note(history, 0, len(history)) and bool(notes_of(history, tools))


@memoized
def _with_content(history: Transcript, tools: ToolKinds) -> Transcript:
    messages = list(history.messages)
    for note in notes_of(history, tools):
        index, position = note.place
        parts = list(messages[index].parts)
        parts[position] = replace(parts[position], text=note.content.text, tokens=note.content.tokens, memo={})
        messages[index] = replace(messages[index], parts=tuple(parts), tokens=messages[index].tokens + note.growth)
    return history.with_messages(messages)
