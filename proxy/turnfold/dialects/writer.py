"""Applies edits to the client's own JSON. Whatever an edit does not name stays as it was sent."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from turnfold.dialects import rawjson
from turnfold.dialects.content import Json
from turnfold.dialects.reader import Reader, Request
from turnfold.transcript import Edits, JsonPath, Message, Part, Transcript

_MARK = "cache_control"


def apply(reader: Reader, history: Transcript, edits: Edits) -> list[Message]:
    """The messages of `history` after the edits, as read back from their new JSON."""
    text_type = reader.dialect.text_type
    changes: dict[int, dict[JsonPath, bytes | None]] = defaultdict(dict)
    for place, text in edits.texts.items():
        changes[place[0]].update(_replacement(history[place], text, text_type))
    rewritten = {index: rawjson.patch(history.messages[index].raw, change) for index, change in changes.items()}

    mark = _last_mark(history.messages[index] for index in sorted(edits.removed, reverse=True))
    task, added = history.task, []
    if task is not None and (edits.ledger or mark):
        rewritten[task] = _append(rewritten.get(task, history.messages[task].raw), edits.ledger, mark, text_type)
    elif edits.ledger:
        added = reader.messages([_append(b'{"role":"user","content":[]}', edits.ledger, mark, text_type)])

    kept = [
        reader.messages([rewritten[index]])[0] if index in rewritten else message
        for index, message in enumerate(history.messages)
        if index not in edits.removed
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
    emptied = {(path[:-1] if path[-1] == "text" else path): (None if path[-1] == "text" else b'""') for path in others}
    return {**emptied, last: rawjson.encode(text)}


def _last_mark(newest_first: Iterable[Message]) -> Json | None:
    """The newest cache mark among removed messages. It moves to the ledger, which stands in their place."""
    for message in newest_first:
        if _MARK.encode() in message.raw and isinstance(content := json.loads(message.raw).get("content"), list):
            for block in reversed(content):
                if block.get(_MARK):
                    return dict(block[_MARK])
    return None


def _append(message: bytes, text: str, mark: Json | None, text_type: str) -> bytes:
    content = rawjson.members(message).get("content", b"[]")
    is_string = content.startswith(b'"')
    if is_string and not mark:
        return rawjson.patch(message, {("content",): content[:-1] + rawjson.encode(f"\n\n{text}")[1:]})
    if is_string:
        blocks = [b'{"type":"%b","text":%b}' % (text_type.encode(), content)]
    else:
        blocks = [] if content == b"null" else rawjson.elements(content)
    if text:
        blocks.append(rawjson.encode({"type": text_type, "text": text}))
    if mark and blocks and _MARK not in rawjson.members(blocks[-1]):
        blocks[-1] = rawjson.patch(blocks[-1], {(_MARK,): rawjson.encode(mark)})
    return rawjson.patch(message, {("content",): rawjson.join_array(blocks)})
