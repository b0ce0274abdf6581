"""The part of a ledger that comes first: what the person said, and the rules that the agent was given."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from turnfold.engine import cuts, output
from turnfold.engine.ledger import markup
from turnfold.engine.ledger.files import File, Files
from turnfold.engine.ledger.work import work_of
from turnfold.engine.notes import holds_content, skill_bodies
from turnfold.engine.steps import Step
from turnfold.engine.tools import Vocabulary
from turnfold.engine.voices import RULE_FILE, TYPED_CHARS, sayings_of
from turnfold.tokens import Counter
from turnfold.transcript import Part, Place, Transcript, remembered

PASTED_TOKENS = 200
"""What a long turn keeps at least, of its start and its end."""
NOTICE_SHARE, UNSURE_SHARE = 0.05, 0.35
RULES_SHARE = 0.75
"""Rules that take more of the room than this give way before turns do, or they would cost every turn."""
SHORTENED = "Ask for them again if you need them"

_DIGITS = re.compile(r"\d+")
_REFUSAL = re.compile(r"The user doesn't want .{0,400}?the user said:", re.DOTALL)
_DEPENDENCY = re.compile(r"(?:^|/)(?:node_modules|site-packages|vendor|third_party)/")


class Word(Struct, frozen=True, eq=False):
    place: Place
    tag: str
    text: str
    tokens: int
    about: str = ""
    subject: str = ""
    """A later word on the same subject replaces this one."""
    paths: tuple[str, ...] = ()
    is_optional: bool = False
    """It only gets room that is left, up to a share."""

    @property
    def is_pasted(self) -> bool:
        return self.tag != "rules" and len(self.text) > TYPED_CHARS and self.tokens > PASTED_TOKENS

    @property
    def size(self) -> int:
        return self.tokens + markup.TAG_TOKENS + len(self.about) // 2

    @property
    def least_size(self) -> int:
        """With pasted material shortened."""
        return self.size - self.tokens + PASTED_TOKENS if self.is_pasted else self.size


class Words(Struct, frozen=True):
    entries: dict[tuple[Place, int], str]
    tokens: int
    shortened: int
    dropped: int

    @property
    def warnings(self) -> tuple[str, ...]:
        if not (self.shortened or self.dropped):
            return ()
        loss = f"{self.shortened} long ones were shortened, and the {self.dropped} oldest dropped"
        return (f"the person's turns and the rules outgrow the room: {loss}",)


@remembered
def words_of(history: Transcript, tools: Vocabulary) -> list[Word]:
    returned = [word for step in work_of(history, tools) if (word := _returned_word(step))]
    return sorted([*_said(history, tools), *returned, *_attached(history)], key=lambda word: word.place)


def _said(history: Transcript, tools: Vocabulary) -> Iterator[Word]:
    bodies = set(skill_bodies(history, tools).values())
    for saying in sayings_of(history):
        place, voice = saying.place, saying.voice
        word = Word(place, voice, saying.text, saying.tokens, is_optional=voice in ("notice", "unsure"))
        if voice == "output" or history.messages[place[0]].pin:
            continue
        if place in bodies:
            yield replace(word, tag="rules", about="from a skill", is_optional=False)
        elif voice != "unsure":
            yield word
        elif len(word.text) <= TYPED_CHARS:
            yield replace(word, tag="turn", about="from a tool or the user")


def _attached(history: Transcript) -> Iterator[Word]:
    for index, message in enumerate(history.messages):
        if message.media and index >= history.head_end and message.role == "user":
            for place, part in history.parts([index]):
                if part.kind == "media":
                    yield Word(place, "notice", f"[attached {part.name}, no longer shown]", tokens=10, is_optional=True)


def _returned_word(step: Step) -> Word | None:
    use, result = step.use, step.result
    if _REFUSAL.match(result.text):
        # Any file can begin like this. Only the client can flag the result as an error.
        return Word(step.place, "user" if result.failed else "output", result.text, result.tokens, "refusing a call")
    if use.kind == "ask" and not result.failed:
        return Word(step.place, "user", result.text, result.tokens, "answering a question")
    is_rule_file = use.kind == "read" and bool(use.paths) and all(map(_holds_rules, use.paths))
    if (use.kind == "skill" or is_rule_file or use.exempt) and result.text and holds_content(result):
        about = f"from {', '.join(use.paths) or use.label or use.tool}"[:200]
        if use.exempt:
            return Word(step.place, "output", result.text, result.tokens, about, paths=use.paths)
        return Word(step.place, "rules", result.text, result.tokens, about, use.key or "", use.paths)
    return None


def _holds_rules(path: str) -> bool:
    """A dependency's rules are for its own developers."""
    return bool(RULE_FILE.search(path)) and not _DEPENDENCY.search(path)


