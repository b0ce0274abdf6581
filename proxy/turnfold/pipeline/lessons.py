"""What the proxy knows of one conversation and its model, and how replies change that."""

import logging
import time
from collections.abc import Hashable

import msgspec
from cachetools import LRUCache, TTLCache
from msgspec.structs import replace

from turnfold.dialects.refusals import Refusal
from turnfold.pipeline import calibration
from turnfold.pipeline.budgets import Limit, Reply
from turnfold.pipeline.calibration import Reading, Trend
from turnfold.pipeline.memory import Keys, decode
from turnfold.pipeline.records import ConversationRecord, ModelRecord
from turnfold.store import Store

LIMIT_SECONDS = 6 * 3600
GUESSED_SHARE = 0.8
"""Of a refused request: the limit to try where the error names none that helps."""
OVERFLOW, TRUNCATION = "overflow error", "silent truncation"

log = logging.getLogger(__name__)


class Lessons:
    """Shared by all requests. What it holds beside the store is not worth keeping across a restart."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.trends: LRUCache[str, Trend] = LRUCache(4096)
        self._warned: TTLCache[Hashable, bool] = TTLCache(4096, 24 * 3600)

    async def about(self, keys: Keys, name: str) -> "Knowledge":
        model, conversation = await self.store.get(keys.model, keys.conversation)
        return Knowledge(
            self,
            keys,
            name,
            decode(ModelRecord, model) or ModelRecord(),
            decode(ConversationRecord, conversation) or ConversationRecord(),
        )

    def warn_once(self, topic: Hashable, text: str) -> None:
        if topic not in self._warned:
            self._warned[topic] = True
            log.warning("%s", text)


class Knowledge:
    """One request's view. Each change goes to the store at once, on top of the newest record."""

    def __init__(
        self, lessons: Lessons, keys: Keys, name: str, model: ModelRecord, conversation: ConversationRecord
    ) -> None:
        self._lessons, self._keys, self._name = lessons, keys, name
        self._model, self.conversation = model, conversation
        self._guess: Limit | None = None
        self.calibration = conversation.calibration or model.calibration

    def limit(self, found: Limit | None) -> Limit | None:
        record = self._model
        holds = record.limit_expires > time.time() and record.window == (found and found.tokens)
        return self._guess or (record.limit if holds else None)

    def note(self, **changes: object) -> None:
        """Change the conversation's record."""
        if any(getattr(self.conversation, name) != value for name, value in changes.items()):
            store, key = self._lessons.store, self._keys.conversation
            self.conversation = replace(decode(ConversationRecord, store.peek(key)) or self.conversation, **changes)
            store.put(key, msgspec.json.encode(self.conversation))

    def learn_from_usage(self, reading: Reading, found: Limit | None, *, may_truncate: bool) -> None:
        trend = (self._lessons.trends.get(self._keys.conversation) or Trend()).after(reading)
        self._lessons.trends[self._keys.conversation] = trend
        factor = calibration.calibrated(self.calibration, reading, trend)
        if factor != self.calibration:
            self._note_model(calibration=factor)
        if factor != self.calibration or (factor != 1 and not self.conversation.calibration):
            self.note(calibration=factor)
        if may_truncate and (level := trend.level(factor)):
            self._learn(Limit(level, TRUNCATION), found)
            self.warn_once(
                level,
                f"usage stays near {level:,} tokens while the input grows, so the upstream drops messages without "
                "saying so; that is its limit from now on",
            )
        elif calibration.is_low(reading):
            self.warn_once(
                "low usage",
                f"the provider counted {reading.reported:,} tokens where turnfold sent about {reading.counted:,}; "
                "it may be truncating the prompt, or leaving out reasoning or tools",
            )

    def learn_from_overflow(self, refusal: Refusal, counted: int, found: Limit | None) -> None:
        if refusal.input and refusal.input > counted * self.calibration:
            self.calibration = calibration.with_margin(refusal.input / counted)
            self.note(calibration=self.calibration)
        if refusal.limit:
            reply: Reply = "requested" if refusal.output else "none" if refusal.input_only else "usual"
            self._guess = None
            self._learn(Limit(refusal.limit, OVERFLOW, reply), found)

    def guess_limit(self, counted: int) -> None:
        self._guess = Limit(max(1, int(GUESSED_SHARE * counted * self.calibration)), OVERFLOW, "none")

    def confirm_guess(self, found: Limit | None) -> None:
        """Only a guess that cured the error is kept: a small request may have failed for another reason."""
        if self._guess:
            self._learn(self._guess, found)

    def warn_once(self, topic: Hashable, text: str) -> None:
        self._lessons.warn_once((self._keys.conversation, topic), f"{self._name}: {text}")

    def _learn(self, limit: Limit, found: Limit | None) -> None:
        self._note_model(limit=limit, limit_expires=time.time() + LIMIT_SECONDS, window=found and found.tokens)

    def _note_model(self, **changes: object) -> None:
        store, key = self._lessons.store, self._keys.model
        self._model = replace(decode(ModelRecord, store.peek(key)) or self._model, **changes)
        store.put(key, msgspec.json.encode(self._model))
