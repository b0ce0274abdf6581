"""Finds the provider's `usage` in a reply as it passes, streamed or not, without holding the reply up."""

import json
import re
from collections import deque

from turnfold.dialects.base import Dialect, Usage
from turnfold.dialects.content import Json

START_BYTES = 8 * 1024
END_BYTES = 64 * 1024
OBJECT_CHARS = 4096

# Inside a JSON string the quotes would be escaped, so a model's text cannot match.
_USAGE = re.compile(rb'"usage"\s*:\s*(?=\{)')
_DECODER = json.JSONDecoder()


class UsageWatcher:
    """Keeps a reply's two ends, where every dialect reports usage."""

    def __init__(self) -> None:
        self._start = b""
        self._end: deque[bytes] = deque()
        self._held = 0

    def feed(self, chunk: bytes) -> None:
        self._end.append(chunk)
        self._held += len(chunk)
        while self._held - len(self._end[0]) > END_BYTES:
            oldest = self._end.popleft()
            self._held -= len(oldest)
            if len(self._start) < START_BYTES:
                self._start += oldest[:START_BYTES]

    def usage(self, dialect: Dialect) -> Usage | None:
        """Later figures replace earlier ones, since streams report them cumulatively."""
        seen = self._start + b"".join(self._end)
        merged: Json = {}
        try:
            for found in _USAGE.finditer(seen):
                merged |= _figures(seen[found.end() : found.end() + OBJECT_CHARS])
            usage = dialect.usage(merged)
        except (ValueError, TypeError, AttributeError, OverflowError):
            return None
        return usage if usage.input > 0 else None


def _figures(text: bytes) -> Json:
    try:
        return {key: value for key, value in _DECODER.raw_decode(text.decode("latin-1"))[0].items() if value}
    except (ValueError, RecursionError):
        return {}
