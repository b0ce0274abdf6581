"""Reads a request body in two steps, and counts each distinct message once.

First the body is opened as an `Envelope`, which is cheap and names the model. The model chooses the counter, with
which a `Reader` then makes a `Request` of it.
"""

import hashlib
import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from threading import Lock
from typing import Any, TypeVar, cast

from cachetools import RRCache
from msgspec import Struct
from msgspec.structs import replace

from turnfold.agents.results.backrefs import may_be_note
from turnfold.dialects import rawjson
from turnfold.dialects.base import Dialect, Fields, Offer, Wrapper
from turnfold.dialects.content import CACHE_MARKS, value_at
from turnfold.dialects.long_history import Middle, ends_of
from turnfold.dialects.media import MARK, Media
from turnfold.dialects.prefix_cache import ParsedPrefix, PrefixCache, stands_first
from turnfold.errors import HttpError, UnknownShape
from turnfold.tokens import FRAMING, TokenCounter, is_non_latin, tokens_in_ciphertext
from turnfold.transcript import JsonPath, Message, Part, Transcript

MAX_MESSAGES = 100_000
MAX_PARTS = 10_000
"""In one message."""
MAX_CHOICE_WORDS = 512
DIGEST_BYTES = 16
CACHE_BYTES = 128 * 2**20

_NAME = re.compile(rb'"([\w.:/-]{1,128})"(?!\s*:)')
_SIGNED_QUERY = re.compile(r'\?[^"?]*?\b(?i:sig|sign|signature)=[^"?]*')
_COUNTER = re.compile(r"(?:\D{0,200}[_:.-])?\d{1,6}(?:[_-]\d{1,6})?")
"""An id such as `call_7`, which a server gives out again in each conversation."""

Counted = TypeVar("Counted", bound=Message)


class Envelope(Struct, frozen=True):
    """A request body that is split into its top-level fields, with its history still unread."""

    dialect: Dialect
    body: bytes
    fields: Fields
    model: str
    prefix: ParsedPrefix | None = None
    """If this is set, the history in `fields` has a stand-in for the messages that are known."""
    wrapper: Wrapper = Wrapper()
    media: Media = Media()
    """What was set aside of `body`, and has to be restored in whatever is sent."""
    middle: Middle = Middle()
    """What the history in `fields` lacks, if it is very long."""

    @classmethod
    def open(cls, dialect: Dialect, body: bytes, prefix: ParsedPrefix | None = None) -> "Envelope":
        """Return a body's envelope. Raises UnknownShape unless it is a JSON object."""
        with expecting_shape:
            if body.startswith(b"["):
                rawjson.elements(body)  # It is no request, but is held to the limit on nesting too.
            fields, wrapper = dialect.split_body(prefix.without_known(body) if prefix else body)
            model = json.loads((fields.get("model") or wrapper.fields.get("model", b"null")).decode())
        if prefix and not stands_first(fields.get(dialect.history_field, b"")):
            # What was known is not this request's history after all.
            return cls.open(dialect, body)
        name = model.removeprefix(dialect.model_prefix) if isinstance(model, str) else ""
        return cls(dialect, body, fields, name, prefix, wrapper)

    @classmethod
    def open_leniently(cls, dialect: Dialect, body: bytes, prefix: ParsedPrefix | None = None) -> "Envelope":
        """Return an envelope for any body.

        One that is no strict JSON, as with `NaN`, gets no fields. Its model still says where it may go.
        """
        with suppress(UnknownShape):
            return cls.open(dialect, body, prefix)
        try:
            model = value_at(json.loads(body), "model")
        except (ValueError, RecursionError):
            model = None
        return cls(dialect, body, {}, model if isinstance(model, str) else "")

    def without_history(self) -> "Envelope":
        """Return an envelope that may be kept for long, since it holds nothing that grows."""
        fields = {name: value for name, value in self.fields.items() if name != self.dialect.history_field}
        return Envelope(self.dialect, b"", fields, self.model, wrapper=self.wrapper)

    @property
    def max_output(self) -> int | None:
        """The request's cap on the reply, in tokens."""
        return self.dialect.max_output(self.fields)

    @property
    def requested_window(self) -> int | None:
        """The window with which the request has its model loaded, if it chooses one."""
        return self.dialect.requested_window(self.fields, self.model)

    @property
    def model_fields(self) -> rawjson.Changes:
        """The fields that say how the model is run, as changes to another body."""
        return self.dialect.model_fields(self.fields)

    @property
    def tools_field(self) -> str:
        names = self.dialect.tool_fields
        return next((name for name in names if self.fields.get(name, b"null") != b"null"), names[0])

    @property
    def tools(self) -> bytes:
        """The JSON of the tools."""
        return self.fields.get(self.tools_field, b"[]")

    @property
    def chosen_tools(self) -> frozenset[str]:
        """The words of the tool choice that may be a tool's name."""
        choices = [self.fields.get(name, b"") for name in self.dialect.tool_choice_fields]
        return frozenset(name.decode() for choice in choices for name in _NAME.findall(choice)[:MAX_CHOICE_WORDS])

    @property
    def privacy_fields(self) -> rawjson.Changes:
        """The fields that limit where the client's text may go, as changes to another body."""
        fields = self.wrapper.fields or self.fields
        return {(name,): fields[name] for name in self.dialect.privacy_fields if name in fields}


