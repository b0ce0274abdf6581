"""The request step: which messages get passages, and what is remembered of that."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from threading import Lock

from cachetools import RRCache
from msgspec import Struct

from turnfold.agents.calls.tool_kinds import ToolKinds
from turnfold.agents.patterns import patterns_for
from turnfold.agents.tool_steps import steps_after_head
from turnfold.agents.turns.authorship import may_be_typed, segments_of
from turnfold.engine.ledger.later_changes import LaterChanges
from turnfold.engine.points import FoldPoint
from turnfold.engine.steps.base import NO_EDITS, RequestStep
from turnfold.engine.steps.digests import digest_of, running_digests
from turnfold.engine.steps.recall import quoting, selection
from turnfold.engine.steps.recall.index import IndexCache
from turnfold.engine.steps.recall.passages import Passage
from turnfold.engine.steps.recall.reserve import reserve, room_for
from turnfold.engine.steps.recall.terms import query_terms
from turnfold.engine.steps.recall.visible import Visible
from turnfold.engine.strategies.auto import Auto
from turnfold.engine.strategy import Strategy
from turnfold.engine.tail import JOIN_TOKENS
from turnfold.tokens import TokenCounter
from turnfold.transcript import Edits, Place, Transcript, memoized

CACHE_BYTES = 16 * 2**20
ENTRY_BYTES = 2000
"""About what an entry of the cache takes beside its texts."""
MAX_PREPARED_TOKENS = 2_000_000
"""The index of a longer history may be too large to keep."""


class _Added(Struct, frozen=True):
    """The passages that one message got."""

    index: int
    text: str
    tokens: int
    sources: list[int]
    """The indices of the messages that they come from."""
    kinds: dict[str, int]


class _Known(Struct, frozen=True):
    """All that was added after a fold, up to some message."""

    texts: Mapping[Place, str]
    """The fold's. Their identity is part of the cache's key, and could be reused if nothing held them."""
    added: Sequence[_Added]

    @property
    def footprint(self) -> int:
        texts = (*self.texts.values(), *(added.text for added in self.added))
        return ENTRY_BYTES + sum(map(len, texts))


class Recall(RequestStep):
    """The step that puts matching passages of the folded rounds before each new message of a person.

    Fold points cannot depend on what a search finds, so it states a reserve: enough for one message, and a little for
    each further one. A message may use what earlier ones have left of it.
    """

    def __init__(self, tools: ToolKinds, count: TokenCounter) -> None:
        super().__init__(tools, count)
        self._indexes = IndexCache(tools)
        self._known: RRCache[tuple[int, bytes], _Known] = RRCache(CACHE_BYTES, getsizeof=lambda known: known.footprint)
        self._lock = Lock()

    @classmethod
    def applies_to(cls, strategy: Strategy) -> bool:
        return isinstance(strategy, Auto) and strategy.options.recall

    def growth(self, history: Transcript, point: FoldPoint, end: int) -> int:
        return reserve(point, len(_typed(history, point, end)))

    def is_slow(self, history: Transcript, point: FoldPoint, fold: Edits) -> bool:
        typed = _typed(history, point, len(history))
        return bool(typed) and not self._look_up(fold, _digest(history, point, typed[-1]))

    def prepare(self, history: Transcript, point: FoldPoint) -> None:
        if history.tokens <= MAX_PREPARED_TOKENS:
            with self._indexes.borrow(history, _folded_end(history, point)):
                pass

    def edits_after(self, history: Transcript, point: FoldPoint, fold: Edits) -> Edits:
        if not (typed := _typed(history, point, len(history))):
            return NO_EDITS
        digest = _digest(history, point, typed[-1])
        if not (known := self._look_up(fold, digest)):
            known = _Known(fold.texts, self._added_to_all(history, point, fold, typed))
            if known.footprint <= CACHE_BYTES:
                with self._lock:
                    self._known[id(fold.texts), digest] = known
        return _as_edits(known.added, history)

    def _look_up(self, fold: Edits, digest: bytes) -> _Known | None:
        """A fold's `texts` are made for one prefix and outlast its packing, so their identity stands for it."""
        with self._lock:
            return self._known.get((id(fold.texts), digest))

    def _added_to_all(self, history: Transcript, point: FoldPoint, fold: Edits, typed: Sequence[int]) -> list[_Added]:
        """Return what each message gets, going on from the newest one for which that is known."""
        done, added = self._newest_known(history, point, fold, typed)
        if not (queries := _queries(history, typed[done:])):
            return added
        visible = Visible(history, fold)
        visible.add("\n".join(one.text for one in added))
        with self._indexes.borrow(history, _folded_end(history, point)) as folded:
            for number, index in enumerate(typed, 1):
                if index not in queries or index in fold.removed:
                    continue
                visible.advance(index + 1)
                found = selection.candidates(folded, queries[index], visible)
                room = found.strength * room_for(point, number, sum(one.tokens for one in added))
                if room and (new := self._added_to(history, index, found.passages, visible, int(room))):
                    added.append(new)
                    visible.add(new.text)
        return added

    def _newest_known(
        self, history: Transcript, point: FoldPoint, fold: Edits, typed: Sequence[int]
    ) -> tuple[int, list[_Added]]:
        """Return for how many of the messages the cache has the answer, and what those got."""
        indices = range(_newest_turn(history, point), len(history))
        digests = dict(zip(indices, running_digests(history, indices), strict=True))
        for done in range(len(typed), 0, -1):
            if known := self._look_up(fold, digests[typed[done - 1]]):
                return done, list(known.added)
        return 0, []

    def _added_to(
        self, history: Transcript, index: int, ranked: Sequence[Passage], visible: Visible, room: int
    ) -> _Added | None:
        """Return the best passages that fit the room, marked for what had changed by the message at `index`."""
        steps = steps_after_head(history, self.tools)
        changes = LaterChanges(step for step in steps if step.index <= index and step.call.kind != "read")
        if not (chosen := selection.fitting(ranked, visible, changes, room - JOIN_TOKENS, self.count)):
            return None
        text = quoting.block(chosen, changes)
        sources = sorted({passage.source.place[0] for passage in chosen})
        kinds = Counter(passage.source.tag for passage in chosen)
        return _Added(index, text, self.count(text) + JOIN_TOKENS, sources, dict(kinds))


