"""Shares a ledger's room among its parts, and puts them in order."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from msgspec import Struct

from turnfold.engine.ledger import markup, progress, words
from turnfold.engine.ledger.excerpts import excerpts
from turnfold.engine.ledger.trail import trail
from turnfold.engine.ledger.work import work_of
from turnfold.engine.recent import Needs
from turnfold.engine.strategy import Context
from turnfold.engine.voices import sayings_of
from turnfold.transcript import Place, Transcript

FRAME_TOKENS = 120
WORKING_SHARE = 0.33
"""Of the room after the head: what a ledger wants beyond the person's words."""
# Of what the person's words leave. The excerpts get all that the others do not use.
PLAN_SHARE, CONCLUSIONS_SHARE, TRAIL_SHARE = 0.1, 0.1, 0.15


class Ledger(Struct, frozen=True):
    text: str = ""
    stats: dict[str, int] = {}
    warnings: tuple[str, ...] = ()


def needs(history: Transcript, end: int, context: Context) -> Needs:
    newest = history.cuts[history.rounds_before(end) - 1]
    least, whole = words.sizes_before(history, newest, context.tools)
    working = int(WORKING_SHARE * (context.budget - history.fixed))
    return Needs(FRAME_TOKENS + least, FRAME_TOKENS + whole + working, can_record_newest=True)


def words_tokens(history: Transcript, end: int, context: Context) -> int:
    return FRAME_TOKENS + words.sizes_before(history, end, context.tools)[1]


def write(history: Transcript, end: int, room: int, context: Context) -> Ledger:
    """The ledger of the rounds before `end`, in at most `room` tokens."""
    live = _live_words(history) if end == len(history) else ""
    spare = 0
    while True:
        ledger = _write(history, end, room - spare - context.count(live), context, live)
        # The parts are counted one by one, and a tokenizer may count their sum a little higher.
        excess = context.count(f"\n\n{ledger.text}") + 6 - room
        if excess <= 0 or ledger.text == live:
            return ledger
        spare += excess + 5


def _live_words(history: Transcript) -> str:
    """Where the newest round goes too, its user input is still the live turn, and follows the record."""
    newest = history.rounds[-1]
    places = {saying.place for saying in sayings_of(history) if saying.voice != "output"}
    return "\n\n".join(part.text for place, part in history.parts(newest) if place in places and part.kind == "text")


def _write(history: Transcript, end: int, room: int, context: Context, live: str) -> Ledger:
    count = context.count
    room -= count(markup.OPENING + markup.CLOSING) + 10
    said = words.choose(history, history.rounds[-1].start if live else end, max(room, 0), context.tools, count)
    stats = {"turns_shortened": said.shortened, "turns_dropped": said.dropped}
    warnings = _warnings(said)
    if room < 0:
        return Ledger(live, stats, warnings)

    room -= sum(count(entry) + 1 for entry in said.entries.values())
    steps = work_of(history, context.tools)
    old = [step for step in steps if step.index < end]
    if context.summary:
        closing = [markup.quoted("summary", context.summary, "written by a model")]
        story = list(_timeline(said.entries, {}))
    else:
        closing = [progress.plan(steps, end, int(PLAN_SHARE * room), count)]
        concluded = progress.conclusions(history, end, int(CONCLUSIONS_SHARE * room), count)
        actions, files = trail(old, int(TRAIL_SHARE * room), count)
        story = [markup.quoted("actions", "\n".join(files), "earlier, by file")] if files else []
        story += _timeline(said.entries | concluded, actions)
    told = "\n".join(filter(None, [*story, *closing]))

    room += sum(count(entry) + 1 for entry in said.entries.values()) - count(told)
    quotes = excerpts(history, steps, end, told, room, count) if room > 0 else ""
    text = "\n".join(filter(None, [markup.OPENING, told, quotes, markup.CLOSING]))
    return Ledger(f"{text}\n\n{live}" if live else text, stats, warnings)


def _timeline(entries: Mapping[tuple[Place, int], str], actions: Mapping[Place, str]) -> Iterator[str]:
    events = [(place, order, False, text) for (place, order), text in entries.items()]
    events += [(place, -1, True, text) for place, text in actions.items()]
    for are_actions, group in groupby(sorted(events), key=lambda event: event[2]):
        texts = [event[3] for event in group]
        yield from [markup.quoted("actions", "\n".join(texts))] if are_actions else texts


def _warnings(said: words.Words) -> tuple[str, ...]:
    if not (said.shortened or said.dropped):
        return ()
    return (
        f"the person's words and the rules outgrow the room: {said.shortened} long ones were shortened, "
        f"and the {said.dropped} oldest dropped",
    )