def _dated(words: list[Word], steps: Sequence[Step]) -> list[Word]:
    """Says of each file that is quoted whole whether the agent changed it afterwards."""
    if not any(word.paths for word in words):
        return words
    files = Files()
    changed: dict[File, Place] = {}
    for step in steps:
        if step.use.kind in ("edit", "write") and not output.failed(step.result):
            changed |= {files[path]: step.place for path in step.use.paths}
    return [
        replace(word, about=f"{word.about}, as it was BEFORE a later change")
        if any(changed.get(files[path], word.place) > word.place for path in word.paths)
        else word
        for word in words
    ]


def sizes_before(history: Transcript, end: int, tools: Vocabulary) -> tuple[int, int]:
    """The tokens of the words before `end`, with pasted material shortened and whole."""
    indices, least, whole = _sums(history, tools)
    count = bisect_left(indices, end)
    return least[count], whole[count]


@remembered
def _sums(history: Transcript, tools: Vocabulary) -> tuple[list[int], list[int], list[int]]:
    first = {word.text: word for word in reversed(words_of(history, tools)) if not word.is_optional}
    words = sorted(first.values(), key=lambda word: word.place)
    least = (word.least_size for word in words)
    return [word.place[0] for word in words], [0, *accumulate(least)], [0, *accumulate(word.size for word in words)]


def choose(history: Transcript, end: int, room: int, tools: Vocabulary, count: Counter) -> Words:
    """Each word once. If they outgrow the room, pasted material gives way first, then the oldest turns."""
    given = [word for word in words_of(history, tools) if word.place[0] < end]
    words = _dated(_newest_of_each(word for word in given if not word.is_optional), work_of(history, tools))
    newest = [word for word in words if word.tag == "user"][-1:]
    outputs = [word for word in words if word.tag == "output"]
    turns = [word for word in words if word.tag == "user" and word not in newest]
    rules = [word for word in words if word.tag in ("rules", "system")]

    kept = _Kept(words, room, count)
    kept.shorten(outputs)
    kept.drop(outputs)
    kept.shorten(word for word in (*turns, *newest) if word.is_pasted)
    if sum(word.size for word in rules) > RULES_SHARE * room:
        kept.shorten(rules)
    kept.drop(turns)
    kept.shorten(rules)
    kept.drop([*rules, *newest])
    dropped = len(words) - len(kept.entries)

    kept.add((word for word in reversed(given) if word.tag == "turn"), int(UNSURE_SHARE * room))
    # A client repeats its reminders with other figures, so the newest of each kind is enough.
    notices = {_DIGITS.sub("", word.text): word for word in given if word.tag == "notice"}
    kept.add(reversed(notices.values()), int(NOTICE_SHARE * room))
    entries = {(word.place, order): entry for order, (word, entry) in enumerate(kept.entries.items())}
    return Words(entries, room + kept.excess, len(kept.shortened), dropped)


def _newest_of_each(words: Iterable[Word]) -> list[Word]:
    newest = []
    seen: set[str] = set()
    for word in reversed(list(words)):
        if word.text not in seen and not (word.subject and word.subject in seen):
            newest.append(word)
        seen.update((word.text, word.subject))
    return newest[::-1]


class _Kept:
    """Words as they will be quoted. `shorten` and `drop` go through theirs only while there is an excess."""

    def __init__(self, words: Iterable[Word], room: int, count: Counter) -> None:
        self._count = count
        self._sizes: dict[Word, int] = {}
        self.entries: dict[Word, str] = {}
        self.shortened: set[Word] = set()
        self.excess = -room
        for word in words:
            self._set(word, word.text)

    def shorten(self, words: Iterable[Word]) -> None:
        for word in words:
            if self.excess > 0 and word in self.entries and word.tokens > PASTED_TOKENS:
                tokens = max(PASTED_TOKENS, self._sizes[word] - self.excess - (word.size - word.tokens))
                whole = Part("text", word.text, tokens=word.tokens)
                self._set(word, cuts.fitted(whole, tokens, self._count, SHORTENED, errors=False))
                self.shortened.add(word)

    def drop(self, words: Iterable[Word]) -> None:
        for word in words:
            if self.excess > 0:
                self.excess -= self._sizes.pop(word)
                self.shortened.discard(word)
                del self.entries[word]

    def add(self, words: Iterable[Word], room: int) -> None:
        for word in words:
            if word.size + markup.TAG_TOKENS <= min(room, -self.excess):
                self._set(word, word.text)
                room -= self._sizes[word]
                self.drop([word])  # only if its exact size turns out too large

    def _set(self, word: Word, text: str) -> None:
        self.entries[word] = markup.quoted(word.tag, text, word.about)
        size = self._count(f"{self.entries[word]}\n") + 1
        self.excess += size - self._sizes.get(word, 0)
        self._sizes[word] = size
