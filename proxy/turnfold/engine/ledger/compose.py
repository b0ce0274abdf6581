"""Says how much room a ledger needs, and writes it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.agents.tool_steps import ToolStep, steps_after_head
from turnfold.engine.ledger import findings, markup, user_turns
from turnfold.engine.ledger.excerpts import excerpts
from turnfold.engine.ledger.open_request import OpenRequest, open_request
from turnfold.engine.ledger.story import Story
from turnfold.engine.strategy import Context
from turnfold.engine.tail import JOIN_TOKENS, MAX_FILL, Needs, newest_input
from turnfold.transcript import Place, Transcript, memoized

FRAME_TOKENS = 90
MAX_WORDS_SHARE = 0.6
"""Of the room, once the person's turns outgrow it. The oldest go, and recall has to bring them back."""
CHAT_WORDS_SHARE = 0.9
"""Of the target: the most that a chat's older turns take from its newest exchanges."""
MAX_REQUEST_SHARE = 0.6
USEFUL_SHARE = 0.55
"""Of the target: what a ledger needs beside the person's words to be of use."""


class Ledger(Struct, frozen=True):
    """A ledger's text, with the media that follow it and what the report says of it."""

    text: str = ""
    attachments: Sequence[Place] = ()
    stats: dict[str, int] = {}
    warnings: tuple[str, ...] = ()


def needs(history: Transcript, end: int, context: Context) -> Needs:
    """Return the room that the ledger of a fold at `end` needs, from sizes alone."""
    room, target = context.budget - history.fixed, context.target - history.fixed
    newest = history.newest_round(end)
    steps = steps_after_head(history, context.tools)
    is_chat = not steps or steps[0].index >= end
    indices, sums = _word_sums(history, context.tools, is_chat)
    words = sums[bisect_left(indices, newest)]
    if is_chat:
        words = min(words, int(CHAT_WORDS_SHARE * target))
    elif words > MAX_FILL * room:
        words = int(MAX_WORDS_SHARE * room)  # old turns go in any case, and more would only bring the next fold nearer
    request = open_request(history, newest, end, context.tools)
    for_request = min(request.tokens, max(request.min_tokens, int(MAX_REQUEST_SHARE * room) - words))
    least = FRAME_TOKENS + words + for_request
    exempt = sum(step.result.tokens for step in _exempt_steps(history, context.tools) if step.index < newest)
    # A chat's room goes to its newest exchanges, which stay as they are.
    wanted = least if is_chat else least + exempt + int(USEFUL_SHARE * target)
    return Needs(least, wanted, is_chat, can_record_newest=True)


@memoized
def _exempt_steps(history: Transcript, tools: ToolKinds) -> list[ToolStep]:
    """Return the first step with each result of an exempt tool."""
    steps = reversed(steps_after_head(history, tools))
    return list({step.result.text: step for step in steps if step.call.exempt}.values())


@memoized
def _word_sums(history: Transcript, tools: ToolKinds, is_chat: bool) -> tuple[list[int], list[int]]:
    """Return the indices of the person's turns, and the least that all turns up to each take."""
    first = {(entry.about, entry.text): entry for entry in reversed(user_turns.user_turns(history, tools).said)}
    entries = sorted(first.values(), key=lambda entry: entry.place)
    if is_chat:
        entries = [entry for entry in entries if not user_turns.is_bare_question(entry)]
    return [entry.place[0] for entry in entries], [0, *accumulate(entry.claim.least for entry in entries)]


def places_with_instructions(history: Transcript, tools: ToolKinds) -> set[Place]:
    """Return the results that hold a person's words or rules."""
    turns = user_turns.user_turns(history, tools)
    kept_whole = (step.place for step in steps_after_head(history, tools) if findings.whole_result(step))
    return {entry.place for entry in (*turns.said, *turns.unsure)}.union(kept_whole)


def write(history: Transcript, end: int, room: int, context: Context) -> Ledger:
    """Return the ledger of the rounds before `end`, in at most `room` tokens."""
    count = context.count
    record_end = history.rounds[-1].start if end == len(history) else end
    request = open_request(history, record_end, len(history), context.tools)
    after, attachments = _after_the_record(history, end, request, room)
    room -= JOIN_TOKENS + count(f"{markup.OPENING}\n{markup.CLOSING}\n\n{after}")
    room -= sum(history[place].tokens for place in attachments)
    if room < 0:
        return Ledger(after if end == len(history) else "")

    story = Story(history, end, record_end, request, room, context)
    texts, told, tokens = story.within(room)
    quotes = excerpts(history, story.steps, story.changes, end, f"{told}\n{after}", room - tokens - 2, count)
    record = "\n".join(filter(None, [markup.OPENING, told, quotes, markup.CLOSING]))

    words = story.parts["words"]
    shortened = sum(texts.get(entry, entry.text) != entry.text for entry in words)
    dropped = sum(entry not in texts for entry in words)
    warnings = (f"the person's turns outgrow the room: {dropped} were left out",) if dropped else ()
    stats = {"turns_shortened": shortened, "turns_dropped": dropped}
    return Ledger(f"{record}\n\n{after}" if after else record, attachments, stats, warnings)


def _after_the_record(history: Transcript, end: int, request: OpenRequest, room: int) -> tuple[str, Sequence[Place]]:
    """Return the text and the media that follow the record: the open request, and any input that is still unread."""
    unread = [part.text for part in newest_input(history, history.rounds[-1])] if end == len(history) else []
    if not request.words:
        return "\n\n".join(unread), ()
    room -= FRAME_TOKENS
    attachments = request.attachments if request.attachment_tokens + request.min_tokens <= room else ()
    room -= request.attachment_tokens if attachments else 0
    repeated = request.repeated(max(int(MAX_REQUEST_SHARE * room), min(room, request.min_tokens)))
    return "\n\n".join(filter(None, [repeated, *unread])), attachments
