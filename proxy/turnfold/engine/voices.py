"""Tells apart what arrives in user turns: a person's words, rules, a client's notices and tool output."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from turnfold.transcript import Message, Part, Place, Transcript, remembered

Voice = Literal["user", "system", "rules", "notice", "output"]

TYPED_CHARS = 1000
"""Longer turns are mostly pasted material."""
MOST_FENCES = 100
RULE_FILE = re.compile(
    r"\b(?:AGENTS|CLAUDE|GEMINI|QWEN|SKILL|copilot-instructions)(?:\.\w+)?\.md\b|\.(?:cursor|cline)rules"
)

_OUTPUT = re.compile(
    r"""\s{0,9}(?:<(?:returncode|output|observation|tool_respon\w+|tool_result|function_results?|stdout)\b
      | (?:observation|execution\ result|tool\ (?:output|result)|exit\ ?code|command\ output)\b[^\n:]{0,60}:
      | \{\s{0,9}"(?:returncode|output|stdout|exit_code)" | \[\w+[^\]\n]{0,300}\]\ Result: )""",
    re.VERBOSE | re.IGNORECASE,
)
_FENCED = re.compile(r"^```[^\n`]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_ACTION_END = re.compile(r"(?:```|</[\w-]+>|^Action(?: Input)?:.*)\s*\Z", re.MULTILINE)
_REMINDER = re.compile(r"<(system-reminder|environment_details)>.*?(?:</\1>|\Z)", re.DOTALL)
_RELAYED = re.compile(r"user sent (?:the following|a new) message|the user said:", re.IGNORECASE)


class Saying(Struct, frozen=True):
    place: Place
    voice: Voice
    text: str
    tokens: int


@remembered
def sayings_of(history: Transcript) -> list[Saying]:
    """Every text of a user or system turn after the head. Each is judged by what came before it alone."""
    sayings: list[Saying] = []
    turns = actions = 0
    uses_calls = acted = False
    for index in range(history.head_end, len(history)):
        message = history.messages[index]
        if message.role == "assistant":
            uses_calls = uses_calls or any(part.kind == "call" for part in message.parts)
            acted = not uses_calls and bool(_ACTION_END.search(message.text[-200:]))
            turns, actions = turns + 1, actions + acted
        else:
            # A person also answers a code block now and then. An agent's loop does so nearly every time.
            in_loop = acted and actions >= 2 and 3 * actions >= 2 * turns
            sayings += _sayings(message, index, in_loop=in_loop, uses_calls=uses_calls)
    return sayings


def _sayings(message: Message, index: int, *, in_loop: bool, uses_calls: bool) -> Iterator[Saying]:
    for position, part in enumerate(message.parts):
        place = (index, position)
        if part.kind == "result":
            yield from (Saying(place, "user", text, _share(part, text)) for text in _relayed_words(part))
        elif part.kind != "text" or not part.text.strip():
            continue
        elif message.role == "system":
            yield from _split(part, place, "system")
        elif not uses_calls and (_OUTPUT.match(part.text) or (in_loop and len(part.text) > TYPED_CHARS)):
            yield Saying(place, "output", part.text, part.tokens)
        else:
            yield from _split(part, place, "user")


def _split(part: Part, place: Place, speaker: Voice) -> Iterator[Saying]:
    """A client's reminders, and what is left. A short turn with words of its own stays in one piece."""
    reminders = [found[0] for found in _REMINDER.finditer(part.text)]
    words = _REMINDER.sub("", part.text).strip() if reminders else part.text
    if not reminders or (words and len(part.text) <= TYPED_CHARS):
        yield Saying(place, speaker, part.text, part.tokens)
        return
    for text in reminders:
        voice: Voice = "user" if _RELAYED.search(text) else "rules" if RULE_FILE.search(text) else "notice"
        yield Saying(place, voice, text, _share(part, text))
    if words:
        yield Saying(place, speaker, words, _share(part, words))


@remembered
def _relayed_words(result: Part) -> list[str]:
    """A client passes on why its user refused a call inside the call's result."""
    refused = result.text.startswith("The user doesn't want") and _RELAYED.search(result.text)
    return [result.text] if refused else []


def _share(part: Part, text: str) -> int:
    return -(-part.tokens * len(text) // len(part.text))


@remembered
def output_places(history: Transcript) -> frozenset[Place]:
    """The user texts that a tool printed, in agents that make no tool calls."""
    return frozenset(saying.place for saying in sayings_of(history) if saying.voice == "output")


def written_command(text: str) -> str:
    """The action of an agent that makes no tool calls: the last code block of its turn."""
    found = _last_block(text)
    return found[1].strip() if found else ""


def without_command(text: str) -> str:
    found = _last_block(text)
    return text[: found.start()] if found else text


def _last_block(text: str) -> re.Match[str] | None:
    return [None, *_FENCED.finditer(text)][-1] if text.count("```") < MOST_FENCES else None
