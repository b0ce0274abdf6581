"""The part of a ledger that comes first: what the person said, and the rules that the agent was given."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from turnfold.engine import cuts
from turnfold.engine.ledger import markup
from turnfold.engine.ledger.work import work_of
from turnfold.engine.notes import holds_content
from turnfold.engine.steps import Step
from turnfold.engine.tools import Vocabulary
from turnfold.engine.voices import RULE_FILE, TYPED_CHARS, sayings_of
from turnfold.tokens import Counter
from turnfold.transcript import Part, Place, Transcript, remembered

TAG_TOKENS = 14
PASTED_TOKENS = 200
"""What a long turn keeps at least, of its start and its end."""
NOTICE_SHARE = 0.05
PASTED_HINT = "They were part of this turn"

_DIGITS = re.compile(r"\d+")


class Word(Struct, frozen=True):
    place: Place
    tag: str
    text: str
    tokens: int
    about: str = ""
    subject: str = ""
    """A later word on the same subject replaces this one."""

    @property
    def is_pasted(self) -> bool:
        return self.tag != "rules" and len(self.text) > TYPED_CHARS and self.tokens > PASTED_TOKENS

    @property
    def size(self) -> int:
        return self.tokens + TAG_TOKENS + len(self.about) // 2


class Words(Struct, frozen=True):
    entries: dict[tuple[Place, int], str]
    shortened: int
    dropped: int


@remembered
def words_of(history: Transcript, tools: Vocabulary) -> list[Word]:
    said = [
        Word(saying.place, saying.voice, saying.text, saying.tokens, subject=saying.text)
        for saying in sayings_of(history)
        if saying.voice != "output" and not history.messages[saying.place[0]].pin
    ]
    attached = [
        Word(place, "user", f"[attached {part.name}, no longer shown]", 10, subject=part.name)
        for place, part in history.parts(range(history.head_end, len(history)))
        if part.kind == "media" and _is_typed_turn(history, place[0])
    ]
    returned = [word for step in work_of(history, tools) if (word := _returned_word(step))]
    return sorted([*said, *returned, *attached], key=lambda word: word.place)


def _is_typed_turn(history: Transcript, index: int) -> bool:
    message = history.messages[index]
    return message.role == "user" and all(part.kind != "result" for part in message.parts)


def _returned_word(step: Step) -> Word | None:
    use, result = step.use, step.result
    if use.kind == "ask":
        return Word(step.place, "user", result.text, result.tokens, "answering a question", result.text)
    is_rule_file = use.kind == "read" and bool(use.paths) and all(RULE_FILE.search(path) for path in use.paths)
    if (use.kind == "skill" or is_rule_file or use.exempt) and result.text and holds_content(result):
        tag = "output" if use.exempt else "rules"
        about = f"from {', '.join(use.paths) or use.label or use.tool}"[:200]
        return Word(step.place, tag, result.text, result.tokens, about, use.key or result.text)
    return None


@remembered
def _sums(history: Transcript, tools: Vocabulary) -> tuple[list[int], list[int], list[int]]:
    """For the walk: where each word stands, and the sizes of all before it, shortened and whole."""
    first = {word.text: word for word in reversed(words_of(history, tools)) if word.tag != "notice"}
    words = sorted(first.values(), key=lambda word: word.place)
    least = (word.size - (word.tokens - PASTED_TOKENS) * word.is_pasted for word in words)
    return (
        [word.place[0] for word in words],
        [0, *accumulate(least)],
        [0, *accumulate(word.size for word in words)],
    )


def sizes_before(history: Transcript, end: int, tools: Vocabulary) -> tuple[int, int]:
    """The tokens of the words before `end`, with pasted material shortened and whole."""
    indices, least, whole = _sums(history, tools)
    count = bisect_left(indices, end)
    return least[count], whole[count]


def choose(history: Transcript, end: int, room: int, tools: Vocabulary, count: Counter) -> Words:
    """Each word once. If they outgrow the room, pasted material gives way first, then the oldest turns."""
    given = [word for word in words_of(history, tools) if word.place[0] < end]
    words = _newest_of_each([word for word in given if word.tag != "notice"])
    entries = {number: _entry(word, word.text) for number, word in enumerate(words)}
    sizes = {number: count(entry) + 1 for number, entry in entries.items()}
    excess = sum(sizes.values()) - room
    shortened: set[int] = set()

    def shorten(numbers: Sequence[int]) -> None:
        nonlocal excess
        for number in numbers:
            word = words[number]
            if excess > 0 and number in entries and word.tokens > PASTED_TOKENS:
                part = Part("text", word.text, tokens=word.tokens)
                text = cuts.fitted(part, max(PASTED_TOKENS, word.tokens - excess - 5), count, PASTED_HINT, errors=False)
                entries[number] = _entry(word, text)
                excess -= sizes[number] - (size := count(entries[number]) + 1)
                sizes[number] = size
                shortened.add(number)

    def drop(numbers: Sequence[int]) -> None:
        nonlocal excess
        for number in numbers:
            if excess > 0 and number in entries:
                del entries[number]
                excess -= sizes[number]

    newest = [number for number, word in enumerate(words) if word.tag == "user"][-1:]
    rules = [number for number, word in enumerate(words) if word.tag in ("rules", "system")]
    turns = [number for number in entries if number not in newest and words[number].tag not in ("rules", "system")]
    shorten([number for number in (*turns, *newest) if words[number].is_pasted])
    # Rules that take most of the room give way before the turns do, or they would cost every one of them.
    shorten(rules if sum(sizes[number] for number in rules) > 0.75 * room else [])
    drop(turns)
    shorten(rules)
    drop(rules + newest)

    placed = {(words[number].place, number): entry for number, entry in entries.items()}
    placed |= _notices([word for word in given if word.tag == "notice"], min(-excess, int(NOTICE_SHARE * room)), count)
    return Words(placed, len(shortened & entries.keys()), len(words) - len(entries))


def _newest_of_each(words: list[Word]) -> list[Word]:
    by_subject = {word.subject: word for word in words}
    by_text = {word.text: word for word in sorted(by_subject.values(), key=lambda word: word.place)}
    kept = set(map(id, by_text.values()))
    return [word for word in words if id(word) in kept]


def _notices(notices: list[Word], room: int, count: Counter) -> dict[tuple[Place, int], str]:
    """A client repeats its reminders with other figures, so the newest of each kind is enough."""
    entries: dict[tuple[Place, int], str] = {}
    for word in reversed({_DIGITS.sub("", word.text): word for word in notices}.values()):
        if word.size <= room and (size := count(entry := _entry(word, word.text)) + 1) <= room:
            entries[word.place, -len(entries) - 1] = entry
            room -= size
    return entries


def _entry(word: Word, text: str) -> str:
    return markup.quoted(word.tag, text, word.about)
