"""Applies edits to the client's own JSON. Whatever an edit does not name stays as it was sent."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnfold.dialects import rawjson
from turnfold.dialects.base import Dialect
from turnfold.dialects.content import CACHE_MARKS
from turnfold.dialects.reader import Reader, Request, expecting_shape
from turnfold.transcript import Edits, JsonPath, Message, Part, Transcript

Mark = Mapping[JsonPath, bytes]
"""A cache mark, as the change that puts it on a block."""


def apply(reader: Reader, history: Transcript, edits: Edits) -> list[Message]:
    """The messages of `history` after the edits, as read back from their new JSON."""
    dialect, task = reader.dialect, history.task
    changes: dict[int, dict[JsonPath, bytes | None]] = defaultdict(dict)
    for place, text in edits.texts.items():
        changes[place[0]].update(_replacement(history[place], text, dialect.text_type))

    with expecting_shape:
        raws = {index: rawjson.patch(history.messages[index].raw, change) for index, change in changes.items()}
        rewritten = dict(zip(raws, reader.messages(list(raws.values())), strict=True))
        added, mark = [], _inherited_mark(history, edits)
        if task is not None and (edits.ledger or mark):
            holder = rewritten.get(task, history.messages[task])
            rewritten[task] = reader.message(_append(dialect, holder.raw, edits.ledger, mark))
        elif edits.ledger:
            added = [reader.message(_append(dialect, b'{"role":"user"}', edits.ledger, mark))]
    kept = [
        rewritten.get(index, message) for index, message in enumerate(history.messages) if index not in edits.removed
    ]
    return [*kept[: history.head_end], *added, *kept[history.head_end :]]


def without_thinking(reader: Reader, messages: Sequence[Message]) -> list[Message]:
    """Strip signed thinking. A message that held nothing else goes too, since none may be empty."""
    stripped = []
    for message in messages:
        thinking = [path for part in message.parts if part.kind == "reasoning" for path in part.paths]
        if not thinking:
            stripped.append(message)
        elif len(thinking) < len(message.parts):
            with expecting_shape:
                stripped += reader.messages([rawjson.patch(message.raw, dict.fromkeys(thinking))])
    return stripped


def body_with(request: Request, messages: Sequence[Message]) -> bytes:
    envelope = request.envelope
    history = rawjson.join_array([message.raw for message in (*request.ignored, *messages)])
    return rawjson.join_object({**envelope.fields, envelope.dialect.history_field: history})


def _replacement(part: Part, text: str, text_type: str) -> Mapping[JsonPath, bytes | None]:
    if part.kind == "media":
        return {part.paths[0]: rawjson.encode({"type": text_type, "text": text})}
    # The last block takes the text because clients put their cache marks there. Providers refuse
    # empty text blocks, so the others go; a fixed field such as `stdout` is emptied.
    *others, last = part.paths
    blocks = dict.fromkeys(path[:-1] for path in others if path[-1] == "text")
    fields = dict.fromkeys((path for path in others if path[-1] != "text"), b'""')
    return {**blocks, **fields, last: rawjson.encode(text)}


def _inherited_mark(history: Transcript, edits: Edits) -> Mark:
    """Where marked messages are removed, the ledger that stands in their place gets a mark.

    It is a copy of the first one after the task, since longer-lived marks have to come first.
    """
    if not any(_first_mark(history.messages[index]) for index in edits.removed):
        return {}
    after_task = history.messages[history.head_end if history.task is None else history.task + 1 :]
    return next(filter(None, map(_first_mark, after_task)), {})


def _first_mark(message: Message) -> Mark:
    if not message.may_be_marked:
        return {}
    marks = (
        (key, holder[key]) for holder in _blocks(json.loads(message.raw)) for key in CACHE_MARKS if holder.get(key)
    )
    return next(({(key,): rawjson.encode(mark)} for key, mark in marks), {})


def _blocks(holder: Any) -> Iterator[dict[str, Any]]:
    """A message's blocks, theirs, and the message itself, in the order in which they end."""
    if isinstance(holder, dict):
        inner = holder.get("content", holder.get("output"))
        for block in inner if isinstance(inner, list) else ():
            yield from _blocks(block)
        yield holder


def _append(dialect: Dialect, message: bytes, text: str, mark: Mark) -> bytes:
    """Clients switch between a string and one marked block. Both must give the same prompt, or its prefix breaks."""
    content = rawjson.members(message).get("content", b"null")
    is_list = content.startswith(b"[")
    if is_list:
        blocks = rawjson.elements(content)
    else:
        blocks = [] if content in (b"null", b'""') else [_text_block(dialect, content)]

    lone_text = rawjson.members(blocks[0]).get("text", b"") if len(blocks) == 1 else b""
    if text and dialect.prefers_strings and lone_text.startswith(b'"'):
        joined = lone_text[:-1] + rawjson.encode(f"\n\n{text}")[1:]
        blocks = [rawjson.patch(blocks[0], {("text",): joined})]
    elif text:
        blocks.append(_text_block(dialect, rawjson.encode(text)))

    if mark and blocks and not set(CACHE_MARKS) & set(rawjson.members(blocks[-1])):
        blocks[-1] = rawjson.patch(blocks[-1], mark)
    elif dialect.prefers_strings and not is_list and len(blocks) == 1:
        return rawjson.patch(message, {("content",): rawjson.members(blocks[0])["text"]})
    return rawjson.patch(message, {("content",): rawjson.join_array(blocks)})


def _text_block(dialect: Dialect, encoded: bytes) -> bytes:
    return b'{"type":"%b","text":%b}' % (dialect.text_type.encode(), encoded)
