"""Cuts a history into passages, each of which knows its source."""

from collections.abc import Iterator

from msgspec import Struct

from turnfold.agents.calls.edits import changes_of
from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.agents.results import result_text
from turnfold.agents.results.files import file_text
from turnfold.agents.tool_steps import ToolStep, steps_after_head
from turnfold.agents.turns.authorship import TYPED_CHARS, assistant_prose
from turnfold.engine import truncate
from turnfold.engine.ledger import markup, outcomes
from turnfold.engine.ledger.later_changes import is_carried_out
from turnfold.engine.ledger.user_turns import user_turns
from turnfold.transcript import Place, Transcript

MIN_CHARS, MAX_CHARS = 200, 400
HEADING_CHARS = 120
MAX_SOURCE_CHARS = 100_000
"""The middle of a longer text is not searched."""
BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。", "？", "！"), (" ",))
"""Where a passage may end, the best first."""


class Source(Struct, frozen=True, eq=False):
    """A text of the history, with the ledger's tag for whoever wrote it."""

    place: Place
    """For a call this is the place of its result, since only that tells how it ended."""
    tag: str
    text: str
    about: str = ""
    paths: tuple[str, ...] = ()
    """The files whose lines it shows, where they are known. A search names only where it looks."""

    @property
    def is_of_a_tool(self) -> bool:
        return self.tag in ("call", "output")


class Passage(Struct, frozen=True, gc=False):
    """A stretch of a source."""

    number: int
    """Passages are numbered in order of time."""
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def lines(self) -> list[str]:
        """Without their indentation, which differs from one quote of them to another."""
        return [line.strip() for line in self.text.split("\n")]


def passages_of(history: Transcript, indices: range, tools: ToolKinds, first_number: int) -> list[Passage]:
    """Return the passages of some whole rounds, in order of time. Later rounds have no bearing on them."""
    sources = sorted(_sources(history, indices, tools), key=lambda source: source.place)
    stretches = ((source, start, end) for source in sources for start, end in _split(source))
    return [Passage(number, *stretch) for number, stretch in enumerate(stretches, first_number)]


def _sources(history: Transcript, indices: range, tools: ToolKinds) -> Iterator[Source]:
    """The client's rules and notices are left out, since an old one may no longer hold."""
    turns = user_turns(history, tools)
    spoken = [entry for entry in (*turns.said, *turns.unsure, *turns.reports) if entry.place[0] in indices]
    yield from (Source(entry.place, entry.tag, _bounded(entry.text), entry.about) for entry in spoken)

    for one_round in history.rounds[history.rounds_before(indices.start) : history.rounds_before(indices.stop)]:
        yield from (Source(place, "assistant", _bounded(text)) for place, text in assistant_prose(history, one_round))

    spoken_texts = {(entry.place, entry.text) for entry in spoken}
    for step in steps_after_head(history, tools):
        if step.index in indices:
            yield from _of_step(step, with_output=(step.place, step.result.text) not in spoken_texts)


def _of_step(step: ToolStep, *, with_output: bool) -> Iterator[Source]:
    """Yield a step's call and its output. A short call is told by the output's heading."""
    call, status = step.call, outcomes.status(step)
    heading = result_text.shortened(outcomes.describe(step), HEADING_CHARS) + status
    output = _bounded(file_text(step) if call.kind == "read" else step.output) if with_output else ""
    # Of an edit only the new text is taken, so that what it replaced cannot pass for the file's.
    changes = [] if call.command else [change for change in changes_of(call) if change.written]
    for change in changes:
        written = _bounded(f"\n{markup.GAP}\n".join(change.written or ()))
        about = f"by the assistant, which {'wrote' if is_carried_out(step) else 'tried to write'} this to {change.path}"
        yield Source(
            step.place, "call", written, result_text.shortened(about, 2 * HEADING_CHARS) + status, (change.path,)
        )
    arguments = "" if changes else _bounded("\n".join(call.texts()))
    if len(arguments) > HEADING_CHARS or not output:
        yield Source(step.place, "call", arguments, f"by the assistant, to {call.tool[:HEADING_CHARS]}{status}")
    yield Source(step.place, "output", output, f"from: {heading}", () if call.kind == "search" else call.paths)


def _bounded(text: str) -> str:
    if len(text) > MAX_SOURCE_CHARS:
        text = f"\n{markup.GAP}\n".join(truncate.ends(text, MAX_SOURCE_CHARS))
    return markup.readable(text).strip("\n").rstrip()


def _split(source: Source) -> Iterator[tuple[int, int]]:
    """What a person typed stays in one piece, since a part of it may say the opposite of the whole."""
    text, start = source.text, 0
    longest = TYPED_CHARS if source.tag == "user" and len(text) <= TYPED_CHARS else MAX_CHARS
    while start < len(text):
        end = len(text) if len(text) - start <= longest else _break_after(text, start)
        yield start, end
        start = end


def _break_after(text: str, start: int) -> int:
    for marks in BREAKS:
        end = 0
        for mark in marks:
            if (found := text.rfind(mark, start + MIN_CHARS, start + MAX_CHARS)) >= 0:
                end = max(end, found + len(mark))
        if end:
            return end
    return start + MAX_CHARS
