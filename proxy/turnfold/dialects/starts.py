"""Recognises the start of a body that was read before, so that a growing conversation costs only what is new."""

import secrets
from collections.abc import Hashable, Sequence
from threading import Lock

from cachetools import LRUCache
from msgspec import Struct

from turnfold.transcript import Message

SMALLEST_BODY = 8 * 1024
UNSETTLED = 4
"""Clients still move cache marks on this many of the newest messages, so a start ends before them."""
SAMPLE_BYTES = 512
STAND_IN = b'"%b"' % secrets.token_hex(16).encode()
"""Takes the place of all the known messages, so that the rest of the body can be parsed without them."""


class Start(Struct, frozen=True):
    """`body[opening:end]` holds `messages`, as `reader` read them."""

    body: bytes
    opening: int
    end: int
    messages: Sequence[Message]
    reader: object

    def without_known(self, body: bytes) -> bytes:
        return b"".join([body[: self.opening], STAND_IN, memoryview(body)[self.end :]])


def _footprint(start: Start) -> int:
    """The body, and its messages with their text."""
    return 3 * len(start.body) + 700 * len(start.messages)


class Starts:
    """The newest start of each conversation. Bounded in memory; safe to share between threads."""

    def __init__(self, size: int) -> None:
        self._starts: LRUCache[Hashable, Start] = LRUCache(size, _footprint)
        self._lock = Lock()

    def find(self, body: bytes) -> Start | None:
        for length in (len(body), len(body) // 2, len(body) // 4) if len(body) >= SMALLEST_BODY else ():
            with self._lock:
                start = self._starts.get(_key(body, length))
            if start and body.startswith(memoryview(start.body)[: start.end]):
                return start
        return None

    def add(self, start: Start, replacing: Start | None) -> None:
        with self._lock:
            if replacing:
                self._starts.pop(_key(replacing.body, replacing.end), None)
            if start.end >= SMALLEST_BODY and _footprint(start) <= self._starts.maxsize:
                self._starts[_key(start.body, start.end)] = start


def settled_end(history: bytes, entries: Sequence[bytes]) -> int:
    """Where, in the array that `entries` came from, the last settled one ends."""
    position = len(history)
    for entry in reversed(entries[-UNSETTLED - 1 :]):
        position = history.rindex(entry, 0, position)
    return position + len(entries[-UNSETTLED - 1])


def _key(body: bytes, length: int) -> Hashable:
    """A sample from deep in the body, since many conversations begin alike, at a place that seldom moves."""
    place = 1 << length.bit_length() - 1
    return place, body[place - SAMPLE_BYTES : place]