class Request(Struct, frozen=True):
    """A request whose history has been read and counted."""

    envelope: Envelope
    history: Transcript
    ignored: Sequence[Message]
    """What stands before the provider's own compaction. It goes on unread and costs nothing."""
    preamble_digest: bytes
    hosts_tools: bool
    """The offer has a tool that the provider runs itself."""

    @property
    def may_be_extended(self) -> bool:
        """Whether the provider may add to the prompt, and count what it adds."""
        envelope = self.envelope
        return self.hosts_tools or envelope.dialect.may_extend_prompt(envelope.fields, envelope.model)

    @property
    def may_be_shortened(self) -> bool:
        """Whether the provider may shorten the history, so that a low count is to be expected."""
        return self.envelope.dialect.may_shorten_prompt(self.envelope.fields)


class _ExpectingShape:
    """Turns whatever a dialect trips over in a client's JSON into UnknownShape, for the provider to judge."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, exc: BaseException | None, trace: object) -> None:
        if isinstance(exc, RecursionError):
            raise HttpError(400, "nested_too_deep", "the request's JSON is nested too deep") from None
        if exc and isinstance(exc, ValueError | LookupError | TypeError | AttributeError):
            raise UnknownShape("the body is not a request that turnfold can read") from None


expecting_shape = _ExpectingShape()


def _footprint(message: Message) -> int:
    """Return a message's bytes of memory, with the little that the engine keeps on each part."""
    return len(message.raw) + sum([1000 + 2 * len(part.text) for part in message.parts]) + 500


