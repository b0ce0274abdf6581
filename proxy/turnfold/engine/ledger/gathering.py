"""Finds what a ledger keeps word for word: in the person's turns, and inside results."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from turnfold.engine import output
from turnfold.engine.ledger import markup
from turnfold.engine.ledger.work import work_of
from turnfold.engine.notes import holds_content, skill_bodies
from turnfold.engine.steps import Step
from turnfold.engine.tools import Use, Vocabulary
from turnfold.engine.voices import RULE_FILE, TYPED_CHARS, Saying, sayings_of, share_of
from turnfold.transcript import Part, Place, Transcript, remembered

PASTED_TOKENS = 200
"""What a long turn keeps at least, of its start and its end."""
ANSWER_CHARS, QUESTION_CHARS = 40, 160
MIXED_TOKENS = 4000
"""A rule file cannot be told from other output beside it, so the whole is kept only up to this size."""
APPENDED_CHARS = 50_000
OF_EITHER = "from a tool or the user"

_REFUSAL = re.compile(
    rf"(?:Error: |{output.HEADING}\s*)?The user (?:doesn't want|rejected|denied|provided|approved)"
    r".{0,400}?(?:the user said|following feedback):",
    re.DOTALL,
)
# Clients append these to a result. Each starts a line, and runs to the end.
_APPENDED_RULES = re.compile(r"\n<system-reminder>\nInstructions from: (.{1,300})\n")
_APPENDED_WORDS = re.compile(r"\n(?:<system-reminder>\s*+The user sent (?:the following|a new) message|New task:\n)")
_SENTENCE_END = re.compile(r"(?<=[.!。]) |\n")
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
    def identity(self) -> str:
        """The same words mean something else from another person, or in answer to another question."""
        return f"{self.about}\n{self.text}" if self.tag == "user" else self.text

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


@remembered
def words_of(history: Transcript, tools: Vocabulary) -> list[Word]:
    returned = [word for step in work_of(history, tools) if (word := _returned(step) or _appended(step))]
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
        elif voice == "user":
            yield replace(word, about=_occasion(history, saying))
        elif voice != "unsure":
            yield word
        elif len(word.text) <= TYPED_CHARS:
            yield replace(word, tag="turn", about=OF_EITHER)


def _occasion(history: Transcript, saying: Saying) -> str:
    """Who spoke, where the client says so, and the question without which a "no" would mean nothing."""
    name = history[saying.place].name[:QUESTION_CHARS]
    before = history.messages[saying.place[0] - 1]
    if before.role != "assistant" or len(saying.text) > ANSWER_CHARS:
        return name
    said = before.text.rstrip(" \n*")
    if not said.endswith(("?", "？")):
        return name
    return f"{name} answering: {_SENTENCE_END.split(said[-QUESTION_CHARS:])[-1]}".lstrip()


def _attached(history: Transcript) -> Iterator[Word]:
    for index, message in enumerate(history.messages):
        if message.media and index >= history.head_end and message.role == "user":
            for place, part in history.parts([index]):
                if part.kind == "media":
                    yield Word(place, "notice", f"[attached {part.name}, no longer shown]", tokens=10, is_optional=True)


def _returned(step: Step) -> Word | None:
    """A result that is kept whole."""
    use, result = step.use, step.result
    if not result.text:
        return None
    if _REFUSAL.match(result.text):
        # Any file can begin like this. Only the client can flag the result as an error.
        tag, about = ("user", "refusing a call") if result.failed else ("turn", OF_EITHER)
        return Word(step.place, tag, result.text, result.tokens, about)
    if use.kind == "ask" and not result.failed:
        return Word(step.place, "user", result.text, result.tokens, "answering a question")
    rule_files = _rule_files(use)
    is_mixed = bool(rule_files) and (use.kind != "read" or rule_files != use.paths)
    has_rules = use.kind == "skill" or (bool(rule_files) and not (is_mixed and result.tokens > MIXED_TOKENS))
    if not ((has_rules or use.exempt) and holds_content(step)):
        return None
    paths = rule_files or use.paths
    about = f"from {', '.join(paths) or use.label or use.tool}"[:200] + (", beside other output" if is_mixed else "")
    if use.exempt:
        return Word(step.place, "output", result.text, result.tokens, about, paths=paths)
    return Word(step.place, "rules", result.text, result.tokens, about, use.key or "", paths)


def _appended(step: Step) -> Word | None:
    """What a client has put at the end of a result: a folder's rules, or what the person typed meanwhile."""
    if not (found := _appendix(step.result)):
        return None
    text, rule_file = found
    tokens = share_of(step.result, text)
    if not rule_file:
        return Word(step.place, "turn", text, tokens, OF_EITHER)
    is_read = step.use.kind == "read" and not step.use.command
    return Word(step.place, "rules", text, tokens, f"from {rule_file}") if is_read and _holds_rules(rule_file) else None


def _appendix(result: Part) -> tuple[str, str] | None:
    """Its text, and the rule file that it comes from, if any."""
    text, start = result.text, max(0, len(result.text) - APPENDED_CHARS)
    is_closed = "</system-reminder>" in text[-20:]
    if is_closed and (rules := _APPENDED_RULES.search(text, start)):
        return text[rules.start() + 1 :], rules[1].strip()
    may_have_words = is_closed or (result.kind == "text" and text.startswith(("Observation:", "Call id:")))
    words = _APPENDED_WORDS.search(text, start) if may_have_words else None
    return (text[words.start() + 1 :], "") if words else None


@remembered
def _rule_files(use: Use) -> tuple[str, ...]:
    shown = use.command.printed if use.command else use.paths if use.kind == "read" else ()
    return tuple(filter(_holds_rules, shown))


def _holds_rules(path: str) -> bool:
    """A dependency's rules are for its own developers."""
    return bool(RULE_FILE.search(path)) and not _DEPENDENCY.search(path)
