"""Searches passages with SQLite's FTS5, in memory."""

import math
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from cachetools import RRCache
from msgspec import Struct

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.engine.steps.digests import digest_of, running_digests
from turnfold.engine.steps.recall.passages import Passage, passages_of
from turnfold.engine.steps.recall.terms import searchable
from turnfold.transcript import Transcript

CACHE_BYTES = 32 * 2**20
EMPTY_BYTES, PASSAGE_BYTES = 100_000, 1000
"""About what an index takes in memory."""
ROWS_AT_ONCE = 100
"""Other threads run during a statement. With one for each row, most of the time goes into taking turns."""
MAX_MATCHES = 300
MIN_RARE_TERMS = 2
"""A query weighs at least as much as so many of the rarest terms, so that a few common words match nothing well."""

_CREATE = """CREATE VIRTUAL TABLE passages USING fts5(
    text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'")"""
_INSERT = "INSERT INTO passages(text) VALUES "
_COUNT = "SELECT count(*) FROM passages WHERE passages MATCH ?"
_SEARCH = """SELECT rowid - 1, -bm25(passages) AS score FROM passages WHERE passages MATCH ?
    ORDER BY score DESC, rowid DESC LIMIT ?"""


class Match(Struct, frozen=True):
    """A passage that a search has found."""

    passage: Passage
    share: float
    """Its score, as a share of what a passage of usual length gets if it holds each known term once."""


class Index:
    """The passages of a history up to `end`. It answers the same whether it was built at once or in steps."""

    def __init__(self) -> None:
        self.end = 0
        self.passages: list[Passage] = []
        self._database = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=2)
        weakref.finalize(self, self._database.close)
        self._database.execute(_CREATE)

    @property
    def footprint(self) -> int:
        return EMPTY_BYTES + PASSAGE_BYTES * len(self.passages)

    def extend(self, history: Transcript, end: int, tools: ToolKinds) -> None:
        added = passages_of(history, range(self.end, end), tools, len(self.passages))
        headings = {source: searchable(source.about) for source in {passage.source for passage in added}}
        with self._database:
            for start in range(0, len(added), ROWS_AT_ONCE):
                rows = [f"{searchable(one.text)} {headings[one.source]}" for one in added[start : start + ROWS_AT_ONCE]]
                self._database.execute(_INSERT + ", ".join(["(?)"] * len(rows)), rows)
        self.passages += added
        self.end = end

    def search(self, terms: Sequence[str]) -> list[Match]:
        """Return the best matches for any of the terms, the best first and among equals the newest."""
        weights = {phrase: self._weight(self._count(phrase)) for phrase in (f'"{term}"' for term in terms)}
        if not (phrases := [phrase for phrase, weight in weights.items() if weight]):
            return []
        whole = max(sum(weights.values()), MIN_RARE_TERMS * self._weight(1))
        rows = self._database.execute(_SEARCH, (" OR ".join(phrases), MAX_MATCHES))
        return [Match(self.passages[number], score / whole) for number, score in rows]

    def _count(self, phrase: str) -> int:
        return int(self._database.execute(_COUNT, (phrase,)).fetchone()[0])

    def _weight(self, holding: int) -> float:
        """Return the inverse document frequency of a term that so many passages hold, as FTS5 computes it.

        A term that none holds has no weight, since people ask about code in words that the code does not use.
        """
        return max(0, math.log((len(self.passages) - holding + 0.5) / (holding + 0.5))) if holding else 0


class IndexCache:
    """Keeps the indexes of recent conversations, so that a fold adds only its new rounds. Bounded and thread-safe."""

    def __init__(self, tools: ToolKinds) -> None:
        self._tools = tools
        self._indexes: RRCache[bytes, Index] = RRCache(CACHE_BYTES, getsizeof=lambda index: index.footprint)
        self._lock = Lock()
        self._in_use: weakref.WeakValueDictionary[bytes, Lock] = weakref.WeakValueDictionary()

    @contextmanager
    def borrow(self, history: Transcript, end: int) -> Iterator[Index]:
        """Lend the index of the messages before `end`. Another thread that wants the same one waits for it."""
        # The preamble bears on who is taken to have written a turn.
        seed = str(history.preamble).encode()
        key = digest_of(history, range(end), seed)
        with self._lock:
            in_use = self._in_use.setdefault(key, Lock())
        with in_use:
            index = self._take([key]) or self._take([*running_digests(history, range(end), seed)]) or Index()
            if index.end < end:
                index.extend(history, end, self._tools)
            yield index
            if index.footprint <= CACHE_BYTES:
                with self._lock:
                    self._indexes[key] = index

    def _take(self, keys: Sequence[bytes]) -> Index | None:
        """Take out the index under the last of the keys that has one."""
        with self._lock:
            found = next((key for key in reversed(keys) if key in self._indexes), None)
            return self._indexes.pop(found) if found else None