class MessageCache:
    """The messages seen lately, by their exact bytes. Bounded in memory; safe to share between threads."""

    def __init__(self, size: int = CACHE_BYTES) -> None:
        self.prefixes = PrefixCache(size * 3 // 4)
        self._messages: RRCache[Hashable, Message] = RRCache(size // 6, getsizeof=_footprint)
        self._lock = Lock()
        self._readers: dict[tuple[Dialect, TokenCounter], Reader] = {}

    def reader(self, dialect: Dialect, counter: TokenCounter) -> "Reader":
        """Return the one reader for this dialect and counter, so that models share what is counted."""
        return self._readers.setdefault((dialect, counter), Reader(dialect, counter, self))

    def get(self, scope: Hashable, raws: Sequence[bytes], read: Callable[[bytes], Counted]) -> list[Counted]:
        """Return the message for each of `raws`, and `read` those that are not known in this scope."""
        with self._lock:
            known = {raw: self._messages.get((scope, raw)) for raw in raws}
        found = {raw: message or self._add((scope, raw), read(raw)) for raw, message in known.items()}
        return cast("list[Counted]", [found[raw] for raw in raws])

    def _add(self, key: Hashable, message: Message) -> Message:
        if _footprint(message) <= self._messages.maxsize:
            with self._lock:
                self._messages[key] = message
        return message


class Reader:
    """Reads requests and messages of one dialect, and counts them with one counter."""

    def __init__(self, dialect: Dialect, counter: TokenCounter, cache: MessageCache) -> None:
        self.dialect = dialect
        self._counter = counter
        self._cache = cache

    def read(self, envelope: Envelope, headers: Mapping[str, str]) -> Request:
        """Return the request in an envelope. Raises UnknownShape if it has to go on as it is."""
        with expecting_shape:
            if reason := self.dialect.passthrough_reason(envelope.fields, headers):
                raise UnknownShape(reason)
            messages = self._history(envelope)
            preamble = self._fields(envelope, (self.dialect.preamble_name(envelope.fields),), self._read_preamble)
            offers = self._fields(envelope, self.dialect.offer_fields, self.read_offer)
        first = _first_read(messages)
        live = messages[first:]
        history = Transcript(live, _offer_tokens(offers, live) if offers else 0, preamble[0].tokens if preamble else 0)
        hosts_tools = any(offer.hosts_tools for offer in offers)
        return Request(envelope, history, messages[:first], preamble[0].digest if preamble else b"", hosts_tools)

    def with_tools(self, request: Request, tools: bytes) -> Request:
        """Return a request with other JSON as its tools, read and counted."""
        envelope, history = request.envelope, request.history
        envelope = replace(envelope, fields={**envelope.fields, envelope.tools_field: tools})
        with expecting_shape:
            offer = _offer_tokens(self._fields(envelope, self.dialect.offer_fields, self.read_offer), history.messages)
        return replace(request, envelope=envelope, history=history.with_offer(offer))

    def tools_tokens(self, request: Request) -> int:
        """Return the part of a request's offer that its tools take."""
        offers = self._fields(request.envelope, (request.envelope.tools_field,), self.read_offer)
        return _offer_tokens(offers, request.history.messages)

    def messages(self, raws: Sequence[bytes]) -> list[Message]:
        """Return these entries of a history, read and counted."""
        return self._cache.get(self, raws, self.message)

    def message(self, raw: bytes) -> Message:
        """Return one entry, read and counted but not cached, since it will not come again."""
        entry = json.loads(raw)
        message = self._counted(self.dialect.read(entry), raw)
        media = [part.paths[0] for part in message.parts if part.kind == "media" and part.paths]
        return replace(message, digest=_digest_with_media(message.digest, entry, media)) if media else message

    def _history(self, envelope: Envelope) -> list[Message]:
        prefix, history = envelope.prefix, envelope.fields[self.dialect.history_field]
        entries = self.dialect.entries(history)
        if prefix:
            del entries[0]  # the stand-in
        known, middle = prefix.messages if prefix else (), envelope.middle
        if len(known) + len(entries) + len(middle.entries) > MAX_MESSAGES:
            raise HttpError(413, "too_many_messages", f"the request has more than {MAX_MESSAGES:,} messages")
        if prefix and not prefix.was_counted_by(self.messages):
            known = self.messages([message.raw for message in known])
        new = self.messages(entries)
        messages = [*known, *([self._with_texts(one, envelope.media) for one in new] if envelope.media else new)]
        if middle.entries:
            messages[middle.index : middle.index] = self._shortened(middle.entries, envelope.media)
        else:
            self._cache.prefixes.add(envelope.body, history, messages, prefix, self.messages)
        return messages

    def _shortened(self, entries: Sequence[memoryview], media: Media) -> list[Message]:
        """Return old entries with the ends of their long texts, but with the sizes and digests of the whole."""
        hashes = [hashlib.sha256(entry).digest() for entry in entries]
        by_hash = dict(zip(hashes, entries, strict=True))

        def read(key: bytes) -> Message:
            whole = self._with_texts(self.message(bytes(by_hash[key])), media)
            if not (ends := ends_of(whole)):
                return whole
            short = self.message(self.dialect.replace_texts(whole.raw, ends))
            return replace(whole, parts=short.parts, raw=short.raw)

        return self._cache.get(self, hashes, read)

    def _with_texts(self, message: Message, media: Media) -> Message:
        """Return a message whole if what was set aside of it may be no file, but something that the model reads."""
        if message.ciphertext or any(MARK in part.text for part in message.parts):
            return self.messages([media.restore(message.raw)])[0]
        return message

    def _fields(
        self, envelope: Envelope, names: Sequence[str | None], read: Callable[[bytes], Counted]
    ) -> list[Counted]:
        raws = [envelope.media.restore(envelope.fields[name]) for name in names if name and name in envelope.fields]
        return self._cache.get(read, raws, read) if raws else []

    def _read_preamble(self, raw: bytes) -> Message:
        return self._counted(Message("system", tuple(self.dialect.read_preamble(json.loads(raw)))), raw)

    def read_offer(self, raw: bytes) -> Offer:
        """Return one of the offer's fields, read and counted but not cached."""
        return self._counted(self.dialect.read_offer(json.loads(raw)), raw)

    def _counted(self, message: Counted, raw: bytes) -> Counted:
        """Return the message with its sizes, its digest and its bytes. The digest is part of the store's keys."""
        if len(message.parts) > MAX_PARTS:
            raise HttpError(413, "too_many_parts", f"a message has more than {MAX_PARTS:,} parts")
        parts, kinds = [], []
        tokens = {"reasoning": 0, "media": 0}
        non_latin = 0
        digest = hashlib.sha256(message.role.encode())
        for part in message.parts:
            cost = self._counter.cost(part)
            parts.append(replace(part, tokens=cost))
            kinds.append(part.kind)
            tokens[part.kind] = tokens.get(part.kind, 0) + cost
            non_latin += cost if is_non_latin(part.text) else 0
            label = (part.kind, part.name, part.call_id, part.failed, len(part.text))
            digest.update(f"{label!r}{part.text}".encode(errors="surrogatepass"))
        text_digest = digest.digest()[:DIGEST_BYTES]
        # Templates put something between the texts of a message, and frame each result on its own.
        framing = FRAMING * max(1, kinds.count("result")) + max(0, kinds.count("text") - 1)
        # Reasoning that is shown beside its ciphertext is a copy or a summary of that.
        reasoning = max(tokens.pop("reasoning"), tokens_in_ciphertext(message.ciphertext))
        return replace(
            message,
            parts=tuple(parts),
            tokens=framing + reasoning + sum(tokens.values()),
            reasoning=reasoning,
            media=tokens["media"],
            non_latin=non_latin,
            may_be_marked=self.dialect.may_hold_cache_mark(raw),
            may_hold_note=any(map(may_be_note, parts)),
            may_hold_text="text" in kinds,
            digest=text_digest,
            text_digest=text_digest,
            id_digest=_id_digest(parts) if "result" in kinds else b"",
            ending=_hash_of(parts[-1]) if parts else 0,
            raw=raw,
        )


def _hash_of(part: Part) -> int:
    return 0 if part.kind == "reasoning" else hash((part.call_id, part.optional_id, part.text))


def _id_digest(parts: Sequence[Part]) -> bytes:
    """Return `Message.id_digest`. It covers each part's place, which edits go by."""
    for part in parts:
        if part.kind == "result" and (not part.optional_id or _COUNTER.fullmatch(part.optional_id)):
            return b""
    named = ascii([part.text if part.kind == "text" else part.optional_id for part in parts])
    return hashlib.sha256(named.encode()).digest()[:DIGEST_BYTES]


def _digest_with_media(text_digest: bytes, entry: Any, paths: Sequence[JsonPath]) -> bytes:
    """Return a digest that also covers the blocks at `paths`. A link may be signed anew for each request."""
    digest = hashlib.sha256(text_digest)
    for path in paths:
        block = reduce(getitem, path, entry)
        if isinstance(block, dict):
            block = {name: value for name, value in block.items() if name not in CACHE_MARKS}
        digest.update(_SIGNED_QUERY.sub("", json.dumps(block, sort_keys=True)).encode())
    return digest.digest()[:DIGEST_BYTES]


def _first_read(messages: Sequence[Message]) -> int:
    """Return the index from which the provider reads. Turns that it left before its compaction are still read."""
    last = max([index for index, message in enumerate(messages) if message.restarts], default=0)
    return last if any(message.role == "assistant" for message in messages[: last + 1]) else 0


def _offer_tokens(offers: Sequence[Message], messages: Sequence[Message]) -> int:
    """Return the tokens of the offer, where a deferred tool counts once a message has loaded it."""
    parts = [part for offer in offers for part in offer.parts]
    if len(parts) == len(offers):
        return sum(part.tokens for part in parts)
    loaded = {"", *(name for message in messages for name in message.loads)}
    return sum(part.tokens for part in parts if part.name in loaded)