def _as_edits(added: Sequence[_Added], history: Transcript) -> Edits:
    if not added:
        return NO_EDITS
    stats = {
        "tokens": sum([one.tokens for one in added]),
        "newest_tokens": sum([one.tokens for one in added if one.index >= history.starts[-1]]),
        "messages": [
            {"index": one.index, "tokens": one.tokens, "sources": one.sources, "kinds": one.kinds} for one in added
        ],
    }
    return Edits(prefixes={one.index: one.text for one in added}, stats={"recall": stats})


def _newest_turn(history: Transcript, point: FoldPoint) -> int:
    """Return where the last assistant turn that a fold covers begins. A prefill is no turn, even once it is one."""
    end = point.end
    while history.messages[end - 1].role == "assistant":
        end -= 1
    return history.starts[bisect_left(history.starts, end) - 1]


def _folded_end(history: Transcript, point: FoldPoint) -> int:
    """Return where the rounds end that are searched after a fold."""
    return history.newest_round(_newest_turn(history, point) + 1)


@memoized
def _typed(history: Transcript, point: FoldPoint, end: int) -> list[int]:
    """Return the indices of the messages that may get passages."""
    messages = history.messages
    indices = range(_newest_turn(history, point), end)
    return [index for index in indices if messages[index].role == "user" and may_be_typed(history, index)]


def _queries(history: Transcript, indices: Sequence[int]) -> dict[int, list[str]]:
    """Return the terms to search for, for those of the messages that have some. Only a person's own words count."""
    words: dict[int, list[str]] = {index: [] for index in indices}
    is_side_request = patterns_for().side_request.match
    for segment in segments_of(history):
        if segment.author == "user" and segment.place[0] in words and not is_side_request(segment.text):
            words[segment.place[0]].append(segment.text)
    return {index: terms for index, texts in words.items() if (terms := query_terms("\n".join(texts)))}


def _digest(history: Transcript, point: FoldPoint, index: int) -> bytes:
    """Return the digest of the messages from the fold's newest turn to the one at `index`."""
    return digest_of(history, range(_newest_turn(history, point), index + 1))
