"""The keys that records are stored under. They are format 1 of the store, and hold no credential."""

import hashlib
from collections.abc import Sequence
from copy import copy
from functools import lru_cache

from turnfold.agents.recognition import shortens_results
from turnfold.dialects.reader import Request
from turnfold.settings.policy import MAX_MODEL_CHARS
from turnfold.transcript import Message


class Keys:
    """The keys of one request: of its model, its conversation and its possible folds.

    A fold's key is a hash of the whole prefix that it replaces, so it applies to no other. Where a client shortens
    old results with each request, their ids stand for them, or no fold or summary would outlast the next one.
    """

    def __init__(
        self, request: Request, signature: str, caller: bytes = b"", url: str = "", *, shadow: bool = False
    ) -> None:
        envelope, history = request.envelope, request.history
        self.model, scope = _model_scope(caller, url, envelope.model[:MAX_MODEL_CHARS], envelope.dialect.name, shadow)
        self._scope = scope.copy()
        self._scope.update(request.preamble_digest)
        self._signature = signature
        self._messages = history.messages
        self._digests = _digests_by_id if shortens_results(history) else _digests

        head = history.messages[: history.head_end]
        digests, older = _digests(head), _text_digests(head)
        self.conversation = self._conversation(digests)
        self.conversation_id = self.conversation[-16:]
        self.older_conversations = [self._conversation(older)] if older != digests else []
        """Release 0.1 left media out of its keys. Its records are still read."""

    def folds(self, ends: Sequence[int]) -> list[str]:
        """Return the key of a fold at each of `ends`, which ascend."""
        return self._folds(ends, self._digests(self._messages))

    def stored_folds(self, ends: Sequence[int]) -> dict[str, int]:
        """Return each key under which a fold at one of `ends` may be stored, with its end. The best comes last."""
        keys, older = self.folds(ends), _text_digests(self._messages)
        if older == _digests(self._messages):
            return dict(zip(keys, ends, strict=True))
        spellings = zip(ends, self._folds(ends, older), keys, strict=True)
        return {key: end for end, *keys in spellings for key in keys}

    def without_messages(self) -> "Keys":
        """Return the keys of the model and the conversation alone, which do not hold the history."""
        keys = copy(self)
        keys._messages = ()
        return keys

    def _folds(self, ends: Sequence[int], digests: Sequence[bytes]) -> list[str]:
        running = self._scope.copy()
        running.update(self._signature.encode())
        keys = []
        start = 0
        for end in ends:
            running.update(b"".join(digests[start:end]))
            keys.append(f"fold:{running.hexdigest()}")
            start = end
        return keys

    def _conversation(self, digests: Sequence[bytes]) -> str:
        head = self._scope.copy()
        head.update(b"".join(digests))
        return f"conversation:{head.hexdigest()}"


def _digests(messages: Sequence[Message]) -> list[bytes]:
    return [message.digest for message in messages]


def _digests_by_id(messages: Sequence[Message]) -> list[bytes]:
    return [message.id_digest or message.digest for message in messages]


def _text_digests(messages: Sequence[Message]) -> list[bytes]:
    return [message.text_digest for message in messages]


@lru_cache(maxsize=1024)
def _model_scope(caller: bytes, url: str, model: str, dialect: str, shadow: bool) -> tuple[str, "hashlib._Hash"]:
    """Return the key of a caller's model, and the hash from which the keys of its conversations go on."""
    scope = hashlib.sha256(caller + ascii((url, model)).encode())
    key = f"model:{scope.hexdigest()}"
    # A shadow's folds were never sent, so a live proxy must not go on from them.
    scope.update(f"{dialect} {shadow}".encode())
    return key, scope
