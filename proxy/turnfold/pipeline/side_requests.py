"""Knows the requests that carry a conversation's history, but are no step in it."""

import re
from collections.abc import Mapping

from turnfold.agents.patterns import patterns_for
from turnfold.dialects.reader import Request
from turnfold.transcript import Transcript

SEARCHED_CHARS = 400
"""At either end of each text in the newest turn."""

# OpenCode
_WRITTEN_HISTORY = re.compile(r"Here is the conversation so far:\s+<conversation>")
# Qwen Code and Gemini CLI
_SNAPSHOT = re.compile(
    r"Then, (?:produce|generate) the (?:updated )?<state_snapshot>(?: XML)?\.\s*\Z"
    r"|Critically evaluate the <state_snapshot> you just generated"
)


def is_side_request(history: Transcript) -> bool:
    """Return whether the newest turn is a client's one-off question. No later request builds on such a one."""
    return any(patterns_for().side_request.match(text, 0, SEARCHED_CHARS) for text in _newest_texts(history))


def is_own_compaction(request: Request, headers: Mapping[str, str]) -> bool:
    """Return whether a request asks for a summary that takes the place of the agent's whole history."""
    envelope, texts = request.envelope, _newest_texts(request.history)
    if any(_WRITTEN_HISTORY.match(text) or _SNAPSHOT.search(text[-SEARCHED_CHARS:]) for text in texts):
        return True
    return envelope.dialect.is_own_compaction(envelope.fields, headers, request.history.messages)


def _newest_texts(history: Transcript) -> list[str]:
    newest = next((message for message in reversed(history.messages) if message.role != "system"), None)
    if not newest or newest.role != "user":
        return []
    return [part.text for part in newest.parts if part.kind == "text"]
